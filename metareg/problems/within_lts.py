"""Least trimmed squares with an intercept for each level of a factor."""

import numpy as np

from metareg.kernels.basis import Basis
from metareg.kernels.concentration import Trimmer, trim_rows
from metareg.kernels.least_squares import InterpretedSolver
from metareg.kernels.within import WithinBasis
from metareg.problems.lts import LTS
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.groups import subtract_group_medians

# The number of within-level row differences from which the starts' slopes are estimated
MIN_PAIRS, PAIRS_PER_SLOPE = 600, 20
# The number of fits to the differences that become starts, and the concentration steps of each
START_COUNT, CONCENTRATION_STEPS = 3, 5
CENTRAL_START_COUNT = 10  # The random starts of `fit_central_slopes`


class WithinLTS(LTS):
    """`LTS` on X and the dummies of a factor, whose levels are `codes`. Its loops are interpreted.

    Its coefficients are the slopes of X alone.
    """

    basis: WithinBasis
    relaxation = LTS.relaxation
    max_rank = 0  # Pairwise exchange would need a column for each level.

    has_own_coefficients = True  # `score` below is the inherited objective.

    def __init__(
        self, X: Floats, y: Floats, codes: Ints, h: int | None = None, weights: Floats | None = None
    ) -> None:
        self._set_data(X, y, fit_intercept=True)
        self._set_weights(weights)
        self.ridge, self.basis = 0.0, WithinBasis(self.X, self.y, codes, self.weights)
        self.q = self.p + self.basis.levels
        self._set_h(h, self.breakdown_h, self.basis.rank + 1)

    def score(self, mask: Mask) -> float:
        """Compute the RSS of the kept rows."""
        fit = self.create_trimmer(self.basis)
        fit.mask[:] = mask
        return fit.refit()

    @property
    def row_cost(self) -> int:
        """The approximate multiplication count per row of one concentration step."""
        return 100 + 20 * self.basis.size + self.basis.size**2 // 4

    @property
    def start_size(self) -> int:
        """The minimum number of rows that determines a fit."""
        return self.basis.rank

    def create_trimmer(self, basis: Basis) -> Trimmer:
        """Create a least-squares fit for concentration steps."""
        return InterpretedSolver(basis)

    def build_random_starts(self, basis: Basis, order: Ints, draws: Floats) -> Mask:
        """Build a few starts that keep the rows near each level's median.

        One random row per level would be an outlier in some levels. So `draws` is used only for the
        slopes, which are estimated from within-level differences, where the intercepts cancel.
        """
        assert isinstance(basis, WithinBasis)
        columns = basis.columns / basis.root_weights
        slopes = _fit_robust_slopes(_compute_pair_differences(columns, basis.codes), draws)
        masks = np.zeros((len(slopes), basis.n), dtype=bool)
        for mask, start_slopes in zip(masks, slopes, strict=True):
            residuals = subtract_group_medians(
                columns[-1] - start_slopes @ columns[:-1], basis.codes
            )
            trim_rows(residuals * basis.root_weights, (basis.n + basis.rank + 1) // 2, 1.0, mask)
        return masks


def fit_central_slopes(basis: WithinBasis) -> Floats:
    """Estimate working slopes from the half of the within-level pairs with the nearest predictors.

    No such pair joins an inlier to a bad leverage point, however many of those there are.
    """
    differences = _compute_pair_differences(basis.columns / basis.root_weights, basis.codes)
    order = np.square(differences[:, :-1]).sum(axis=1).argsort(kind="stable")
    draws = np.random.default_rng(0).random((CENTRAL_START_COUNT, basis.size))
    return _fit_robust_slopes(differences[order[: len(order) // 2]], draws)[0]


def _compute_pair_differences(columns: Floats, codes: Ints) -> Floats:
    """Subtract pairs of rows that share a level. Return one difference per row."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(codes))
    order = order[codes[order].argsort(kind="stable")]
    pairs = rng.permutation(np.flatnonzero(np.diff(codes[order]) == 0))
    pairs = pairs[: max(MIN_PAIRS, PAIRS_PER_SLOPE * len(columns))]
    return (columns[:, order[pairs]] - columns[:, order[pairs + 1]]).T


def _fit_robust_slopes(differences: Floats, draws: Floats) -> Floats:
    """Fit LTS to the differences from random starts, and return the best slopes."""
    # A pair with equal predictors carries no information on the slopes.
    differences = differences[differences[:, :-1].any(axis=1)]
    X, y = differences[:, :-1], differences[:, -1]
    if len(y) <= X.shape[1] + 1:
        return np.zeros((1, X.shape[1]))
    problem = LTS(X, y, fit_intercept=False)
    order = problem.sort_by_centrality()
    random_starts = problem.build_random_starts(
        problem.basis, order, draws[:, : problem.start_size]
    )
    masks = np.vstack([problem.build_deterministic_starts(order), random_starts])
    best_indices = problem.concentrate(masks, problem.h, CONCENTRATION_STEPS).argsort(
        kind="stable"
    )[:START_COUNT]
    return np.array([problem.coefficients(mask) for mask in masks[best_indices]])
