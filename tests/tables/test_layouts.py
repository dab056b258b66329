"""Header and footer detection, and file formats."""

import io
import zipfile

import pandas as pd
import pytest
from openpyxl import Workbook

from metareg import InvalidDataError, read_table

TABLE = pd.DataFrame(
    {
        "well": [f"W{k}" for k in range(20)],
        "dose": [k / 2 for k in range(20)],
        "temp": [20 + k % 3 / 10 for k in range(20)],
        "signal": [k + k % 4 / 8 for k in range(20)],
    }
)
HEADER, *ROWS = TABLE.to_csv(index=False).splitlines()


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, target="signal", **options):
        data = "\n".join(content).encode() if isinstance(content, list) else content
        (tmp_path / "f").write_bytes(data)
        return read_table(tmp_path / "f", target, **options)

    return write_and_read


def assert_table_equal(table):
    assert table.y.tolist() == TABLE.signal.tolist()
    assert table.X.to_dict("list") == TABLE[["dose", "temp"]].to_dict("list")


SKIPPED_ROWS = {
    "above the header: 'Quantity', 'Gain'": ["Quantity,Signal,mV,on", "Gain,2,,", HEADER, *ROWS],
    "as units: 'mg °C 1/s'": [HEADER, ",mg,°C,1/s", *ROWS],
    "as units: 'name mg - mV'": [HEADER, "name,mg,-,mV", *ROWS],
    "'n', 'Mean', 'Std. Dev.'": [HEADER, *ROWS, "n,20,20,20", "Mean,5,20,9", "Std. Dev.,3,0,6"],
    "'Min', 'Max', 'Source: lab'": [HEADER, *ROWS, "Min,0,20,0", "Max,9,21,19", "Source: lab"],
}


@pytest.mark.parametrize("warning", SKIPPED_ROWS)
def test_non_data_rows_are_skipped_with_warning(read_content, warning):
    with pytest.warns(UserWarning, match=warning):
        assert_table_equal(read_content(SKIPPED_ROWS[warning]))


def test_preamble_is_skipped_without_target(read_content):
    with pytest.warns(UserWarning, match="Device"):
        table = read_content(["Device,Reader,fast,", HEADER, *ROWS], None, needs_target=False)
    assert list(table.X) == ["dose", "temp", "signal"]


@pytest.mark.parametrize("row", ["SD,1,20,3", "Max,1,20,3", "W20,,,", "W20,-,-,-"])
def test_data_row_resembling_units_or_summary_is_kept(read_content, row):
    assert (
        len(read_content([HEADER, row, *ROWS]).y) == len(read_content([HEADER, *ROWS, row]).y) == 21
    )


def test_level_equal_to_target_name_is_not_header(read_content):
    assert (
        len(read_content(["x,ok,y", *(f"{k / 2},{'yn'[k % 2]},{k}" for k in range(20))], "y").y)
        == 20
    )


INVALID_FILES = {
    "Row 21 is named 'Total'": [HEADER, *ROWS, "Total,95,402,193", "Spread,9,1,19"],
    "Row 4, column 'signal'": [HEADER, *ROWS[:3], HEADER, *ROWS[3:]],
    "Row 1, column 'signal': 'n.d.'": [HEADER, "W,<0.5,n.d.,n.d.", *ROWS],
    "SPSS file cannot be read": b"$FL2@(#) IBM SPSS STATISTICS\0\0",
    "HDF5 format": b"\x89HDF\r\n",
    "Stata file cannot be read": b"<stata_dta><header>",
    "'rows' contains lists or objects": b'{"rows": [{"signal": 1}, {"signal": 2}]}',
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_errors_name_the_cause(read_content, message):
    with pytest.raises(InvalidDataError, match=message):
        read_content(INVALID_FILES[message])


WRITERS = {
    "json": lambda file: TABLE.to_json(file, orient="records", indent=1),
    "json by column": TABLE.to_json,
    "json lines": lambda file: TABLE.to_json(file, orient="records", lines=True),
    "zip": lambda file: TABLE.to_csv(file, index=False, compression="zip"),
    "stata": lambda file: TABLE.to_stata(file, write_index=False),
    "new stata": lambda file: TABLE.to_stata(file, write_index=False, version=118),
    "feather": TABLE.to_feather,
}


@pytest.mark.parametrize("file_format", WRITERS)
def test_supported_formats_are_read(read_content, file_format):
    WRITERS[file_format](file := io.BytesIO())
    assert_table_equal(read_content(file.getvalue()))


def test_zip_with_several_files_is_rejected(read_content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, HEADER)
    with pytest.raises(InvalidDataError, match=r"2 files: \['a.csv', 'b.csv'"):
        read_content(file.getvalue())


def test_merged_cells_and_hidden_sheets(read_content):
    workbook = Workbook()
    workbook.active.append([])
    workbook.active.append([None, "site", "dose", "signal"])
    for k in range(12):
        workbook.active.append([None, None if k % 4 else "abc"[k // 4], k % 5 + 1.125, k])
    for top in (3, 7, 11):
        workbook.active.merge_cells(f"B{top}:B{top + 3}")
    workbook.copy_worksheet(workbook.active).sheet_state = "hidden"
    workbook.save(file := io.BytesIO())
    with pytest.warns(UserWarning, match="Hidden.*'Sheet Copy'"):
        X = read_content(file.getvalue()).X
    assert "".join(X.site) == "aaaabbbbcccc" and X.dose[1] == 1.125
    assert len(read_content(file.getvalue(), sheet="Sheet Copy").y) == 12
