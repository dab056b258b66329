"""Assignment of roles to the columns of a file."""

import pytest

from metareg import read_table


@pytest.fixture
def path(tmp_path):
    rows = ["site,week,batch,x,X,y", "a,1,7,0.5,1.5,1", "a,2,9,0.1,2.5,2", "b,3,7,0.7,0.5,4"]
    (tmp_path / "data.csv").write_text("\n".join(rows))
    return tmp_path / "data.csv"


def test_consecutive_time_column_is_predictor(path):
    assert "week" in read_table(path, "y").X


def test_missing_target_error_names_python_parameter(path):
    with pytest.raises(ValueError, match="Name the response with target="):
        read_table(path, None)


def test_factors_option_makes_numeric_column_categorical(path):
    assert read_table(path, "y", factors=["batch"]).X.batch.cat.categories.tolist() == [7, 9]


def test_duplicate_labels_get_row_number_suffix(path):
    assert read_table(path, "y", id="site").y.index.tolist() == ["a (row 1)", "a (row 2)", "b"]


def test_ambiguous_column_name_is_rejected(path):
    with pytest.raises(ValueError, match="matches column 'x' or 'X'"):
        read_table(path, "x.")
