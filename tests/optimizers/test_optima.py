"""The optimizers reach independently computed optima."""

import numpy as np
import pytest
from helpers import (
    LTS_BEST,
    REFERENCE,
    build_reference_problem,
    compute_exhaustive_minimum,
    format_case_name,
    get_shared_file,
)

from metareg import datasets, minimize
from metareg.optimizers.strongest import apply_strongest_settings
from metareg.problems import ALTSCM, BY_NAME, LTS, SparseLTS


def count_successes(problem, best, optimizer, seed_count, **settings):
    objectives = [
        minimize(problem, optimizer, seed=seed, **settings).objective for seed in range(seed_count)
    ]
    return np.isclose(objectives, best, rtol=1e-8, atol=1e-20).sum()


@pytest.mark.parametrize("case", REFERENCE["optima"], ids=format_case_name)
def test_reference_optima(case):
    problem, best = build_reference_problem(case), case["objective"]
    assert count_successes(problem, best, "sa", 5) == count_successes(problem, best, "auto", 5) == 5
    assert count_successes(problem, best, apply_strongest_settings("deap-ga"), 5) >= 3
    assert count_successes(problem, best, apply_strongest_settings("pymoo-ga"), 5) >= 3
    exact = minimize(problem, "exact")
    assert exact.proved
    assert (np.flatnonzero(exact.mask) + 1).tolist() == case["set_aside"]


def test_auto_reserves_budget_for_the_penalised_objective():
    problem = ALTSCM(*datasets.load("hbk"))  # Its optimum is far from that of LTS.
    best = minimize(problem).objective
    assert minimize(problem, evals=2000).objective == pytest.approx(best)


@pytest.mark.parametrize("case", LTS_BEST, ids=lambda case: f"{case.dataset}-{case.h}")
def test_best_known_lts(case):
    problem = LTS(*datasets.load(case.dataset), case.h)
    assert count_successes(problem, case.best_known, "auto", 20) >= 19
    if case.proved and problem.n <= 40:
        exact = minimize(problem, "exact")
        assert (exact.proved, exact.stop_reason) == (True, "proved")
        assert exact.objective == pytest.approx(case.best_known, rel=1e-8, abs=1e-20)


@pytest.mark.parametrize("name", ["lts", "altscm", "mltscm", "sparse-lts", "aic", "bic", "icomp"])
def test_exact_agrees_with_brute_force(name):
    for seed in range(3):
        problem = BY_NAME[name](*datasets.contaminated(13, 2, seed=seed)[:2])
        assert minimize(problem, "exact").objective == pytest.approx(
            compute_exhaustive_minimum(problem)
        )


@pytest.mark.parametrize(
    ("h", "lam", "best"),
    [(54, 0.2, 10.332168570525628), (54, 0.1, 6.7493865547385905), (54, 0.05, 4.0504405676072786),
     (54, 0.02, 2.024089720545956)],
)  # fmt: skip
def test_sparse_lts_on_riboflavin(h, lam, best):
    X, y = datasets.fetch_riboflavin(get_shared_file("data/riboflavin.RData"))
    assert minimize(SparseLTS(X, y, h, lam)).objective <= best * (1 + 1e-9)


@pytest.mark.parametrize(
    ("lam", "best"),
    [
        (0.01, 12.199949214506121),
        (0.05, 12.647129885412033),
        (0.2, 13.075364971843186),
        (1, 13.255789473684207),
    ],
)
def test_sparse_lts_on_hbk(lam, best):
    assert minimize(SparseLTS(*datasets.load("hbk"), 57, lam)).objective <= best * (1 + 1e-9)
