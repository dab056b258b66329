"""A user's problems, with a response or without, are usable in the command and study files."""

import numpy as np
import pandas as pd
import pytest

import metareg
from metareg.cli import main
from metareg.problems import LTS, SubsetProblem, registry

PLUGIN = '''
import numpy as np
import metareg

@metareg.register_problem("Range")
class Range(metareg.problems.SubsetProblem):
    """The sum of the columns' ranges."""

    def __init__(self, X, h=None):
        super().__init__(X, h=h)

    def score(self, mask):
        return np.ptp(self.X[~mask], axis=0).sum()
'''
STUDY = """
optimizers = ["sa"]
evals = 300
seeds = 1
[problems.file]
problem = "Range"
file = "table.csv"
options = {h = 7}
outliers = [8]
[problems.simulated]
problem = "Range"
generator = {name = "contaminated", n = 20, p = 2}
"""


class Range(SubsetProblem):
    def score(self, mask):
        return np.ptp(self.X[~mask], axis=0).sum()


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.chdir(tmp_path)
    table = {"a": [0.5, 1, 2, 3, 1, 2, 3, 50], "b": [1.5, 2, 1, 2, 1, 2, 1, 9]}
    pd.DataFrame(table).to_csv("table.csv", index=False)
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "study.toml").write_text(STUDY)


def test_command_and_study_files_need_no_target(capsys):
    table = ["table.csv", "--problem", "Range", "--h", "7", "--optimizers", "sa", "--evals", "300"]
    for output_directory, arguments in {"table": table, "study": ["study.toml"]}.items():
        assert (
            main(
                ["compare", *arguments, "--plugin", "mine.py", "--out", output_directory, "--quiet"]
            )
            == 0
        )
        runs = metareg.study.load(output_directory).runs
        assert runs.objective[0] == 2.5 + 1 and runs.objective.notna().all()
    assert runs.masking[0] == 0
    assert main(["list"]) == 0 and "The sum of the columns' ranges." in capsys.readouterr().out
    assert main(["compare", "table.csv", "--problem", "Range,lts"]) == 1
    assert "--target" in capsys.readouterr().err


def test_a_problem_without_a_response():
    X = np.random.default_rng(0).normal(size=(12, 3))
    problem, other = Range(X), Range(X + 1)
    assert (problem.y, problem.h, problem.design.shape) == (None, 8, (12, 3))
    run = metareg.optimizers.Run(problem)
    assert run.covers_problem(Range(X.copy())) and not run.covers_problem(other)
    with pytest.raises(ValueError, match="no response"):
        problem.coefficients(np.zeros(12))
    with pytest.raises(ValueError, match="LTS needs a response"):
        LTS(X, None)


def test_registry_errors_name_the_cause():
    with pytest.raises(ValueError, match="built-in problem"):
        metareg.register_problem("lts", Range)
    with pytest.raises(TypeError, match="needs a name first"):
        metareg.register_problem(Range)
    metareg.register_problem("range", Range)
    with pytest.raises(ValueError, match="Did you mean 'range'"):
        registry.get_builder("rnage")
    with pytest.raises(ValueError, match="Unknown range option 'mu'"):
        registry.build_problem("range", np.eye(4), None, {"mu": 1})
