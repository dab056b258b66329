"""Black boxes, bridges and contracts on several objectives."""

import itertools
from functools import partial

import moocore
import numpy as np
import pytest
from deap import algorithms, base, tools
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.sampling.rnd import BinaryRandomSampling
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from pymoo.optimize import minimize as pymoo_minimize

from metareg import UnsupportedProblemError, datasets, minimize, registry
from metareg.optimizers import Optimizer
from metareg.optimizers.blackbox.moead import build_weights
from metareg.optimizers.blackbox.nsga2 import rank_by_crowded_comparison
from metareg.optimizers.blackbox.sms_emoa import FrontScaledSurvival
from metareg.optimizers.blackbox.spea2 import compute_strength_fitness
from metareg.optimizers.bridges.deap_selection import Individual, get_fitness_class
from metareg.optimizers.bridges.objectives import cap_objectives
from metareg.optimizers.global_state import seed_global_generators
from metareg.problems import LTS, ParetoLTS, SubsetProblem
from metareg.testing import check_optimizer, check_problem

X, Y = map(np.asarray, datasets.load("wood"))
each_algorithm = pytest.mark.parametrize("name", ["nsga2", "sms-emoa", "moead", "spea2"])
each_pymoo_algorithm = pytest.mark.parametrize(
    "algorithm",
    [
        partial(NSGA2, 20),
        partial(SMSEMOA, 20),
        partial(MOEAD, build_weights(2, 20), 5),
        partial(NSGA3, build_weights(2, 20)),
    ],
    ids=lambda each: each.func.__name__,
)
BINARY_OPERATORS = {
    "sampling": BinaryRandomSampling(),
    "crossover": UniformCrossover(),
    "mutation": BitflipMutation(),
}


class TwoSums(SubsetProblem):
    """Two conflicting sums over the excluded rows of 40, times `scales`."""

    objectives = ("first", "second")
    costs = np.random.default_rng(0).random((40, 2))

    def __init__(self, scales=(1, 1), infinite_rows=()):
        super().__init__(self.costs, h=25)
        self.scales, self.infinite_rows = scales, list(infinite_rows)

    def score(self, mask):
        first, second = self.costs[mask].sum(axis=0) * self.scales
        return (0, np.inf) if mask[self.infinite_rows].any() else (first, second)


def compute_hypervolume(result):
    return moocore.hypervolume(result.front.values, ref=8)


def compute_reference_hypervolume(problem):
    """Use the optima of weighted sums, each of which excludes the 15 rows of least cost."""
    costs = np.delete(problem.costs, problem.infinite_rows, axis=0)
    points = [costs[np.argsort(costs @ [w, 1 - w])[:15]].sum(0) for w in np.linspace(0, 1, 200)]
    return moocore.hypervolume(points, ref=8)


def build_toolbox(select, **options):
    toolbox = base.Toolbox()
    toolbox.register("select", select, **options)
    toolbox.register("mate", tools.cxUniform, indpb=0.5)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.05)
    return toolbox


@each_algorithm
@pytest.mark.parametrize("infinite_rows", [(), range(8)], ids=["finite", "mostly infinite"])
def test_algorithm_approaches_the_known_front(name, infinite_rows):
    problem = TwoSums(infinite_rows=infinite_rows)
    reference = compute_reference_hypervolume(problem)
    assert compute_hypervolume(minimize(problem, name, 1500)) > 0.85 * reference
    assert compute_hypervolume(minimize(problem, "random", 1500)) < 0.7 * reference


@each_algorithm
def test_units_of_the_objectives_change_nothing(name):
    # Powers of two scale without rounding.
    fronts = [minimize(TwoSums(each), name, 600).front for each in ((1, 1), (2**-30, 2**40))]
    assert np.array_equal(fronts[0].masks, fronts[1].masks)


@each_algorithm
@pytest.mark.parametrize(
    ("objectives", "h"),
    [("rss+psi", 10), ("rss+psi", 9), ("rss+outlier_count+predictor_count", 9)],
    ids=["one mask", "ten masks", "predictor bits"],
)
def test_tiny_search_space_gives_the_enumerated_front(name, objectives, h):
    problem = ParetoLTS(X[:10, :2], Y[:10], objectives, h)
    values = problem.objective(list(itertools.product([0, 1], repeat=problem.n_var)))
    expected = np.unique(moocore.filter_dominated(values[np.isfinite(values[:, 0])]), axis=0)
    result = minimize(problem, name, 301)
    assert result.n_evals == 301
    assert result.front.values == pytest.approx(expected)


