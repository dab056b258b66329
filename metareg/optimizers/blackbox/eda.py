"""An estimation-of-distribution algorithm."""

import numpy as np

from metareg.optimizers.initialization import Initializer
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.checks import check_integer, check_number


@register("eda")
def eda(
    run: Run, pop_size: int = 50, elite: float = 0.2, rate: float = 0.4, init: str = "random"
) -> None:
    """Population-based incremental learning of each bit's probability, with restarts.

    Each generation is drawn from the probabilities p, and then p ← p + rate (the elite's mean − p).

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 50
        The size of the population.
    elite : float, default 0.2
        The fraction of the population to learn from.
    rate : float, default 0.4
        The learning rate.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.

    References
    ----------
    Baluja (1994). Population-based incremental learning. Report CMU-CS-94-163, Carnegie Mellon
    University.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "eda", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    problem, rng, initializer = run.problem, run.rng, Initializer(run, init)
    pop_size, rate = check_integer("pop_size", pop_size, 2), check_number("rate", rate, 0, 1)
    elite_count = max(1, round(check_number("elite", elite, 0, 1) * pop_size))
    margin = min(0.25, 0.5 / problem.n_var)  # Keeps every probability away from 0 and 1.
    while not run.done:
        masks = initializer.create_population(pop_size)
        probabilities, best_objective, stall_count = masks.mean(axis=0), np.inf, 0
        while stall_count < 10 + problem.n_var // 10:
            values = run.evaluate(masks)
            best_objective, stall_count = (
                min(best_objective, values.min()),
                0 if values.min() < best_objective else stall_count + 1,
            )
            elites = masks[np.argsort(values, kind="stable")[:elite_count]]
            probabilities += rate * (elites.mean(0) - probabilities)
            probabilities = np.clip(probabilities, margin, 1 - margin)
            # A key is above 0.5 with its bit's probability. Where the size must be corrected,
            # decoding changes the least certain bits.
            masks = problem.decode(probabilities / (probabilities + rng.random(masks.shape)))
