import pandas as pd
import pytest
from helpers import get_shared_file

from metareg import datasets


@pytest.mark.parametrize("name", datasets.names())
def test_tables_match_published_values(name):
    table = datasets.table(name)
    assert table.equals(pd.read_csv(get_shared_file(f"data/classic/{name}.csv"))[table.columns])
