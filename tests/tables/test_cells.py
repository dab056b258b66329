"""Parsing of dates, numbers and levels in various formats."""

import numpy as np
import pytest
from saved_tables import DATES, TABLE, to_csv_text

from metareg import read_table


@pytest.mark.parametrize(
    "date_format", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d %H:%M"]
)
def test_date_formats_are_parsed(tmp_path, date_format):
    (tmp_path / "f").write_text(
        to_csv_text(TABLE.assign(when=DATES.strftime(date_format))), encoding="utf-8"
    )
    dates = read_table(tmp_path / "f", "debit", predictors=["when"]).X.when
    assert dates.tolist() == DATES.tz_localize("UTC").tolist()


def test_ambiguous_dates_require_dates_option(fit_file):
    content = to_csv_text(TABLE.assign(when=[f"0{1 + k % 9}/0{1 + k % 7}/2024" for k in range(75)]))
    assert "--dates dmy" in fit_file(content, "--predictors", "when,X2")
    assert (
        fit_file(content, "--predictors", "when,X2", "--dates", "dmy")["columns"]["when"]
        == "date, in days"
    )


def test_thousands_separators_and_units_are_stripped(tmp_path):
    (tmp_path / "f").write_text(
        "a;b;c;y\n1.234,5;1.200;3 %;€ 1\n7,25;15;4,5 %;€ 2\n", encoding="utf-8"
    )
    table = read_table(tmp_path / "f", "y", predictors=list("abc"))
    assert table.X.to_numpy().tolist() == [[1234.5, 1200, 3], [7.25, 15, 4.5]]


def test_levels_are_merged_case_insensitively(fit_file):
    result = fit_file(
        to_csv_text(TABLE.assign(side=np.resize(["North", "South", "north ", "SOUTH"], 75)))
    )
    assert result["columns"]["side"] == "factor with 2 levels"
