"""Collinearity, influence, robust distances, cellwise errors, and notes on a fit."""
