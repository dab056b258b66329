"""`pareto_front`: the front of `ParetoLTS` in one call."""

from numpy.typing import ArrayLike

from metareg.optimizers import registry
from metareg.optimizers.front import Front
from metareg.optimizers.search import minimize
from metareg.problems import ParetoLTS


def pareto_front(
    X: ArrayLike,
    y: ArrayLike,
    h: int | None = None,
    evals: int | None = 10_000,
    pop_size: int | None = None,
    seed: int | None = 0,
) -> Front:
    """Find the subsets of rows that are non-dominated in RSS and condition number.

    This is ``minimize(ParetoLTS(X, y, h=h), evals=evals, seed=seed).front``. The front
    shows the trade-off that μ of `MLTSCM` controls.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column.
    y : array_like of shape (n,)
        The response.
    h : int, optional
        The number of rows to keep. The default is that of `ParetoLTS`.
    evals : int or None, default 10000
        The budget, which covers every evaluation. With None, `auto` runs until it converges.
    pop_size : int, optional
        Search by `nsga2` with a population of this size, instead of by `auto`.
    seed : int or None, default 0
        The same seed gives the same front.

    Returns
    -------
    Front
        The non-dominated `masks`, their `table`, and a `plot` method.

    Examples
    --------
    >>> from metareg import datasets
    >>> list(pareto_front(*datasets.load("stackloss"), evals=120).table)
    ['rss', 'condition_number', 'mu']
    """
    optimizer = "auto" if pop_size is None else registry.get("nsga2").using(pop_size=pop_size)
    front = minimize(ParetoLTS(X, y, h=h), optimizer, evals, seed=seed).front
    assert front is not None
    return front
