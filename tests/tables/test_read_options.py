"""Files that are ambiguous without an option, and the options that override detection."""

import io
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import feather, parquet

from metareg import InvalidDataError, read_table
from metareg.cli import main
from metareg.study.study_file import read_study
from metareg.tables.files import cells

INDICES = np.arange(24)
TABLE = pd.DataFrame({"mass": 10 * INDICES, "y": np.sin(INDICES).round(3), "z": INDICES / 8})
ROWS = TABLE.to_csv(index=False, header=False, lineterminator="\n")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.fixture
def read_text(path):
    def write_and_read(text, target="y", **options):
        path.write_bytes(text.encode(options.get("encoding", "utf-8")))
        return read_table(path, target, **options)

    return write_and_read


def test_unnamed_column_keeps_its_position_and_is_used_only_on_request(read_text):
    X, y, unused = read_text("mass,y,\n" + ROWS)
    assert (X.to_dict("list"), list(y)) == ({"mass": list(TABLE.mass)}, list(TABLE.y))
    assert unused == {"unnamed column 3": "no name"}
    X = read_text("mass,y,\n" + ROWS, predictors=["unnamed column 3"]).X
    assert list(X.iloc[:, 0]) == list(TABLE.z)


def test_short_header_is_shifted_only_above_row_names(read_text):
    with pytest.raises(InvalidDataError, match="Row 1 has 3 cells, and the header 2"):
        read_text("mass,y\n" + ROWS)
    quoted = TABLE.astype({"mass": str}).to_csv(index=False, header=False, quoting=2)
    assert list(read_text('"y","z"\n' + quoted).y) == list(TABLE.y)


@pytest.mark.parametrize("first_column", [INDICES, [f"2024-01-{k + 1:02}" for k in INDICES], "oat"])
@pytest.mark.parametrize("target", [None, "0.0", "y"])
def test_headerless_file_requires_header_row(read_text, first_column, target):
    text = TABLE.assign(mass=first_column).to_csv(index=False, header=False)
    with pytest.raises(InvalidDataError, match="header_row=0"):
        read_text(text, target, needs_target=False)
    assert list(read_text(text, "V2", header_row=0).y) == list(TABLE.y)


@pytest.mark.parametrize("first_row", ["0,n.d.,1.5\n", "0 kg,2 m,1.5\n"])
def test_headerless_file_with_text_in_first_row_is_rejected(read_text, first_row):
    with pytest.raises(InvalidDataError, match="header_row=0"):
        read_text(first_row + ROWS, "1.5")


def test_header_row_counts_empty_rows_in_text_and_workbooks(read_text, path):
    text = 'An "open quote\n' + "a;b\n\n" * 50 + "1,2,3\n" + ROWS
    assert list(read_text(text, "2", header_row=102).y) == list(TABLE.y)
    TABLE.set_axis([1, 2, 3], axis=1).to_excel(file := io.BytesIO(), index=False, startrow=4)
    path.write_bytes(file.getvalue())
    assert list(read_table(path, "2", header_row=5).y) == list(TABLE.y)


@pytest.mark.parametrize(("option", "delimiter"), [(":", ":"), ("^", "^"), ("tab", "\t")])
def test_delimiter_option(read_text, option, delimiter):
    text = TABLE.to_csv(index=False, sep=delimiter)
    assert list(read_text(text, delimiter=option).y) == list(TABLE.y)


@pytest.mark.parametrize(
    "options", [{"delimiter": "::"}, {"encoding": "klingon"}, {"header_row": -1}]
)
def test_invalid_option_is_named(path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read_table(path, "y", **options)


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8-sig", "utf-16-le", "iso-8859-2"])
def test_encoding_option(read_text, encoding):
    text = TABLE.assign(town=["Plzeň", "Třebíč"] * 12).to_csv(index=False)
    assert set(read_text(text, encoding=encoding).X.town) == {"Plzeň", "Třebíč"}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["€", "°C", "#é", "µ", "Ã"])
def test_detected_encoding_does_not_depend_on_the_characters(path, encoding, name):
    path.write_bytes(f"{name},y,z\n{ROWS}".encode(encoding))
    assert list(read_table(path, "y").X) == [name, "z"]


