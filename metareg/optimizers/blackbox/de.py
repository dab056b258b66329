"""Differential evolution on random keys."""

from pymoo.algorithms.soo.nonconvex.de import DE

from metareg.optimizers.bridges.pymoo import run_algorithm
from metareg.optimizers.operators.duplicates import compute_random_key_stall_limit
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.checks import check_integer, check_number


@register("de")
def de(
    run: Run,
    pop_size: int = 40,
    variant: str = "DE/best/1/bin",
    F: float = 0.5,
    CR: float = 0.2,
    init: str = "random",
) -> None:
    """pymoo's differential evolution on random keys.

    Each point is crossed with a mutant a + F (b − c) of other points, and the better one stays. It
    restarts when it stalls. A point of the unit cube (random keys) becomes a mask through
    ``problem.decode``.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 40
        The size of the population.
    variant : str, default "DE/best/1/bin"
        The base point, the number of differences and the crossover, in pymoo's notation.
    F : float, default 0.5
        The weight of a difference.
    CR : float, default 0.2
        The crossover rate.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.

    References
    ----------
    Storn and Price (1997). Differential evolution. Journal of Global Optimization 11, 341-359.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "de", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    rates = {"F": check_number("F", F, 0, 2), "CR": check_number("CR", CR, 0, 1)}
    while not run.done:
        run_algorithm(
            run,
            DE(check_integer("pop_size", pop_size, 6), variant=variant, **rates),
            keys=True,
            init=init,
            max_stall_generations=compute_random_key_stall_limit(run.problem),
        )
