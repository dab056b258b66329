"""The non-dominated masks that a search has found."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from metareg.problems.base import SubsetProblem
from metareg.support.arrays import Floats, Mask
lazy from metareg.optimizers.front_plot import plot_front
lazy from metareg.optimizers.front_selection import build_selection_table


@dataclass(frozen=True, eq=False)
class Front:
    """The non-dominated masks of a run with several objectives, by increasing first objective.

    ``metareg.fit(X, y, front, point=k)`` fits the point in row k of `table`.

    Parameters
    ----------
    problem : SubsetProblem
        The problem that was searched.
    masks : ndarray of bool, shape (k, n_var)
        The masks. Of those with equal objectives, only the first that was found is kept.
    values : ndarray of shape (k, n_obj)
        Their objectives, recomputed from scratch.
    trace : ndarray
        A record array of `evals`, `seconds` and `objectives`, with an entry for each point that
        was non-dominated when it was scored.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.ParetoLTS(*datasets.load("stackloss"), ("rss", "outlier_count"), h=19)
    >>> minimize(problem).front.table.outlier_count.tolist()
    [2.0, 1.0, 0.0]
    """

    problem: SubsetProblem
    masks: Mask = field(repr=False)
    values: Floats = field(repr=False)
    trace: NDArray[Any] = field(repr=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each mask, with a column for each objective.

        For `ParetoLTS`, further columns tell which of these points a single objective selects.

        With ``"rss"`` and no count, `mu` is the smallest μ at which the point is the best for
        `ALTSCM` (with ``"psi"``) or `MLTSCM` (with ``"condition_number"``), and NaN if there is
        none. With both penalties, the columns are `mu_altscm` and `mu_mltscm`.

        With ``"rss"``, a count and no ridge, `aic`, `bic` and `icomp` are the objectives of
        `OutlierDetection` on the point's predictors, and `selected_by` names those that are lowest
        at the point. ICOMP' also depends on X'X, so a mask off the front may have a lower one.
        """
        table = pd.DataFrame(self.values, columns=list(self.problem.objectives))
        return table.join(build_selection_table(self.problem, self.masks, self.values))

    def plot(self) -> Figure:
        """Draw each pair of objectives, and mark the points that μ or a criterion selects.

        Returns
        -------
        matplotlib.figure.Figure
            The plot, with `savefig` and `show`. Its labels give the points' rows in `table`.
            Points with an infinite objective are omitted.
        """
        return plot_front(self.problem, self.table)
