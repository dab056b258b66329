"""Each objective matches its formula, including on degenerate subsets."""

import numpy as np
import pytest
from helpers import (
    PAPER_PROBLEMS,
    REFERENCE,
    REGRESSION_PROBLEMS,
    build_mask,
    compute_reference_objective,
    compute_reference_rss,
)

from metareg import datasets
from metareg.problems import ALTSCM, BY_NAME, LTS, MLTSCM, OutlierDetection, SparseLTS


@pytest.mark.parametrize("case", REFERENCE["values"], ids=lambda case: case["dataset"])
def test_reference_values(case):
    X, y = datasets.load(case["dataset"])
    mask = build_mask(case["set_aside"], len(y))
    h = int((~mask).sum())
    actual = {name: OutlierDetection(X, y, name).objective(mask) for name in PAPER_PROBLEMS[3:]}
    actual["rss"] = LTS(X, y, h).objective(mask)
    actual["psi"] = ALTSCM(X, y, h, mu=1).objective(mask) - actual["rss"]
    actual["condition_number"] = MLTSCM(X, y, h, mu=1).objective(mask) - actual["rss"]
    assert actual == pytest.approx({name: case[name] for name in actual}, rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", REGRESSION_PROBLEMS)
def test_compiled_objective_matches_numpy_in_any_row_order(name, seed):
    rng = np.random.default_rng(seed)
    X, y, *_ = datasets.contaminated(rng.integers(20, 60), rng.integers(1, 6), seed=seed)
    problem = BY_NAME[name](X * 10 ** rng.uniform(-1, 1, X.shape[1]), y)
    masks = problem.sample(rng, 5)
    expected = [compute_reference_objective(name, problem, mask) for mask in masks]
    assert problem.objective(masks) == pytest.approx(expected, rel=1e-8)
    order = rng.permutation(len(y))
    penalty_options = {key: getattr(problem, key) for key in ("mu", "lam") if hasattr(problem, key)}
    masks[:, : len(y)] = masks[:, order]
    shuffled = BY_NAME[name](problem.X[order], y[order], **penalty_options)
    assert shuffled.objective(masks) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("name", REGRESSION_PROBLEMS)
def test_degenerate_subsets_have_defined_values(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=24)
    X = np.column_stack([x, np.arange(24) < 2, 2 * x, np.ones(24)])
    for y in (rng.normal(size=24), 1 + x, np.zeros(24)):
        problem = BY_NAME[name](X, y)
        masks = problem.sample(rng, 200)
        assert not np.isnan(problem.objective(masks)).any()
        assert problem.objective(np.ones(problem.n_var)) == np.inf


def test_rank_deficient_subset_gets_its_least_squares_value():
    X, y, *_ = datasets.contaminated(20, 2)
    X[:, 1], mask = np.arange(20) < 3, np.arange(20) < 5
    assert LTS(X, y, 15).objective(mask) == pytest.approx(compute_reference_rss(X, y, mask))


@pytest.mark.parametrize("criterion", PAPER_PROBLEMS[3:])
def test_exact_fit_with_fewest_excluded_rows_is_optimal(criterion):
    x = np.arange(20.0)
    problem = OutlierDetection(x, 2 * x + 5 * (x < 2), criterion)
    values = problem.objective([x < m for m in range(6)])
    assert values.argmin() == 2


def test_one_predictor_at_full_h_is_the_soft_threshold():
    X, y, *_ = datasets.contaminated(40, 1, share=0)
    x, centred = X[:, 0] - X.mean(), y - y.mean()
    for lam in (0.01, 0.5, 50):
        slope = np.sign(x @ centred) * max(abs(x @ centred) - 40 * lam / 2, 0) / (x @ x)
        actual = SparseLTS(X, y, 40, lam).coefficients(np.zeros(40))
        assert actual == pytest.approx([y.mean() - slope * X.mean(), slope])