def test_wrong_encoding_is_rejected(path):
    path.write_bytes(f"Größe,y,z\n{ROWS}".encode("cp1252"))
    with pytest.raises(InvalidDataError, match="not utf-8 text"):
        read_table(path, "y", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_summary_names_encoding_other_than_utf8(path, capsys, encoding):
    path.write_bytes(f"Größe,y,z\n{ROWS}".encode(encoding))
    assert main(["fit", str(path), "--target", "y", "--ignore", "z", "--method", "ols"]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert "Größe" in output and ("Encoding: cp1252." in output) == (encoding == "cp1252")


def test_command_and_study_file_accept_the_options(path, capsys):
    path.write_bytes(ROWS.replace(",", ":").encode("utf-16-le"))
    options = ["--encoding", "utf-16-le", "--delimiter", ":", "--header-row", "0", "--ignore", "V3"]
    assert main(["fit", str(path), "--target", "V2", "--json", "--method", "ols", *options]) == 0
    assert '"n_rows": 24' in capsys.readouterr().out
    path.with_suffix(".toml").write_text(
        'optimizers = ["sa"]\n[problems.a]\nproblem = "lts"\nfile = "table"\ntarget = "V2"\n'
        'predictors = ["V1"]\nencoding = "utf-16-le"\ndelimiter = ":"\nheader_row = 0'
    )
    assert list(read_study(path.with_suffix(".toml"))["problems"]["a"].y) == list(TABLE.y)


def test_na_among_codes_requires_an_option(read_text):
    text = TABLE.assign(region=["EU", "NA", "APAC", ""] * 6).to_csv(index=False)
    with pytest.raises(InvalidDataError, match=r"Row 2, column 'region'.*factors=.*missing="):
        read_text(text)
    assert list(read_text(text, factors="region").X.region.isna()) == [0, 0, 0, 1] * 6
    assert list(read_text(text, missing="NA").X.region.isna()) == [0, 1, 0, 1] * 6
    assert "region" not in read_text(text, ignore="region").X


@pytest.mark.parametrize("levels", [("oat", "rye"), ("TRUE", "FALSE"), ("M", "F"), ("1", "2")])
def test_na_among_other_levels_is_missing(read_text, levels):
    text = TABLE.assign(g=[*levels, "NA"] * 8).to_csv(index=False)
    assert read_text(text, factors="g").X.g.isna().sum() == 8


def test_space_before_quoted_cell_is_padding(read_text):
    rows = [f'{k / 2},  "a, ""b{k % 2}""", {k % 5}\n' for k in INDICES]
    assert set(read_text('x, "g", y\n' + "".join(rows)).X.g) == {'a, "b0"', 'a, "b1"'}


@pytest.mark.parametrize("name", ["PAR1", "ARROW1", "$FL2"])
def test_column_named_like_magic_bytes(read_text, name):
    assert list(read_text(f"{name},y,z\n{ROWS}").X) == [name, "z"]


def test_list_column_is_excluded_or_rejected(path):
    parquet.write_table(pa.table(TABLE).append_column("tags", pa.array([[1, 2]] * 24)), path)
    assert read_table(path, "y", missing=[-999]).unused == {"tags": "lists or objects"}
    with pytest.raises(InvalidDataError, match="'tags' contains lists"):
        read_table(path, "y", predictors=["tags"])


@pytest.mark.parametrize("write", [parquet.write_table, feather.write_feather])
def test_row_limit_is_checked_before_loading(path, monkeypatch, write):
    write(pa.table(TABLE), path)
    monkeypatch.setattr(cells, "MAX_ROWS", 23)
    with pytest.raises(InvalidDataError, match="cannot be read: The file has at least 24 rows"):
        read_table(path, "y")


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_only_fully_labelled_column_is_factor(path, write):
    table = TABLE.assign(age=[99, *(20 + INDICES[1:] ** 2 % 31)], job=INDICES % 3)
    labels = {"age": {99: "Refused"}, "job": {0: "other", 1: "clerk", 2: "other"}}
    write(table, path, variable_value_labels=labels)
    X = read_table(path, "y").X
    assert list(X.age) == list(table.age)
    assert list(X.job.cat.categories) == ["other (0)", "clerk", "other (2)"]
    for marker in (99, "Refused"):
        assert list(read_table(path, "y", missing=[marker]).X.age.isna()) == [1] + [0] * 23


def test_sas_transport_keeps_zeros_and_blank_last_row(path):
    pyreadstat.write_xport(TABLE.assign(g=["a", "b", ""] * 8), path, file_format_version=5)
    X = read_table(path, "y").X
    assert (list(X.z), X.g.isna().sum()) == (list(TABLE.z), 8)


def test_missing_pyreadstat_error_names_the_extra(path, monkeypatch):
    TABLE.to_stata(path)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ImportError, match=r"\[readstat\] extra"):
        read_table(path, "y")
