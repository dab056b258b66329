"""Utilities shared by all subpackages: validation, arrays, scaling, files, pages and plots."""
