"""Random search, the baseline for the other optimizers."""

from metareg.optimizers.initialization import Initializer
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run


@register("random")
def random_search(run: Run, init: str = "random") -> None:
    """Independent random masks.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    init : {"random", "screened"}, default "random"
        Whether one screened start precedes the random masks. See `find_screened_start`.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "random", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    if (initializer := Initializer(run, init)).is_screened:
        initializer.create_walk()
    batch_size = max(1, min(256, 2**20 // run.problem.n_var))  # At most 1 MiB of masks
    while not run.done:
        run.evaluate(run.problem.sample(run.rng, batch_size))
