"""Particle swarm optimization on random keys."""

from pymoo.algorithms.soo.nonconvex.pso import PSO

from metareg.optimizers.bridges.pymoo import run_algorithm
from metareg.optimizers.operators.duplicates import compute_random_key_stall_limit
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.checks import check_integer, check_number


def build_swarm(pop_size: int, fixed_weights: dict[str, float]) -> PSO:
    """Build pymoo's `PSO`, which adapts only the weights that are not in `fixed_weights`."""

    def restore_weights(algorithm: PSO) -> None:
        # `adaptive=False` would fix all three weights.
        for name, value in fixed_weights.items():
            setattr(algorithm, name, value)

    return PSO(pop_size, callback=restore_weights, **fixed_weights)


@register("pso")
def pso(
    run: Run,
    pop_size: int = 25,
    w: float | None = None,
    c1: float | None = None,
    c2: float | None = None,
    init: str = "random",
) -> None:
    """pymoo's particle swarm on random keys.

    A particle x has the velocity v ← w v + c1 r1 (its best − x) + c2 r2 (the swarm's best − x),
    with uniform r1 and r2. The swarm restarts when it stalls. A point of the unit cube (random
    keys) becomes a mask through ``problem.decode``.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 25
        The number of particles.
    w, c1, c2 : float, optional
        The inertia, cognitive and social weights. One that is given is fixed for the run. The
        others start at 0.9, 2 and 2, and pymoo adapts them to the swarm's spread.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.

    References
    ----------
    Kennedy and Eberhart (1995). Particle swarm optimization. Proceedings of ICNN'95, 1942-1948.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "pso", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    weights = {"w": w, "c1": c1, "c2": c2}
    fixed_weights = {
        name: check_number(name, value) for name, value in weights.items() if value is not None
    }
    while not run.done:
        run_algorithm(
            run,
            build_swarm(check_integer("pop_size", pop_size, 2), fixed_weights),
            keys=True,
            init=init,
            max_stall_generations=compute_random_key_stall_limit(run.problem),
        )
