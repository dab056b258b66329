"""Frozen benchmark suites: their instances, their stored baseline runs, and studies with both."""
