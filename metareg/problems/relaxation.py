"""The interface between a problem with concentration steps and the optimizers that use them."""

from functools import cache

import numpy as np

from metareg.kernels.basis import Basis
from metareg.kernels.concentration import Trimmer, Workspace, concentrate_masks, create_workspace
from metareg.kernels.dispatch import select_implementation
from metareg.kernels.gram_trimmer import keep_independent_rows
from metareg.kernels.spread import compute_outlyingness
from metareg.problems.metering import find_meter
from metareg.support.arrays import Floats, Ints, Mask


class Relaxation:
    """An objective that never increases when the h rows with the smallest residuals are kept."""

    X: Floats
    y: Floats
    n: int
    p: int
    basis: Basis
    compiled: bool
    #: Whether the objective grows with the determinant of the Gram matrix, and not with the RSS.
    minimises_determinant = False
    #: The perturbations without improvement that end a search once several have reached the best
    #: objective again. Those count twice.
    confirmed_stall_limit = np.inf

    @property
    def h(self) -> int:
        """The number of kept rows."""
        raise NotImplementedError

    @property
    def row_cost(self) -> int:
        """The approximate multiplication count per row of one concentration step."""
        raise NotImplementedError

    @property
    def max_rank(self) -> int:
        """The maximum number of coefficients that one fit can estimate."""
        return self.basis.size

    @property
    def effort_multiplier(self) -> float:
        """The multiplier of `auto`'s effort for this problem, relative to least squares."""
        return 1.0

    def create_trimmer(self, basis: Basis) -> Trimmer:
        """Create a fit for concentration steps.

        Parameters
        ----------
        basis : Basis
            The data, or some of its rows, in working coordinates.

        Returns
        -------
        Trimmer
            The fit.
        """
        raise NotImplementedError

    def build_random_starts(self, basis: Basis, order: Ints, draws: Floats) -> Mask:
        """Build random starts that keep few rows, and so are likely to be outlier-free.

        Parameters
        ----------
        basis : Basis
            The data, or some of its rows, in working coordinates.
        order : ndarray of int
            A permutation of the rows of `basis`.
        draws : ndarray of shape (k, start_size)
            Numbers in [0, 1) that select indices into `order`.

        Returns
        -------
        ndarray of bool
            One mask for each row of `draws`.
        """
        masks = np.ones((len(draws), basis.n), dtype=bool)
        np.put_along_axis(masks, order[(draws * basis.n).astype(np.intp)], False, axis=1)
        return masks

    @property
    def start_size(self) -> int:
        """The row count of a random start."""
        return 3

    def sort_by_centrality(self, rows: Ints | slice = slice(None)) -> Ints:
        """Order rows by their robust distance from the predictors' medians.

        Parameters
        ----------
        rows : ndarray of int or slice, optional
            The rows to order; all by default.

        Returns
        -------
        ndarray of int
            Indices into `rows`, nearest first.
        """
        distances = compute_outlyingness(self.X[rows])[0]
        # Rounding to float32 makes the order of ties independent of the data's units.
        return np.argsort(np.minimum(distances, 1e30).astype(np.float32), kind="stable")

    def build_deterministic_starts(self, order: Ints) -> Mask:
        """Build the three deterministic starts.

        Parameters
        ----------
        order : ndarray of int
            The result of `sort_by_centrality`.

        Returns
        -------
        ndarray of bool
            Masks that keep all rows, the central three quarters, and the central half.
        """
        masks = np.zeros((3, len(order)), dtype=bool)
        masks[1, order[3 * len(order) // 4 :]] = True
        masks[2, order[len(order) // 2 :]] = True
        return masks

    def concentrate(self, masks: Mask, keep: int, steps: int, basis: Basis | None = None) -> Floats:
        """Take concentration steps. During a run, each counts as an evaluation.

        Parameters
        ----------
        masks : ndarray of bool, shape (k, n)
            The starts, which are improved in place.
        keep : int
            The number of rows that each step keeps.
        steps : int
            The maximum number of steps from each start.
        basis : Basis, optional
            The data to use; the problem's own by default.

        Returns
        -------
        ndarray of shape (k,)
            The objective of each mask.
        """
        values, sizes = np.full(len(masks), np.inf), np.full(len(masks), keep)
        fit, meter = self.create_trimmer(basis or self.basis), find_meter(self)
        budget = np.array([2**62 if meter is None else meter.reserve_evaluations(2**62)])
        loop = select_implementation(self.basis, concentrate_masks, state_is_compiled=self.compiled)
        evaluation_count, _ = loop(fit, masks, sizes, values, steps, _get_empty_workspace(), budget)
        if meter is not None:
            meter.structured = True
            meter.count_evaluations(evaluation_count)
        return values

    def fit_pilot(self) -> tuple[Mask, float]:
        """Compute a robust pilot fit, for choosing settings from the data.

        Returns
        -------
        mask : ndarray of bool
            True for the rows that it excludes.
        objective : float
            Its trimmed objective.
        """
        masks = self.build_deterministic_starts(self.sort_by_centrality())
        values = self.concentrate(masks, self.h, steps=10)
        return masks[values.argmin()], float(values.min())


@cache
def _get_empty_workspace() -> Workspace:
    """Return a workspace for plain steps. They write nothing to it, so threads may share it."""
    return create_workspace(0, 0, False)


def build_elemental_starts(basis: Basis, order: Ints, draws: Floats) -> Mask:
    """Build masks that keep one row for each column of `draws`, all linearly independent."""
    start_count, row_count = draws.shape
    masks, indices = np.ones((start_count, basis.n), dtype=bool), (draws * basis.n).astype(np.intp)
    keep_independent_rows(
        basis.columns, order, indices, masks, np.empty((row_count + 1, row_count))
    )
    return masks
