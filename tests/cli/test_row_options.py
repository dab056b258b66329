"""The command's formula, weights, clusters and known rows are those of the function."""

import json

import numpy as np
import pandas as pd
import pytest

from metareg import fit
from metareg.cli import main


@pytest.fixture
def table(tmp_path, monkeypatch):
    rng, n = np.random.default_rng(0), 90
    table = pd.DataFrame({"x": rng.uniform(1, 9, n), "w": rng.uniform(1, 5, n)}, range(1, n + 1))
    table = table.assign(firm_id=rng.integers(15, size=n), name=[f"n{k}" for k in range(n)])
    table["y"] = 20 + table.x + rng.normal(size=n) + 30 * table.index.isin([3, 7, 11])
    table.to_csv(tmp_path / "a.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return table


def run_fit_command(capsys, *arguments):
    status = main(["fit", "a.csv", "--json", *arguments])
    out, errors = capsys.readouterr()
    return errors if status else json.loads(out)


@pytest.mark.parametrize(
    "model", [["--target", "y"], ["--formula", "y ~ x"], ["--formula", "y ~ ."]]
)
def test_the_command_equals_the_function(table, capsys, model):
    result = run_fit_command(
        capsys, *model, "--weights", "W", "--cluster", "firm_id", "--keep", "3", "--drop", "7"
    )
    expected = fit("y ~ x", table, weights="w", cluster="firm_id", keep=[3], drop=[7])
    assert result["coefficients"] == pytest.approx(expected.params.to_dict())
    assert result["std_errors"] == pytest.approx(expected.bse.to_dict())
    assert (result["outliers"], result["dropped_rows"], result["cov"]) == ([11], [7], "cluster")


def test_rows_are_named_by_their_id(table, capsys):
    result = run_fit_command(capsys, "--formula", "np.log(y) ~ x", "--id", "name", "--keep", "n2")
    assert result["outliers"] == ["n6", "n10"]


def test_errors_name_the_invalid_value(table, capsys):
    assert "row 91" in run_fit_command(capsys, "--target", "y", "--drop", "91")
    assert "--target" in run_fit_command(capsys, "--target", "y", "--formula", "y ~ x")
    assert "'z'" in run_fit_command(capsys, "--formula", "y ~ x + z")


def test_integer_factor_levels_have_no_decimals(tmp_path, capsys):
    rows = [f"{2020 + k % 3},{k * 7 % 11}" for k in range(30)]
    (path := tmp_path / "years.csv").write_text("\n".join(["year,y", *rows, ",4"]))
    assert main(["fit", str(path), "--formula", "y ~ factor(year)"]) == 0
    assert "factor(year)[T.2021] " in capsys.readouterr().out
