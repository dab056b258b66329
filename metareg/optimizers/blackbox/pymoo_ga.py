"""pymoo's genetic algorithm, with operators that keep a mask feasible."""

from typing import Any

import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.population import Population
from pymoo.core.sampling import Sampling
from pymoo.core.survival import Survival

from metareg.optimizers.bridges.objectives import MAX_OBJECTIVE
from metareg.optimizers.bridges.pymoo import run_algorithm
from metareg.optimizers.bridges.pymoo_operators import MaskMating
from metareg.optimizers.initialization import Initializer
from metareg.optimizers.operators.duplicates import compute_stall_limit
from metareg.optimizers.operators.mating import Breeder
from metareg.optimizers.operators.move_mutation import MoveMutation
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.arrays import Mask
from metareg.support.checks import check_integer


class MaskSampling(Sampling):
    """Samples an initial population of feasible masks."""

    def __init__(self, initializer: Initializer, mutation: MoveMutation) -> None:
        super().__init__()
        self.initializer, self.mutation = initializer, mutation

    def _do(self, problem: Any, n_samples: int, **kwargs: Any) -> Mask:
        return self.initializer.create_unique_population(n_samples, self.mutation)


class TruncationSurvival(Survival):
    """Keeps the individuals of lowest objective. All masks are feasible, so none is filtered."""

    def __init__(self) -> None:
        super().__init__(filter_infeasible=False)

    def _do(self, problem: Any, pop: Population, n_survive: int, **kwargs: Any) -> Population:
        values = np.array([individual.F.item() for individual in pop.tolist()])
        return pop[values.argsort(kind="stable")[:n_survive]]


@register("pymoo-ga")
def pymoo_ga(
    run: Run, pop_size: int = 24, mutation: float = 0.7, init: str = "random", guided: bool = False
) -> None:
    """pymoo's genetic algorithm, with operators for masks and restarts.

    Binary tournaments choose parents, whose uniform crossover keeps a mask feasible. The best of
    parents and children survive.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 24
        The size of the population.
    mutation : float, default 0.7
        The probability that a child gets one flip or swap. A duplicate always gets one.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.
    guided : bool, default False
        Whether moves favour the bits whose earlier moves lowered the objective.

    References
    ----------
    Blank and Deb (2020). pymoo: multi-objective optimization in Python. IEEE Access 8, 89497-89509.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "pymoo-ga", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    initializer = Initializer(run, init, guided)
    novelty = MoveMutation(initializer.sampler)
    mating = MaskMating(Breeder(novelty, mutation))

    def record_objectives(algorithm: GA) -> None:
        values = np.array([child.F[0] for child in algorithm.off])
        novelty.record_objectives(np.where(values < MAX_OBJECTIVE, values, np.inf))

    while not run.done:
        algorithm = GA(
            check_integer("pop_size", pop_size, 2),
            sampling=MaskSampling(initializer, novelty),
            survival=TruncationSurvival(),
            advance_after_initial_infill=True,
            output=None,
            callback=record_objectives if guided else None,
            mating=mating,
            eliminate_duplicates=False,
        )
        run_algorithm(
            run, algorithm, keys=False, max_stall_generations=compute_stall_limit(run.problem)
        )