@each_algorithm
def test_smallest_population_and_no_finite_objective(name):
    result = minimize(TwoSums(infinite_rows=range(40)), name, 21, pop_size=2)
    assert (result.n_evals, len(result.front.masks)) == (21, 0)


@each_algorithm
def test_start_is_bred_from(name):
    problem = TwoSums()
    start = problem.decode(1 - problem.costs.sum(axis=1) / 2)
    fronts = [minimize(problem, name, 200, start=each).front for each in (start, None)]
    assert (fronts[0].masks == start).all(axis=1).any()
    distances = [(front.masks != start).sum(axis=1) for front in fronts]
    assert distances[0][distances[0] > 0].mean() < distances[1].mean()


def test_crowded_comparison_prefers_the_front_and_then_the_distance():
    population = Population.new(rank=[1, 0, 0, 0, 1], crowding=[np.inf, 0.5, np.inf, np.inf, 0])
    assert rank_by_crowded_comparison(population).tolist() == [2, 1, 0, 0, 3]


@pytest.mark.parametrize("objective_count", [2, 3])
def test_sms_emoa_removes_the_least_contribution(objective_count):
    points = np.random.default_rng(1).dirichlet(np.ones(objective_count), 12)
    scaled = (points - points.min(axis=0)) / np.ptp(points, axis=0)
    volumes = [moocore.hypervolume(np.delete(scaled, k, axis=0), ref=11) for k in range(12)]
    values = np.vstack([points * 1e5 ** np.arange(objective_count), [np.inf] * objective_count])
    population = Population.new(F=cap_objectives(values), X=np.arange(13))
    survivors = FrontScaledSurvival().do(Problem(n_obj=objective_count), population, 11)
    assert set(range(13)) - set(survivors.get("X")) == {np.argmax(volumes), 12}


def test_strength_fitness_follows_the_paper():
    # The strengths are 2, 1, 1 and 0, and the density uses the second nearest neighbour.
    points = np.array([[0, 1], [1, 0], [0, 2], [3, 4]])
    densities = 1 / (2 + np.sqrt([2, 5, 5, 18]))
    assert compute_strength_fitness(points) == pytest.approx(np.array([0, 0, 2, 4]) + densities)


def test_moead_weights_are_the_finest_grid_within_pop_size():
    counts = [len(build_weights(*each)) for each in [(2, 2), (2, 50), (3, 44), (3, 45), (4, 50)]]
    assert counts == [2, 50, 36, 45, 35]


@each_pymoo_algorithm
def test_pymoo_algorithm_on_keys_scores_what_it_does_in_pymoo(algorithm):
    scored, seeds = [], []

    class RecordedSums(TwoSums):
        def score(self, mask):
            scored.append(mask)
            return super().score(mask)

    class Keys(Problem):
        def _evaluate(self, x, out):
            out["F"] = problem.objective(problem.decode(x))

    problem = RecordedSums()
    registry.register_pymoo(
        "own", partial(algorithm, callback=lambda each: seeds.append(each.seed))
    )
    assert minimize(problem, "own", 100).n_evals == 100
    bridged, scored = scored[:100], []
    pymoo_minimize(Keys(40, 2, xl=0, xu=1), algorithm(), ("n_evals", 100), seed=seeds[0])
    assert np.array_equal(bridged, scored[:100])


@each_pymoo_algorithm
def test_pymoo_algorithm_on_bits_beats_random_search(algorithm):
    registry.register_pymoo("own", partial(algorithm, **BINARY_OPERATORS), keys=False)
    result, baseline = (minimize(TwoSums(), name, 503) for name in ("own", "random"))
    assert (result.n_evals, result.structured) == (503, False)
    assert compute_hypervolume(result) > 1.1 * compute_hypervolume(baseline)


@pytest.mark.parametrize("evals", [7, 20, 50])
def test_algorithm_that_plans_generations_takes_any_budget(evals):
    registry.register_pymoo("own", RVEA, ref_dirs=build_weights(2, 20))
    assert minimize(TwoSums(), "own", evals).n_evals == evals


@pytest.mark.parametrize(
    "toolbox",
    [
        build_toolbox(tools.selNSGA2),
        build_toolbox(tools.selSPEA2),
        build_toolbox(tools.selNSGA3WithMemory(tools.uniform_reference_points(2, 10)).__call__),
    ],
    ids=["nsga2", "spea2", "nsga3"],
)
def test_toolbox_beats_random_search_and_repeats(toolbox):
    registry.register_deap("own", toolbox, pop_size=15)
    result, repeated, baseline = (minimize(TwoSums(), k, 503) for k in ("own", "own", "random"))
    assert compute_hypervolume(result) > 1.1 * compute_hypervolume(baseline)
    assert np.array_equal(result.front.masks, repeated.front.masks)


