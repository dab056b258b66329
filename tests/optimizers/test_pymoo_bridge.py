"""Every single-objective algorithm of pymoo keeps its semantics under a run."""

from importlib import import_module

import numpy as np
import pymoo.util
import pytest
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.algorithms.soo.nonconvex.nrbo import NRBO
from pymoo.algorithms.soo.nonconvex.pattern import PatternSearch
from pymoo.core.algorithm import Algorithm
from pymoo.core.evaluator import Evaluator
from pymoo.core.population import Population
from pymoo.operators.mutation.pm import PM

from metareg import datasets, minimize, registry
from metareg.problems import SubsetProblem

ALGORITHM_PATHS = """brkga.BRKGA cmaes.CMAES cmaes.SimpleCMAES cmaes.BIPOPCMAES de.DE direct.DIRECT
es.ES g3pcx.G3PCX ga.GA ga_niching.NicheGA isres.ISRES nelder.NelderMead nrbo.NRBO
pattern.PatternSearch pso.PSO pso_ep.EPPSO random_search.RandomSearch
sres.SRES""".split()  # noqa: SIM905


def import_algorithm(path):
    module, name = path.split(".")
    return getattr(import_module(f"pymoo.algorithms.soo.nonconvex.{module}"), name)


class RecordingProblem(SubsetProblem):
    """Records every mask that it scores."""

    def score(self, mask):
        SCORED_MASKS.append(mask.tobytes())
        return np.var(self.y[~mask])


SCORED_MASKS = []
PROBLEM = RecordingProblem(*datasets.load("wood"))


def record_scored_masks(**arguments):
    SCORED_MASKS.clear()
    minimize(PROBLEM, "own", **arguments)
    return SCORED_MASKS.copy()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", ALGORITHM_PATHS)
def test_stock_algorithms_respect_budget_and_seed_and_report_progress(path):
    observed = []

    def record_progress(algorithm):
        observed.append((algorithm.termination.perc, algorithm.evaluator.n_eval))

    def build():
        algorithm = import_algorithm(path)()
        algorithm.callback = record_progress
        return algorithm

    registry.register_pymoo("own", build)
    masks = record_scored_masks(evals=450)
    progress, evals = observed[:2][-1]  # BRKGA's first generation takes the whole budget.
    assert progress == pytest.approx(min(1, evals / 450))
    assert len(masks) == 450
    assert masks == record_scored_masks(evals=450) != record_scored_masks(evals=450, seed=1)
    assert pymoo.util.np is np


def test_progress_under_a_time_budget(monkeypatch):
    monkeypatch.setattr("metareg.optimizers.run.clock", lambda: len(SCORED_MASKS) / 100)
    observed = []
    registry.register_pymoo(
        "own",
        GA,
        pop_size=10,
        callback=lambda algorithm: observed.append(algorithm.termination.perc),
    )
    record_scored_masks(seconds=1)
    assert observed == pytest.approx(np.arange(1, 11) / 10)


@pytest.mark.parametrize("keys", [True, False])
@pytest.mark.parametrize("evaluation_path", ["own evaluator", "new evaluator", "problem"])
def test_evaluations_inside_an_algorithm_are_counted(keys, evaluation_path):
    class SelfEvaluatingAlgorithm(Algorithm):
        def _initialize_infill(self):
            return Population.new(X=PROBLEM.sample(self.random_state, 7))

        def _advance(self, infills=None, **kwargs):
            batch = self._initialize_infill()
            if evaluation_path == "problem":
                values = self.problem.evaluate(batch.get("X"), return_values_of=["F"])
            else:
                evaluator = self.evaluator if evaluation_path == "own evaluator" else Evaluator()
                values = evaluator.eval(self.problem, batch).get("F")
            assert values[0, 0] == np.var(PROBLEM.y[~batch[0].X])

    registry.register_pymoo("own", SelfEvaluatingAlgorithm, keys=keys)
    assert len(record_scored_masks(evals=100)) == 100


@pytest.mark.parametrize(("skip", "expected"), [(True, [3, 3, 4]), (False, [3, 6, 7])])
def test_evaluator_settings_and_callback_are_kept(skip, expected):
    eval_counts, batch_sizes = [], []

    class RepeatingAlgorithm(Algorithm):
        def _initialize_infill(self):
            batch = Population.new(X=self.random_state.random((4, PROBLEM.n_var)))
            for argument in batch[:3], batch[:3], batch[3]:
                assert self.evaluator.eval(self.problem, argument) is argument
                eval_counts.append(self.evaluator.n_eval)
            return batch

    evaluator = Evaluator(skip, callback=lambda pop: batch_sizes.append(len(pop)))
    registry.register_pymoo("own", RepeatingAlgorithm, evaluator=evaluator)
    assert len(record_scored_masks(evals=expected[-1])) == expected[-1]
    assert (eval_counts, batch_sizes[:3]) == (expected, [3, 3, 1])


def test_idle_algorithm_is_restarted():
    class IdleAlgorithm(Algorithm):
        def _initialize_infill(self):
            return Population.new(X=self.random_state.random((5, PROBLEM.n_var)))

    registry.register_pymoo("own", IdleAlgorithm)
    assert len(record_scored_masks(evals=10)) == 10


def test_generation_limit_applies_to_each_restart():
    observed = []
    options = {
        "pop_size": 10,
        "max_iteration": 3,
        "callback": lambda algorithm: observed.append(algorithm.n_gen),
    }
    registry.register_pymoo("own", NRBO, **options)
    record_scored_masks(evals=70)
    assert observed == [1, 2, 3, 1, 2, 3, 1]


def test_an_operator_keeps_no_state_between_runs():
    class StatefulMutation(PM):
        def _do(self, *args, **kwargs):
            self.eta.value *= 2
            return super()._do(*args, **kwargs)

    registry.register_pymoo("own", GA, pop_size=10, mutation=StatefulMutation(eta=1))
    assert record_scored_masks(evals=80) == record_scored_masks(evals=80)


def test_options_through_kwargs_reach_the_algorithm():
    registry.register_pymoo("own", DE, pop_size=10, F=0.5, CR=0.9)
    assert (
        record_scored_masks(evals=80)
        != record_scored_masks(evals=80, F=0.9)
        != record_scored_masks(evals=80, F=0.9, prob_mut=1)
    )
    registry.register_pymoo("own", PatternSearch, x0=np.arange(20) / 19)
    assert record_scored_masks(evals=1) == [(np.arange(20) >= PROBLEM.h).tobytes()]


@pytest.mark.parametrize(
    "build", [*map(import_algorithm, ALGORITHM_PATHS), GA(), lambda: GA(), lambda **kw: DE(**kw)]
)
def test_a_misspelled_option_is_refused(build):
    with pytest.raises(ValueError, match="pop_sise"):
        registry.register_pymoo("own", build, pop_sise=10)
        record_scored_masks(evals=50)
