"""The screened start and guided moves are independent options, off by default and labelled."""

import numpy as np
import pytest
from deap import base, tools
from pymoo.algorithms.soo.nonconvex.de import DE

import metareg
from metareg import datasets, minimize, registry
from metareg.optimizers import Run, find_screened_start
from metareg.optimizers.initialization import Initializer
from metareg.optimizers.strongest import apply_strongest_settings
from metareg.problems import LTS, OutlierDetection, SubsetProblem
from metareg.study.optimizer_specs import resolve_optimizers

DATA = datasets.alma(200, 0.1, seed=7)
PROBLEM = OutlierDetection(DATA.X, DATA.y, "bic")
BUILT_IN = [
    each
    for each in map(registry.get, registry.names())
    if each.built_in and not each.multi_objective
]
BLACK_BOXES = [each.name for each in BUILT_IN if "init" in each.settings]
GUIDED = ["tabu", "memetic", "deap-ga", "pymoo-ga"]


def check_screened_start(optimizer, **options):
    screened = minimize(PROBLEM, optimizer, evals=700, init="screened", **options)
    assert np.array_equal(screened.mask, DATA.outliers)
    assert screened.n_evals == 700
    assert not screened.structured


def test_every_black_box_has_init():
    others = {each.name for each in BUILT_IN if not each.structured} - set(BLACK_BOXES)
    assert others == {"screened"}


@pytest.mark.parametrize("name", BLACK_BOXES)
def test_only_the_options_measure_or_use_effects(name, monkeypatch):
    check_screened_start(name)
    for method in ("measure_bits", "update_estimates", "sample_moves"):
        monkeypatch.setattr(f"metareg.optimizers.operators.effects.BitEffects.{method}", None)
    minimize(PROBLEM, name, evals=300)


def test_bridges_take_the_screened_start():
    toolbox = base.Toolbox()
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.02)
    registry.register_deap("toolbox", toolbox)
    registry.register_pymoo("algorithm", DE)
    check_screened_start("toolbox")
    check_screened_start("algorithm", F=0.4)


def test_the_public_start_is_counted_and_equals_the_baseline():
    scored, starts = [], []

    class CountingProblem(SubsetProblem):
        def score(self, mask):
            scored.append(mask)
            return self.y[~mask].var()

    problem = CountingProblem(*datasets.load("hbk"))
    result = minimize(problem, lambda run: starts.append(find_screened_start(run)))
    assert len(scored) - 1 <= result.n_evals <= len(scored)  # The result may be rescored.
    baseline = minimize(problem, "screened")
    assert (baseline.n_evals, baseline.stop_reason) == (result.n_evals, "converged")
    assert problem.objective(starts[0]) == pytest.approx(baseline.objective)


@pytest.mark.parametrize("name", GUIDED)
def test_the_options_are_independent(name):
    problem = LTS(*datasets.load("milk"))
    objectives = {
        tuple(
            minimize(problem, name, 1000, seed=seed, init=init, guided=guided).objective
            for seed in range(4)
        )
        for init in ("random", "screened")
        for guided in (False, True)
    }
    assert len(objectives) == 4


@pytest.mark.parametrize("guided", [False, True])
def test_first_moves_do_not_favour_any_row(guided):
    problem, mask = LTS(*datasets.load("wood"), h=15), np.arange(20) < 5
    samplers = (Initializer(Run(problem, seed=k), "random", guided).sampler for k in range(300))
    moves = np.vstack([sampler.sample_moves(mask[None], 50) for sampler in samplers])
    frequencies = np.bincount(moves.ravel()) / len(moves)
    assert frequencies == pytest.approx(np.where(mask, 1 / 5, 1 / 15), rel=0.25)


def test_labels_show_the_options():
    tabu = registry.get("tabu")
    specs = [tabu, tabu.using(init="screened"), (tabu.using(guided=True), {"init": "screened"})]
    specs += ["sa:init=screened", ("memetic", {"guided": True})]
    assert list(resolve_optimizers(specs)) == [
        "tabu",
        "tabu:init=screened",
        "tabu:guided=True:init=screened",
        "sa:init=screened",
        "memetic:guided=True",
    ]


def test_a_fit_uses_the_strongest_settings_that_were_not_set():
    unguided = registry.get("tabu").using(guided=False)
    assert apply_strongest_settings(unguided).options == {"init": "screened", "guided": False}
    assert not apply_strongest_settings("alma-ga").options
    assert not apply_strongest_settings(lambda run, init="mine": None).options
    fit = metareg.fit(DATA.X, DATA.y, "bic", optimizer="deap-ga", evals=700)
    assert np.array_equal(fit.raw.mask, DATA.outliers)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explore": True}, 'init="screened" and guided=True'),
        ({"init": "screen"}, "Unknown init 'screen'"),
        ({"guided": "no"}, "guided must be True or False"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        minimize(PROBLEM, "deap-ga", **options)
