"""Comparing estimators on simulated designs and real tables."""
