"""A sample table, and functions that serialise it."""

import io

import pandas as pd

from metareg import datasets

TABLE = datasets.table("hbk").rename(columns={"X1": "Größe in m", "Y": "Débit"})


CLEAN_CSV = TABLE.to_csv(index=False, lineterminator="\n")


DATES = pd.date_range("2024-01-01", periods=75, freq="3D")


def to_csv_text(table=TABLE, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def to_excel_bytes(table=TABLE, **options):
    buffer = io.BytesIO()
    table.to_excel(buffer, index=False, **options)
    return buffer.getvalue()


def replace_cell(row, column, value):
    table = TABLE.astype(object)
    table.loc[row - 1, column] = value
    return table
