import math

import pytest
from helpers import ROOT

import metareg
from metareg import datasets, minimize, read_study


@pytest.mark.parametrize("path", sorted(ROOT.glob("problems/*.toml")), ids=lambda path: path.stem)
def test_the_shipped_studies_have_true_best_known_values(path):
    arguments = read_study(path)
    assert arguments["best_known"].keys() == arguments["problems"].keys()
    for name, problem in arguments["problems"].items():
        objective, best = minimize(problem).objective, arguments["best_known"][name]
        assert objective == pytest.approx(best, rel=1e-9, abs=1e-20), name


VALID_TOML = """
optimizers = ["sa", {name = "eda", options = {rate = [0.2, 0.4]}}]
seeds = 2
evals = 100
[problems.mine]
file = "data.csv"
target = "Y"
problem = "lts"
options = {h = 16}
outliers = [4, 6, 8, 19]
"""


@pytest.fixture
def study_file(tmp_path):
    datasets.table("wood").to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "study.toml"


def test_a_study_file_runs(study_file):
    study_file.write_text(VALID_TOML)
    runs = metareg.compare(**read_study(study_file), progress=False).runs
    assert (len(runs), runs.n_evals.max()) == (6, 100)
    assert not math.isnan(runs.masking[0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "seed: Unknown key. Did you mean 'seeds'"),
        ("100", '"many"', "evals: Input should be a valid integer"),
        ('"sa"', '"anneal"', r"optimizers\[0\]: Unknown optimizer"),
        ("rate =", "rat =", r"optimizers\[1\]: Unknown eda option 'rat'"),
        ("0.4", "7", r"optimizers\[1\]: rate must be"),
        ("problem =", "porblem =", "problems.mine.porblem: Unknown key"),
        ("h = 16", "h = 99", "problems.mine.options: h must be"),
        ("h = 16", "mu = 1", "problems.mine.options: Unknown lts option"),
        ('"Y"', "\"y ~ __import__('os').abort()\"", "problems.mine.file: Unknown column"),
        ("data.csv", "none.csv", "problems.mine.file: .*none.csv"),
        ("= 2", "= = 2", "line 3"),
    ],
)
def test_study_file_errors_name_the_key(study_file, old, new, message):
    study_file.write_text(VALID_TOML.replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_study(study_file)


def test_data_errors_keep_their_class(study_file, monkeypatch):
    def raise_data_error(*_, **__):
        raise metareg.InvalidDataError("Row 2 is invalid.")

    monkeypatch.setattr("metareg.study.file_entries.read_table", raise_data_error)
    study_file.write_text(VALID_TOML)
    with pytest.raises(metareg.InvalidDataError, match=r"problems\.mine\.file: Row 2"):
        read_study(study_file)


def test_a_file_takes_markers_of_missing_values(study_file):
    table = datasets.table("wood").astype(object)
    table.iloc[1, -1] = "failed"
    table.to_csv(study_file.with_name("data.csv"), index=False)
    study_file.write_text(f'{VALID_TOML}missing = ["failed"]')
    assert len(read_study(study_file)["problems"]["mine"].y) == 19
