"""The screened start, as a baseline for the optimizers that use it."""

from metareg.optimizers.initialization import find_screened_start
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run


@register("screened")
def screened(run: Run) -> None:
    """One screened start, with no search after it.

    An optimizer with ``init="screened"`` deserves credit only for what it gains over this. It
    usually returns before the budget is exhausted.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> minimize(problem, "screened").stop_reason
    'converged'
    """
    find_screened_start(run)
