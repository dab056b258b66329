"""Operators shared by the black-box optimizers. They use only objective values."""
