"""Users' scripts with lazy imports, and with annotations that only a type checker can read."""

import subprocess
import sys

import numpy as np
import pytest

import metareg
from metareg.testing import check_problem

HEADER = """
from typing import TYPE_CHECKING
import metareg
lazy import math
lazy import numpy as np
lazy from numpy import arcsinh
if TYPE_CHECKING:
    from numpy.typing import NDArray
    from metareg.optimizers import Run
"""
X, Y = metareg.datasets.load("wood")


def execute_script(source):
    """Run code as a notebook does, so that its functions are pickled by value."""
    namespace = {"__name__": "__main__"}
    exec(HEADER + source, namespace)
    return namespace


def test_a_formula_reads_lazy_imports():
    fit = execute_script("""
races = metareg.datasets.table("hills")
fit = metareg.fit("time ~ arcsinh(dist) + np.log(climb)", data=races, method="ols")
""")["fit"]
    races = metareg.datasets.table("hills")
    design = np.c_[np.ones(35), np.arcsinh(races.dist), np.log(races.climb)]
    assert list(fit.params) == pytest.approx(np.linalg.lstsq(design, races.time)[0])


def test_an_optimizer_takes_options_and_runs_in_workers():
    source = """
def sample_randomly(run: Run, size: int = 5) -> None:
    while not run.done:
        run.evaluate(np.array(run.problem.sample(run.rng, size)))
"""
    problems = {"wood": metareg.problems.LTS(X, Y)}

    def compute_objectives(jobs):
        optimizer = metareg.optimizers.Optimizer(
            "sample_randomly", execute_script(source)["sample_randomly"]
        ).using(size=3)
        study = metareg.compare(problems, [optimizer], evals=30, seeds=2, jobs=jobs, progress=False)
        return study.runs.objective.to_numpy()

    assert np.array_equal(compute_objectives(2), compute_objectives(1))


def test_a_problem_is_checked_and_scored():
    problem_class = execute_script("""
class KeptSum(metareg.problems.SubsetProblem):
    def __init__(self, X: NDArray, y: NDArray) -> None:
        super().__init__(X, y, h=17)

    def score(self, mask: NDArray) -> float:
        return math.fsum(self.y[~mask])
""")["KeptSum"]
    check_problem(problem_class(X, Y))
    assert problem_class(X, Y).objective(np.arange(20) < 3) == pytest.approx(np.sum(Y[3:]))


def test_compiled_code_reads_lazy_imports():
    problem_class = execute_script("""
class Roots(metareg.problems.NumbaProblem):
    @staticmethod
    def score_mask(X: NDArray, y: NDArray, mask: NDArray) -> float:
        return math.sqrt(np.sum(y[~mask]))
""")["Roots"]
    assert problem_class(X, Y, h=17).objective(np.arange(20) < 3) == pytest.approx(
        np.sum(Y[3:]) ** 0.5
    )


def test_nested_compiled_function_reads_lazy_imports_and_current_globals():
    namespace = execute_script("""
FACTOR = 1.0
class Roots(metareg.problems.NumbaProblem):
    @staticmethod
    def score_mask(X, y, mask):
        def compute_root(value):
            return FACTOR * math.sqrt(value)
        return compute_root(y[~mask].sum())
""")
    for factor in (1.0, 2.0):
        namespace["FACTOR"] = factor
        objective = namespace["Roots"](X, Y, h=17).objective(np.arange(20) < 3)
        assert objective == pytest.approx(factor * np.sum(Y[3:]) ** 0.5)


def test_a_fit_and_its_summary_load_no_library_that_they_do_not_use():
    code = "import sys, metareg; str(metareg.fit(*metareg.datasets.load('wood')).summary())"
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True
    )
    assert not {"matplotlib", "sklearn", "formulaic", "jinja2", "deap"} & set(loaded.split())
