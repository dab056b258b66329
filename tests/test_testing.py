"""`check_optimizer` accepts correct optimizers, and detects each documented fault."""

import itertools
import pickle
import random

import numpy as np
import pytest

from metareg import UnsupportedProblemError, datasets, registry
from metareg.optimizers import Optimizer, Walk
from metareg.problems import OutlierDetection
from metareg.testing import check_optimizer

BUILT_IN = [name for name in registry.names() if registry.get(name).built_in]


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_passes_the_contract(name):
    before = pickle.dumps((random.getstate(), np.random.get_state()))
    check_optimizer(name)
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before


def sample_randomly(run):
    while not run.done:
        run.evaluate(run.problem.sample(run.rng, 64))


def test_global_generators_and_direct_calls_are_allowed():
    def script(run):
        while True:
            keys = np.random.rand(run.problem.n_var) * random.random()
            run.problem.fitness(run.problem.decode(keys))

    check_optimizer(script)


def score_without_counting(run):
    masks = run.problem.sample(run.rng, 100)
    with run.suspend_counting():
        values = run.problem.objective(masks)
    run.evaluate(masks[values.argmin()])


def reset_eval_count(run):
    run.evaluate(run.problem.sample(run.rng, 100))
    run.n_evals = 0
    sample_randomly(run)


def exceed_budget(run):
    run.evaluate(run.problem.sample(run.rng, 1))
    run.n_evals += 1000


def report_infeasible_mask(run):
    run.evaluate(run.problem.sample(run.rng, 1))
    run.best_mask = np.ones(run.problem.n_var, dtype=bool)


def claim_false_proof(run):
    run.proved = True
    sample_randomly(run)


def read_response(run):
    run.evaluate(run.problem.decode(np.abs(run.problem.y)))


def probe_infeasible_masks(run):
    Walk(run, run.problem.sample(run.rng, 1)[0], structured=True).descend()


@pytest.mark.parametrize("search", [read_response, probe_infeasible_masks])
def test_a_structured_optimizer_may_use_structure(search):
    check_optimizer(Optimizer("mine", search, structured=True))


def use_unseeded_generator(run):
    run.rng = np.random.default_rng()
    sample_randomly(run)


def build_stateful_optimizer():
    runs = itertools.count()

    def search(run):
        run.rng.random(next(runs))
        sample_randomly(run)

    return search


def sort_response(run):
    run.problem.y.setflags(write=True)
    run.problem.y.sort()
    sample_randomly(run)


def require_full_batch(run):
    masks = run.problem.sample(run.rng, min(20, run.remaining))
    run.evaluate(masks[19])


def sample_entire_budget(run):
    run.evaluate(run.problem.sample(run.rng, run.remaining))


def raise_after_scoring(run):
    run.evaluate(run.problem.sample(run.rng, 1))
    raise ValueError("not a refusal")


def require_fixed_size(run, error_class):
    if not run.problem.fixed_size:
        raise error_class("needs a fixed size")
    sample_randomly(run)


FAULTS = [
    (score_without_counting, "the run counted 1;"),
    (reset_eval_count, "the run counted 600;"),
    (exceed_budget, "exceeded the budget"),
    (report_infeasible_mask, "infeasible mask"),
    (claim_false_proof, "claimed a proof"),
    (read_response, "it used y; register"),
    (probe_infeasible_masks, "more than the objective"),
    (use_unseeded_generator, "same seed"),
    (build_stateful_optimizer(), "same seed"),
    (sort_response, "changed the problem's data"),
    (lambda run: run.evaluate(np.ones(run.problem.n_var)), "no feasible mask"),
    (require_full_batch, "'evals': 1}.*IndexError"),
    (sample_entire_budget, "failed with {'seconds'"),
    (raise_after_scoring, "failed with.*not a refusal"),
]


@pytest.mark.parametrize(("faulty", "fault"), FAULTS)
def test_the_contract_catches_faults(faulty, fault):
    with pytest.raises(AssertionError, match=fault):
        check_optimizer(faulty)


@pytest.mark.parametrize("error_class", [UnsupportedProblemError, ValueError])
def test_an_optimizer_may_refuse_some_problems_but_not_all(error_class):
    check_optimizer(require_fixed_size, error_class=error_class)
    problems = [OutlierDetection(*datasets.load("wood"))]
    with pytest.raises(AssertionError, match=r"refused every problem.*needs a fixed size"):
        check_optimizer(require_fixed_size, problems, error_class=error_class)


def test_options_reach_the_optimizer():
    def search(run, seeded=True):
        (sample_randomly if seeded else use_unseeded_generator)(run)

    with pytest.raises(AssertionError, match="same seed"):
        check_optimizer(search, seeded=False)
