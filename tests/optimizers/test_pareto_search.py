"""The run's archive, and `auto` and `exact` on several objectives."""

import numpy as np
import pytest
from awkward_problems import list_masks

import metareg
from metareg import datasets, minimize
from metareg.optimizers import Run
from metareg.problems import LTS, ParetoLTS, SubsetProblem


class RangeAndCount(SubsetProblem):
    objectives = ("range", "count")
    score_count = 0

    def score(self, mask):
        self.score_count += 1
        return np.ptp(self.y[~mask]), mask.sum()


def list_nondominated(values):
    points = np.unique(values.round(9), axis=0)
    return np.array([p for p in points if (points <= p).all(axis=1).sum() == 1])


@pytest.mark.parametrize("objective_count", [2, 3])
def test_archive_and_its_trace_equal_a_brute_force_filter(objective_count):
    rng = np.random.default_rng(objective_count)
    points = rng.integers(0, 12, (200, objective_count)).astype(float)
    points[[3, 50], 0] = np.nan, np.inf

    class Lookup(SubsetProblem):
        objectives = tuple("abc"[:objective_count])

        def score(self, mask):
            return tuple(points[mask.argmax()])

    run = Run(Lookup(np.arange(200.0)[:, None], h=199))
    for batch in np.split(np.eye(200, dtype=bool), [1, 7, 120]):
        run.evaluate(batch)
    front, is_finite = run.build_result().front, np.isfinite(points).all(axis=1)
    assert front.values.tolist() == list_nondominated(points[is_finite]).tolist()
    assert points[front.masks.argmax(axis=1)].tolist() == front.values.tolist()
    is_new = [not (points[:k] <= points[k]).all(axis=1).any() for k in range(200)]
    assert front.trace["evals"].tolist() == (1 + np.flatnonzero(is_new & is_finite)).tolist()


@pytest.mark.parametrize(
    ("name", "objectives"),
    [
        ("wood", "rss+psi"),
        ("stackloss", "rss+condition_number"),
        ("heart", "rss+condition_number+outlier_count"),
    ],
)
def test_auto_and_exact_return_the_enumerated_front(name, objectives):
    problem = ParetoLTS(*datasets.load(name), objectives)
    values = problem.objective(list_masks(problem))
    exact, auto = minimize(problem, "exact"), minimize(problem)
    assert exact.proved and not auto.proved
    assert auto.front.values == pytest.approx(exact.front.values)
    assert all((exact.front.values <= point * (1 + 1e-8)).all(axis=1).any() for point in values)
    assert len(list_nondominated(exact.front.values)) == len(exact.front.values)


def test_auto_finds_the_front_of_predictors_and_outliers():
    problem = ParetoLTS(*datasets.load("cement"), "rss+outlier_count+predictor_count")
    assert minimize(problem).front.values == pytest.approx(minimize(problem, "exact").front.values)


def test_the_front_includes_the_lts_optimum():
    front = minimize(ParetoLTS(*datasets.load("hbk")), evals=30_000).front
    assert front.table.rss[0] == pytest.approx(12.0704026591)


@pytest.mark.parametrize("evals", [1, 2, 37, 700])
@pytest.mark.parametrize("name", ["auto", "exact", "random"])
def test_budgets_are_exact(name, evals):
    problem = RangeAndCount(*datasets.load("hbk"), max_outliers=20)
    result = minimize(problem, name, evals)
    rescored_count = len(result.front.masks) + 1
    assert result.n_evals <= problem.score_count <= result.n_evals + rescored_count
    compiled = minimize(ParetoLTS(*datasets.load("hbk"), "rss+predictor_count"), name, evals)
    assert compiled.front.trace["evals"].max() <= compiled.n_evals <= evals


def test_auto_solves_a_problem_without_update_formulas():
    y = np.random.default_rng(0).standard_t(2, 14)
    front = minimize(RangeAndCount(y[:, None], y, max_outliers=4)).front
    ordered = np.sort(y)
    expected = [(ordered[13 - m :] - ordered[: m + 1]).min() for m in range(4, -1, -1)]
    assert front.table["range"].tolist() == pytest.approx(expected)


def test_nested_and_direct_evaluations_reach_the_archive():
    def search(run):
        minimize(run.problem.row_problem(np.zeros(21, dtype=bool)), "sa", 50)
        minimize(run.problem, "random", 40)
        run.problem.fitness(run.problem.sample(run.rng, 1)[0])

    problem = ParetoLTS(*datasets.load("stackloss"))
    result, inner = minimize(problem, search, 1000), minimize(problem, "random", 40)
    assert result.n_evals == 91 and result.structured
    assert all((result.front.values <= point).all(axis=1).any() for point in inner.front.values)


def test_a_mismatched_objective_count_is_refused():
    X, y = datasets.load("wood")
    with pytest.raises(metareg.UnsupportedProblemError, match="sa needs one objective, but Pareto"):
        minimize(ParetoLTS(X, y), "sa")
    metareg.register("several", lambda run: None, multi_objective=True)
    with pytest.raises(metareg.UnsupportedProblemError, match="needs several objectives"):
        minimize(LTS(X, y), "several")
    with pytest.raises(ValueError, match="has 2 objectives"):
        metareg.fit(X, y, "pareto-lts")
