"""Equivalent serialisations of one table, and invalid files."""

import gzip

import numpy as np
import pytest
from saved_tables import CLEAN_CSV, DATES, TABLE, replace_cell, to_csv_text, to_excel_bytes

from metareg import fit

EXPECTED = fit(TABLE, "Débit")


EQUIVALENT_FILES = {
    "clean": CLEAN_CSV,
    "tabs": to_csv_text(sep="\t"),
    "bars": to_csv_text(sep="|"),
    "aligned": TABLE.rename(columns={"Größe in m": "X1"}).to_string(index=False),
    "decimal commas": to_csv_text(sep=";", decimal=","),
    "quoted decimal commas": to_csv_text(decimal=","),
    "semicolons with points": to_csv_text(sep=";"),
    "sep line": "sep=;\n" + to_csv_text(sep=";", decimal=","),
    "bom": CLEAN_CSV.encode("utf-8-sig"),
    "utf-16": to_csv_text(sep="\t").encode("utf-16"),
    "windows": to_csv_text(sep=";", decimal=",", lineterminator="\r\n").encode("cp1252"),
    "old mac": to_csv_text(lineterminator="\r"),
    "title": "Flow, by site\nExported 2024-01-02\n\n" + CLEAN_CSV,
    "padded title": "Débit,,,\n,,,\n" + CLEAN_CSV,
    "empty rows": CLEAN_CSV.replace("\n", "\n\n", 5).replace("\n", "\n,,,\n", 3) + "\n  \n",
    "spaces": CLEAN_CSV.replace(",", " , "),
    "upper case": CLEAN_CSV.upper(),
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "totals": CLEAN_CSV + "Total,1,2,3\n",
    "R": to_csv_text(TABLE.rename(index=lambda k: str(k + 1)), index=True, quoting=2),
    "R's write.table": to_csv_text(index=True, index_label=False),
    "row numbers": to_csv_text(index=True, index_label="Zeile"),
    "ids": to_csv_text(TABLE.assign(PatientID=np.arange(75) ** 2 % 1009 + 1000)),
    "names": to_csv_text(TABLE.assign(name=[f'Site "{k}",\nNorth' for k in range(75)])),
    "notes": to_csv_text(TABLE.assign(note=["checked", "late", *[None] * 73])),
    "dates": to_csv_text(TABLE.assign(when=DATES.strftime("%d.%m.%Y"))),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "excel": to_excel_bytes(),
    "excel with offset and dates": to_excel_bytes(TABLE.assign(when=DATES), startrow=3, startcol=2),
    "parquet": TABLE.assign(when=DATES).to_parquet(),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_equivalent_files_give_same_fit(fit_file, variant):
    result = fit_file(EQUIVALENT_FILES[variant])
    assert (result["outliers"], result["n_rows"]) == (list(range(1, 11)), 75)
    assert list(result["coefficients"].values()) == pytest.approx(EXPECTED.coefficients)


INVALID_FILES = {
    "Row 31, column 'X2': 'n.d.' is not a number": to_csv_text(replace_cell(31, "X2", "n.d.")),
    "Row 5, column 'Débit': 'high'": to_excel_bytes(replace_cell(5, "Débit", "high")),
    "Row 9, column 'X3': '1,5'": to_csv_text(replace_cell(9, "X3", "1,5")),
    "Row 1, column 'X3': '28.3' has a decimal point": to_csv_text(sep=";", decimal=",").replace(
        "28,3", "28.3", 1
    ),
    "row 7, column 'X2' is infinite": to_csv_text(replace_cell(7, "X2", "Inf")),
    "Did you mean 'Debbit'": CLEAN_CSV.replace("Débit", "Debbit"),
    "both named 'X2'": CLEAN_CSV.replace("X3", "X2"),
    "Row 1 has 5 cells": CLEAN_CSV.replace("10.1", "10,1", 1),
    "Row 76 has 6 cells": CLEAN_CSV + "1,2,3,4,5,6\n",
    "quotation mark": CLEAN_CSV.replace("\n9.5", '\n"9.5'),
    "looks like data. Use --header-row 0": to_csv_text(header=False),
    "--decimal": "x;debit\n1,234;5\n2,500;6\n",
    "is empty": "\n",
    "no rows": CLEAN_CSV.partition("\n")[0],
    "Too few rows": to_csv_text(TABLE[:3]),
    "gzip file is corrupt": gzip.compress(CLEAN_CSV.encode())[:-30],
    "workbook, zip or gzip file is corrupt": to_excel_bytes()[:200],
    "Parquet file cannot be read": TABLE.to_parquet()[:200],
    "Windows-1252 text. Set --encoding": bytes(range(256)),
    "the limit is 200,000": "a," * 200_001 + "\n",
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_invalid_file_gives_one_line_error(fit_file, message):
    assert message in fit_file(INVALID_FILES[message])


def test_command_accepts_missing_markers_and_names_with_commas(fit_file):
    content = to_csv_text(
        replace_cell(31, "X2", "Undetermined").rename(columns={"X3": "Wind, m/s"})
    )
    result = fit_file(content, "--missing", "Undetermined,-999", "--predictors", "Wind, m/s,X2")
    assert result["dropped_rows"] == [31] and list(result["coefficients"])[1:] == [
        "Wind, m/s",
        "X2",
    ]
