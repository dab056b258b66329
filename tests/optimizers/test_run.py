"""The run's accounting."""

import numpy as np
import pytest

from metareg import datasets
from metareg.optimizers import Run
from metareg.problems import LTS


@pytest.fixture
def wood():
    """A problem, and eight masks from the worst to the best."""
    problem = LTS(*datasets.load("wood"))
    masks = problem.sample(np.random.default_rng(0), 8)
    return problem, masks[np.argsort(-problem.objective(masks))]


def test_masks_beyond_the_budget_are_not_scored(wood):
    problem, masks = wood
    run = Run(problem, evals=5)
    assert run.evaluate(masks).tolist() == [*problem.objective(masks[:5]), *[np.inf] * 3]
    assert (run.n_evals, run.done) == (5, True)
    assert np.array_equal(run.best_mask, masks[4])
    with pytest.raises(RuntimeError, match="remaining=0"):
        run.count_evaluations(1)


def test_the_trace_counts_evaluations_from_one(wood):
    problem, masks = wood
    run = Run(problem)
    run.evaluate(masks[[1, 0, 3]])
    run.evaluate(masks[[3, 2, 5]])
    trace = run.build_result().trace
    assert trace["evals"].tolist() == [1, 3, 6]
    assert trace["objective"] == pytest.approx(problem.objective(masks[[1, 3, 5]]))


def test_zero_time_budget_allows_one_evaluation(wood):
    problem, masks = wood
    run = Run(problem, seconds=0)
    run.evaluate(masks)
    assert (run.n_evals, run.build_result().stop_reason) == (1, "seconds")


def test_recorded_mask_is_copied_and_rescored(wood):
    problem, masks = wood
    run, mask = Run(problem), masks[0].copy()
    run.record_improvements(1, 0.0, np.array([0]), np.array([-1.0]), mask)
    mask[:] = masks[1]
    assert run.build_result().objective == problem.objective(masks[0])


@pytest.mark.parametrize(("limit", "expected_evals"), [(3, 3), (100, 5)])
def test_limited_block_respects_both_budgets(wood, limit, expected_evals):
    problem, masks = wood
    run = Run(problem, evals=5)
    with run.limit_budget(limit):
        for mask in masks:
            run.evaluate(mask)
    assert (run.n_evals, run.remaining) == (expected_evals, 5 - expected_evals)
