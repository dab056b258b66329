"""CMA-ES on random keys."""

import warnings

from pymoo.algorithms.soo.nonconvex.cmaes import CMAES

from metareg.optimizers.bridges.pymoo import run_algorithm
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.checks import check_integer, check_number
from metareg.support.warning_filters import preserve_warning_filters

MAX_FULL_COVARIANCE_BITS = 100  # With more bits, a full covariance matrix adapts too slowly.


@register("cma-es")
def cma_es(run: Run, sigma: float = 0.3, pop_size: int | None = None, init: str = "random") -> None:
    """pymoo's CMA-ES on random keys; separable above 100 bits.

    It samples from a normal distribution whose mean and covariance adapt to the best points, and
    restarts when it stops. A point of the unit cube (random keys) becomes a mask through
    ``problem.decode``.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    sigma : float, default 0.3
        The initial standard deviation of each key, at most 1/3.
    pop_size : int, optional
        The size of the population. By default it grows with the logarithm of ``problem.n_var``.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.

    References
    ----------
    Hansen and Ostermeier (2001). Completely derandomized self-adaptation in evolution strategies.
    Evolutionary Computation 9, 159-195.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "cma-es", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    bit_count, sigma = run.problem.n_var, check_number("sigma", sigma, 1e-9, 1 / 3)
    pop_size = None if pop_size is None else check_integer("pop_size", pop_size, 4)
    while not run.done:
        algorithm = CMAES(
            run.rng.random(bit_count),
            sigma,
            pop_size=pop_size,
            CMA_diagonal=bit_count > MAX_FULL_COVARIANCE_BITS,
        )
        with preserve_warning_filters():
            warnings.simplefilter("ignore")  # cma warns of the objective's plateaus.
            run_algorithm(run, algorithm, keys=True, init=init)
