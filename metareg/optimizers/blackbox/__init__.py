"""Optimizers that see only objective values: one file for each registered name."""
