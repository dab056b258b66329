"""SMS-EMOA, with operators that keep a mask feasible."""

from typing import Any

import moocore
import numpy as np
from pymoo.algorithms.moo.sms import SMSEMOA, LeastHypervolumeContributionSurvival
from pymoo.core.population import Population

from metareg.optimizers.bridges.pymoo import run_algorithm
from metareg.optimizers.bridges.pymoo_operators import MaskMating
from metareg.optimizers.operators.mating import create_unguided_breeder
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.checks import check_integer


class FrontScaledSurvival(LeastHypervolumeContributionSurvival):
    """Sets the reference point by the front that is truncated, and not by the whole population.

    No point of that front is then beyond it, and no infinite objective distorts the scale.
    """

    def do(self, problem: Any, pop: Population, n_survive: int, **kwargs: Any) -> Population:
        """Select `n_survive` individuals."""
        values = np.array([individual.F for individual in pop])
        ranks = moocore.pareto_rank(values)
        front = values[ranks == np.sort(ranks)[n_survive - 1]]
        kwargs |= {"ideal": front.min(axis=0), "nadir": front.max(axis=0)}
        return super().do(problem, pop, n_survive=n_survive, **kwargs)


@register("sms-emoa")
def sms_emoa(
    run: Run, pop_size: int = 50, n_offsprings: int | None = None, mutation: float = 0.7
) -> None:
    """pymoo's SMS-EMOA: survival by contribution to the hypervolume.

    From the last front that fits in part, it removes the point of least contribution, one at a
    time. Binary tournaments on the fronts choose parents. Crossover and mutation are those of
    ``pymoo-ga``.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 50
        The size of the population.
    n_offsprings : int, optional
        The children in each generation: by default `pop_size`, as in pymoo. The paper has 1, which
        takes many times as long.
    mutation : float, default 0.7
        The probability that a child gets one flip or swap. A duplicate always gets one.

    References
    ----------
    Beume, Naujoks and Emmerich (2007). SMS-EMOA: multiobjective selection based on dominated
    hypervolume. European Journal of Operational Research 181, 1653-1669.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.ParetoLTS(*datasets.load("stackloss"), ("rss", "outlier_count"), h=19)
    >>> minimize(problem, "sms-emoa", evals=500).front.table.outlier_count.tolist()
    [2.0, 1.0, 0.0]
    """
    pop_size = check_integer("pop_size", pop_size, 2)
    child_count = (
        pop_size if n_offsprings is None else check_integer("n_offsprings", n_offsprings, 1)
    )
    breeder = create_unguided_breeder(run, mutation)
    algorithm = SMSEMOA(
        pop_size,
        sampling=breeder.create_population(run, pop_size),
        mating=MaskMating(breeder, lambda population: population.get("rank")),
        survival=FrontScaledSurvival(),
        n_offsprings=child_count,
        normalize=False,
        eliminate_duplicates=False,
        output=None,
    )
    run_algorithm(run, algorithm, keys=False)