def test_mismatched_objective_count_is_refused():
    class Derived(NSGA2):
        pass

    registry.register_pymoo("derived", lambda: Derived())
    registry.register_pymoo("ga", GA)
    registry.register_pymoo("nsga3", NSGA3, ref_dirs=build_weights(3, 10))
    registry.register_deap("tournament", build_toolbox(tools.selTournament, tournsize=3))
    for problem, name, options, message in [
        (LTS(X, Y), "spea2", {}, "spea2 needs several objectives, but LTS has one"),
        (LTS(X, Y), "derived", {}, "Derived needs several objectives"),
        (TwoSums(), "ga", {}, "GA needs one objective, but TwoSums has 2: first, second"),
        (TwoSums(), "nsga3", {}, "ref_dirs for 3 objectives, but TwoSums has 2"),
        (TwoSums(), "tournament", {}, "selTournament needs one objective"),
        (TwoSums(), "random", {"init": "screened"}, "screened start needs one objective"),
    ]:
        with pytest.raises(UnsupportedProblemError, match=message):
            minimize(problem, name, **options)


def test_multi_objective_overrides_the_class():
    registry.register_pymoo("one", NSGA2, multi_objective=False)
    registry.register_pymoo("several", GA, multi_objective=True, survival=RankAndCrowding())
    assert minimize(LTS(X, Y), "one", 100).n_evals == 100
    assert len(minimize(TwoSums(), "several", 100).front.masks) > 1
    with pytest.raises(UnsupportedProblemError, match="one needs one objective"):
        minimize(TwoSums(), "one")


@pytest.mark.parametrize("problem", [ParetoLTS(X, Y), TwoSums()], ids=["built-in", "user's"])
def test_problem_works_in_stock_pymoo_and_deap(problem):
    result = pymoo_minimize(problem, NSGA2(20, **BINARY_OPERATORS), ("n_gen", 15), seed=1)
    assert len(result.F) > 1
    assert np.allclose(result.F, [problem.score(mask) for mask in result.X])

    toolbox, rng = build_toolbox(tools.selNSGA2), np.random.default_rng(0)
    toolbox.register("evaluate", problem.fitness)
    bits = rng.integers(2, size=(20, problem.n_var)).tolist()
    population = [Individual(row, get_fitness_class(2)()) for row in bits]
    with seed_global_generators(rng):
        algorithms.eaMuPlusLambda(population, toolbox, 20, 20, 0.5, 0.5, 15, verbose=False)
    for individual in population:
        assert not problem.violation(problem.as_masks(individual))
        assert individual.fitness.values == pytest.approx(
            problem.score(problem.as_masks(individual))
        )


def test_check_optimizer_uses_several_objectives_where_one_is_refused():
    registry.register_pymoo("own", NSGA2, pop_size=40)
    check_optimizer("own")

    def use_one_objective(run):
        float(run.evaluate(run.problem.sample(run.rng, 1)[0]))

    check_optimizer(use_one_objective)
    with pytest.raises(AssertionError, match="on ParetoLTS: it failed"):
        check_optimizer(Optimizer("own", use_one_objective, multi_objective=True))


@pytest.mark.parametrize("name", ["auto", "exact", "random"])
def test_optimizer_for_any_number_passes_the_contract(name):
    check_optimizer(name, [ParetoLTS(X, Y, h=18), ParetoLTS(X, Y, "rss+outlier_count", 18)])


def test_check_optimizer_detects_an_incomplete_front():
    problem = ParetoLTS(X, Y, h=18)
    best_fit = minimize(problem).mask

    def claim_proof(run):
        run.evaluate(best_fit)
        run.proved = True

    with pytest.raises(AssertionError, match="claimed a proof of a complete front"):
        check_optimizer(claim_proof, [problem])


def test_check_problem_covers_several_objectives():
    class IncorrectUpdate(ParetoLTS):
        def score_moves(self, mask, moves):
            return super().score_moves(mask, moves) * [1.001, 1]

    class NoisyFirst(TwoSums):
        def score(self, mask):
            return 1e-12 * np.random.default_rng().random(), super().score(mask)[1]

    for objectives in ("rss+condition_number", "psi+outlier_count+predictor_count"):
        check_problem(ParetoLTS(X, Y, objectives))
    check_problem(TwoSums(infinite_rows=[0]))
    for problem, message in [
        (IncorrectUpdate(X, Y), "update formulas differ"),
        (NoisyFirst(), "scored again had another value"),
        (TwoSums(infinite_rows=range(40)), "no mask had a finite objective"),
    ]:
        with pytest.raises(AssertionError, match=message):
            check_problem(problem)
