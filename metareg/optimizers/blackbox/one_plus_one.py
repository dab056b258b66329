"""The (1+1) evolutionary algorithm with heavy-tailed mutation."""

import numpy as np

from metareg.optimizers.initialization import Initializer
from metareg.optimizers.operators.effects import is_improvement
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.problems.base import SubsetProblem
from metareg.support.arrays import Mask
from metareg.support.checks import check_integer, check_number


def mutate_mask(
    problem: SubsetProblem, parent: Mask, flip_count: int, rng: np.random.Generator
) -> Mask:
    """Flip `flip_count` random bits, and then the fewest others that restore feasibility."""
    keys = 0.25 + 0.5 * parent + rng.uniform(-0.2, 0.2, len(parent))
    bits = rng.choice(len(parent), flip_count, replace=False)
    keys[bits] = ~parent[bits]  # Decoding changes the keys at 0 and 1 last.
    return problem.decode(keys)


@register("one-plus-one")
def one_plus_one(run: Run, beta: float = 1.5, patience: int = 10, init: str = "random") -> None:
    """The (1+1) evolutionary algorithm with heavy-tailed mutation and restarts.

    Each child flips k random bits, with k drawn from a power law on 1 to half the bits.
    It is repaired to be feasible, and replaces its parent unless it is worse.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    beta : float, default 1.5
        The probability of k flips is in proportion to ``k ** -beta``.
    patience : int, default 10
        Restart after ``patience * bits`` children without an improvement.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.

    References
    ----------
    Doerr, Le, Makhmara and Nguyen (2017). Fast genetic algorithms. Proceedings of GECCO, 777-784.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "one-plus-one", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    problem, rng, initializer = run.problem, run.rng, Initializer(run, init)
    patience = check_integer("patience", patience, 1) * problem.n_var
    weights = np.cumsum(np.arange(1.0, problem.n_var // 2 + 1) ** -check_number("beta", beta, 1))
    while not run.done:
        start = initializer.create_walk()
        parent, best_objective, stall_count = start.mask, start.value, 0
        while stall_count < patience:
            flip_count = 1 + int(weights.searchsorted(rng.random() * weights[-1]))
            child = mutate_mask(problem, parent, flip_count, rng)
            value = run.evaluate(child)
            stall_count = 0 if is_improvement(value, best_objective) else stall_count + 1
            if value <= best_objective:
                parent, best_objective = child, value
