"""Optimizers that use the regression's structure, and their component searches."""
