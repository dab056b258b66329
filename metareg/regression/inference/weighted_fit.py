"""A weighted fit in the user's units, with or without an absorbed factor."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from metareg.regression.factors import NO_FACTOR, AbsorbedFactor, Factor
from metareg.regression.inference.covariance import Covariance, WithinCovariance
from metareg.support.arrays import Floats, Ints, add_intercept
from metareg.support.designs import Design, as_sparse, build_diagonal, stack_designs

MIN_CURVATURE = 0.25  # Of the objective in any direction, relative to that under fixed weights


class RobustScale(NamedTuple):
    """The noise's scale at a precision of 1, and each row's influence on its logarithm."""

    value: float
    influence: Floats


@dataclass(frozen=True, kw_only=True)
class WeightedFit:
    """Coefficients, and the row weights that give them.

    Attributes
    ----------
    columns
        The indices of the user's predictors that have a coefficient. Any intercept's comes first.
    hat_values
        The diagonal of the hat matrix. Its sum is the effective number of coefficients.
    root
        R such that RR' is the inverse of X'WX, or None where that gives no standard errors.
    penalties
        The value of each penalty, by its option's name.
    derivatives
        Where the weights depend on the residuals, the derivative of each weighted residual.
    scale
        The scale that the weights rest on, if the method estimates one of its own.
    absorbed, level_weights, level_means
        Any absorbed factor, with each level's total weight and its weighted means of X.
    """

    #: The fields that have a value for each row
    row_fields: ClassVar[tuple[str, ...]] = "weights", "residuals", "hat_values", "derivatives"

    columns: Ints
    coefficients: Floats
    weights: Floats
    residuals: Floats
    hat_values: Floats
    root: Floats | None
    penalties: dict[str, float]
    derivatives: Floats | None = None
    scale: RobustScale | None = None
    absorbed: AbsorbedFactor = NO_FACTOR
    level_weights: Floats = field(default_factory=lambda: np.empty(0))
    level_means: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def coefficient_columns(self) -> Ints:
        """Each coefficient's index among the user's predictors, which is -1 for the intercept."""
        intercept = np.arange(len(self.columns) - len(self.coefficients), 0)
        return np.concatenate([intercept, self.columns])

    @property
    def min_score_variance(self) -> float:
        """A lower bound on the variance of the scores, where residuals cannot show it."""
        return 0.0

    @property
    def has_known_scale(self) -> bool:
        """Whether standard errors rest on the model's own variance, and on no residual."""
        return False

    def estimate_scale(self, df_resid: float) -> float:
        """Get the fit's own scale, or else compute one from the weighted RSS."""
        if self.scale:
            return self.scale.value
        rss = float(self.weights @ self.residuals**2)
        return max(rss / df_resid, self.min_score_variance) ** 0.5

    def build_design(self, X: Floats, rows: slice = slice(None)) -> Floats:
        """Convert `rows` of the predictors in `columns` to the columns that `root` refers to."""
        return add_intercept(X[rows], len(self.coefficients) > len(self.columns))

    def centre_scores(self, whitened: Floats, derivatives: Floats) -> tuple[Floats, Floats, Design]:
        """Centre `whitened` within levels, in place, with `derivatives` as the weights.

        Return the derivatives, the levels' whitened means, and each row's effect on its level.
        """
        return derivatives, np.empty((0, len(whitened))), np.empty((0, len(derivatives)))

    def build_covariance(
        self, slopes: Floats, intercepts: Floats, own: Design, shared: Floats, df: Floats
    ) -> Covariance:
        """Combine the roots of the covariance of the slopes, and of the levels' intercepts.

        `own`, which may be a diagonal, and `shared` are as in `WithinCovariance`, but by level.
        """
        return Covariance(slopes, df)


@dataclass(frozen=True, kw_only=True)
class WithinFit(WeightedFit):
    """A fit with an absorbed factor, whose dummies are not among `columns` or in `root`.

    Their coefficients, with the intercept, follow the slopes.
    """

    absorbed: Factor

    @property
    def coefficient_columns(self) -> Ints:
        """The indices of the slopes' predictors, and then of the factor's dummies."""
        return np.append(self.columns, self.absorbed.dummies)

    def build_design(self, X: Floats, rows: slice = slice(None)) -> Floats:
        """Subtract the levels' means from `rows` of X."""
        return X[rows] - self.level_means[self.absorbed.codes[rows]]

    def centre_scores(self, whitened: Floats, derivatives: Floats) -> tuple[Floats, Floats, Design]:
        """Centre within levels, of which each keeps at least `MIN_CURVATURE`."""
        assert self.root is not None
        codes, members = self.absorbed.codes, as_sparse(self.absorbed.indicators.T)
        curvatures = members @ derivatives / self.level_weights
        derivatives = derivatives + np.maximum(MIN_CURVATURE - curvatures, 0)[codes] * self.weights
        own = build_diagonal(1 / (members @ derivatives + 1e-300)) @ members
        shifts = own @ (whitened * derivatives).T
        whitened -= shifts[codes].T
        return derivatives, self.level_means @ self.root + shifts, own

    def build_covariance(
        self, slopes: Floats, intercepts: Floats, own: Design, shared: Floats, df: Floats
    ) -> Covariance:
        """Map the levels' intercepts to their coefficients."""
        contrasts = self.absorbed.contrasts
        root = np.vstack([slopes, contrasts @ intercepts])
        padded = as_sparse(stack_designs([np.zeros(self.level_means.shape), contrasts.T]).T)
        own = build_diagonal(own) if own.ndim == 1 else own
        return WithinCovariance(root, df, padded, own, padded @ shared)
