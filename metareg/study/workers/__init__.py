"""Runs on other processes and other machines."""
