import io
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import run_command
from saved_tables import CLEAN_CSV, TABLE, replace_cell, to_csv_text

from metareg import fit


def test_rows_keep_their_numbers_and_labels(fit_file):
    table = replace_cell(2, "X2", "NA").assign(site=[f"{k:03}" for k in range(1, 76)])
    table.loc[40, "Débit"], table.loc[0, "site"] = None, "=1+1"
    result = fit_file(to_csv_text(table), "--ignore", "site")
    assert (result["dropped_rows"], result["outliers"]) == ([2, 41], [1, *range(3, 11)])
    result = fit_file(
        to_csv_text(table), "--id", "SITE", "--out", "rows.csv", "--report", "fit.html"
    )
    assert (result["dropped_rows"], result["outliers"][:2]) == (["002", "041"], ["=1+1", "003"])
    rows = pd.read_csv("rows.csv", dtype=str)
    assert rows[["id", "status"]][:2].to_numpy().tolist() == [
        ["'=1+1", "outlier"],
        ["002", "missing"],
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="A link takes special rights on Windows")
def test_a_link_to_the_input_is_not_overwritten(fit_file, tmp_path):
    (tmp_path / "link").symlink_to("data")
    assert "will not be overwritten" in fit_file(CLEAN_CSV, "--out", "./link")


def test_output_errors_leave_no_partial_files(fit_file, tmp_path, monkeypatch):
    assert "will not be overwritten" in fit_file(CLEAN_CSV, "--out", "data")
    assert "Cannot write" in fit_file(CLEAN_CSV, "--report", "no/such/directory.html")

    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.replace", raise_disk_full)
    assert "No space left" in fit_file(CLEAN_CSV, "--out", "rows.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data"]


def test_standard_input():
    process = run_command("fit", "-", "--target", "Débit", input=to_csv_text(index=True))
    assert "10 of 75 rows are outliers" in process.stdout
    assert "Not used (row names)" in " ".join(process.stdout.split())


def test_a_sheet_is_chosen_by_name(fit_file):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as book:
        TABLE[14:].to_excel(book, sheet_name="Clean", index=False)
        TABLE.to_excel(book, sheet_name="All", index=False)
    content = buffer.getvalue()
    assert fit_file(content, "--sheet", "Clean")["n_rows"] == 61
    assert fit_file(content, "--sheet", "All")["n_rows"] == 75
    assert "'Clean', 'All'. Choose one with --sheet" in fit_file(content)
    assert "Did you mean 'Clean'" in fit_file(content, "--sheet", "Claen")


def test_no_intercept_fits_through_the_origin(fit_file):
    X = TABLE.drop(columns="Débit")
    slopes = dict(zip(X, np.linalg.lstsq(X, TABLE["Débit"])[0], strict=True))
    result = fit_file(CLEAN_CSV, "--method", "ols", "--no-intercept")
    assert result["coefficients"] == pytest.approx(slopes)


def test_json_holds_the_standard_errors(fit_file):
    assert fit_file(CLEAN_CSV)["std_errors"] == pytest.approx(fit(TABLE, "Débit").bse.to_dict())


def test_two_outputs_cannot_share_a_path(fit_file):
    assert "same path" in fit_file(CLEAN_CSV, "--out", "result", "--report", "./result")


def test_notes_cells_and_the_choice_of_noise_and_errors(fit_file):
    x = np.linspace(1, 5, 80)
    y = 10 + x**2 + np.random.default_rng(0).normal(0, 0.2, 80)
    y[9] = 999
    text = to_csv_text(pd.DataFrame({"dose": x, "Débit": y}))
    result = fit_file(text, "--out", "rows.csv")
    assert "curve in dose" in result["notes"][0]
    expected = pytest.approx(10 + x[9] ** 2, abs=1)
    cell = {"row": 10, "column": "Débit", "value": 999, "hint": "code for missing"}
    assert result["cells"] == [cell | {"expected": expected}]
    assert pd.read_csv("rows.csv").loc[9, ["weight", "value"]].tolist() == [0, 999]
    result = fit_file(text, "--noise", "normal", "--cov", "classical")
    assert (result["notes"], result["cov"]) == ([], "classical")
    assert "--noise normal applies only" in fit_file(text, "--noise", "normal", "--method", "ols")
