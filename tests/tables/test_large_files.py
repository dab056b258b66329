"""Files that are read and written in many batches."""

import numpy as np
import pandas as pd
import pytest

from metareg import InvalidDataError, read_table
from metareg.support import files
from metareg.tables.files import arrow_batches, cells

RNG, ROW_COUNT = np.random.default_rng(0), 4000
TABLE = pd.DataFrame(
    {
        "site": RNG.choice(["Zürich", 'the "old"\nmill', "a;b, c"], ROW_COUNT),
        "dose": np.where(RNG.random(ROW_COUNT) < 0.01, np.nan, RNG.normal(size=ROW_COUNT)),
        "late": np.append(RNG.integers(1, 9, ROW_COUNT - 1), 2.5),  # Only its last cell has a mark.
        "y": RNG.normal(size=ROW_COUNT).round(2),
    },
    index=range(1, ROW_COUNT + 1),
)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(cells, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(arrow_batches, "BATCH_CELLS", 300)
    monkeypatch.setattr(files, "CSV_BATCH_ROWS", 700)


def format_csv(**options):
    return TABLE.to_csv(index=False, float_format="%.17g", lineterminator="\n", **options)


VARIANTS = {
    "plain": format_csv(),
    "decimal commas": format_csv(sep=";", decimal=","),
    "title and gaps": "A title\n\n"
    + format_csv().replace("\nZürich", "\n\nZürich", 2)
    + "Source: lab",
    "many gaps": format_csv().replace("\nZürich", "\n \nZürich"),
    "title wider than the table": "a,b,c,d,e,f\n" + format_csv(),
    "a row longer than a block": "word " * 5000 + "\n" + format_csv(),
}


@pytest.mark.filterwarnings("ignore:.* skipped")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_cell_is_read_exactly(tmp_path, variant, encoding):
    (tmp_path / "f").write_bytes(VARIANTS[variant].encode(encoding))
    X, y, _ = read_table(tmp_path / "f", "y")
    pd.testing.assert_frame_equal(X.join(y), TABLE, check_exact=True)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a;Nan;1;2", "Row 4001, column 'dose': 'Nan' is not a number"),
        ("a;0.5;1;2", "Row 4001, column 'dose': '0.5' has a decimal point"),
        ("a;1;2;3;4", "Row 4001 has 5 cells"),
    ],
)
def test_error_in_last_batch_is_reported(tmp_path, row, message):
    (tmp_path / "f").write_bytes((VARIANTS["decimal commas"] + row).encode())
    with pytest.raises(InvalidDataError, match=message):
        read_table(tmp_path / "f", "y")


def test_long_header_without_row_name_cell_is_not_truncated(tmp_path):
    wide = pd.DataFrame(RNG.normal(size=(4, 300)), list("abcd")).add_prefix("x" * 400)
    wide.to_csv(tmp_path / "f", index_label=False)  # As R's write.table does
    assert list(read_table(tmp_path / "f", None, needs_target=False).X) == list(wide)


def test_utf8_minus_signs_are_not_decoded_as_cp1252(tmp_path):
    (tmp_path / "f").write_bytes("x,y\n−2.25e+00,1\n−8.08e−01,2\n−7.96e−01,4\n".encode())
    assert read_table(tmp_path / "f", "y").X.x.tolist() == [-2.25, -0.808, -0.796]


def test_write_csv_round_trips(tmp_path):
    table = TABLE.reset_index(names="row, from 1").assign(
        whole=np.resize([-3.0, 0, 1], ROW_COUNT),
        extreme=np.resize([1e-300, 1e22, -np.inf], ROW_COUNT),
        flag=np.resize([True, False], ROW_COUNT),
        note=np.resize(["ok", None], ROW_COUNT),
    )
    path = files.write_csv(tmp_path / "f", table.astype({"note": "category"}))
    read = pd.read_csv(path, engine="pyarrow")
    pd.testing.assert_frame_equal(
        read.fillna({"note": ""}), table.fillna({"note": ""}), check_exact=True
    )
