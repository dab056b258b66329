"""The biased random-key genetic algorithm."""

from pymoo.algorithms.soo.nonconvex.brkga import BRKGA
from pymoo.core.duplicate import NoDuplicateElimination

from metareg.optimizers.bridges.pymoo import run_algorithm
from metareg.optimizers.operators.duplicates import compute_random_key_stall_limit
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.checks import check_integer, check_number


@register("brkga")
def brkga(
    run: Run,
    n_elites: int = 10,
    n_offsprings: int = 35,
    n_mutants: int = 5,
    bias: float = 0.7,
    init: str = "random",
) -> None:
    """pymoo's biased random-key genetic algorithm.

    Each generation keeps its elites, crosses elites with the others, and adds random mutants. It
    restarts when it stalls. A point of the unit cube (random keys) becomes a mask through
    ``problem.decode``.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    n_elites, n_offsprings, n_mutants : int, default 10, 35 and 5
        The numbers of elites, children and random mutants in a generation.
    bias : float, default 0.7
        The probability that a child takes a key from its elite parent.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.

    References
    ----------
    Gonçalves and Resende (2011). Biased random-key genetic algorithms for combinatorial
    optimization. Journal of Heuristics 17, 487-525.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "brkga", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    sizes = {"n_elites": n_elites, "n_offsprings": n_offsprings, "n_mutants": n_mutants}
    sizes = {name: check_integer(name, size, 1) for name, size in sizes.items()}
    while not run.done:
        algorithm = BRKGA(**sizes, bias=check_number("bias", bias, 0, 1))
        # In a converged population, the search for unique offspring takes 100 rounds a generation.
        algorithm.mating.eliminate_duplicates = NoDuplicateElimination()
        run_algorithm(
            run,
            algorithm,
            keys=True,
            init=init,
            max_stall_generations=compute_random_key_stall_limit(run.problem),
        )
