"""Conversion of arrays, frames and formulas to a numeric X and y."""

from metareg.tables.data import Data, prepare_data

__all__ = ["Data", "prepare_data"]
