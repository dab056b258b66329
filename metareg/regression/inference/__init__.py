"""Weighted fits in the user's units, their covariances, and tests of hypotheses."""
