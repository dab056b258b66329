"""The distributions of a binomial and of a count response, each with its canonical link."""

from typing import Any, ClassVar, Protocol

import numpy as np
from scipy.special import entr, expit, logit, xlogy

from metareg.support.arrays import Floats, Mask
from metareg.support.checks import check_choice
from metareg.support.errors import InvalidDataError, format_option

MAX_LOG_MEAN = 700.0  # A larger exponent overflows.


class Family(Protocol):
    """A response's distribution. A mean is that of one trial.

    Attributes
    ----------
    name, title
        The value of `family`, and the regression's name in a summary.
    ratio_name
        What the exponential of a slope is.
    has_trials
        Whether the response counts successes among a number of trials.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    ratio_name: ClassVar[str]
    has_trials: ClassVar[bool]

    def compute_link(self, means: Floats) -> Floats:
        """Convert means to linear predictors."""

    def compute_mean(self, linear_predictor: Floats) -> Floats:
        """Convert linear predictors to means."""

    def compute_variance(self, means: Floats) -> Floats:
        """Compute the variance of one trial, which is also the derivative of the mean."""

    def compute_deviance(self, y: Floats, means: Floats, trials: Any = 1.0) -> Floats:
        """Compute each row's deviance."""

    def compute_saturated(self, y: Floats, trials: Floats) -> Floats:
        """Compute the minimum over η of b(η) − yη, where b is the cumulant function."""

    def check_response(
        self, y: Floats, trials: Floats | None, labels: Any = None, target: Any = "y"
    ) -> None:
        """Raise InvalidDataError, with the row's label, for a response outside the range."""


class BinomialFamily(Family):
    """Successes among trials, with the logit link."""

    name, title, ratio_name, has_trials = "binomial", "logistic regression", "odds ratio", True

    def compute_link(self, means: Floats) -> Floats:
        """Compute the log odds."""
        return logit(means)

    def compute_mean(self, linear_predictor: Floats) -> Floats:
        """Compute the probabilities."""
        return expit(linear_predictor)

    def compute_variance(self, means: Floats) -> Floats:
        """Compute p(1 − p)."""
        return means * (1 - means)

    def compute_deviance(self, y: Floats, means: Floats, trials: Any = 1.0) -> Floats:
        """Add the Poisson deviances of the successes and of the failures."""
        failures = POISSON.compute_deviance(trials - y, trials * (1 - means))
        return POISSON.compute_deviance(y, trials * means) + failures

    def compute_saturated(self, y: Floats, trials: Floats) -> Floats:
        """Compute the trials times the entropy of the observed proportion."""
        return trials * (entr(y / trials) + entr(1 - y / trials))

    def check_response(
        self, y: Floats, trials: Floats | None, labels: Any = None, target: Any = "y"
    ) -> None:
        """Require 0 or 1, or else a whole number from 0 to `trials`."""
        if trials is None:
            expected = f"0 or 1. For counts of successes, give {format_option('trials')}"
            _refuse_rows((y != 0) & (y != 1), y, labels, target, expected)
            return
        expected = "a number of trials, which is a whole number from 1"
        _refuse_rows(_is_not_count(trials) | (trials < 1), trials, labels, "trials", expected)
        expected = "a count of successes, which is a whole number from 0 to the row's trials"
        _refuse_rows(_is_not_count(y) | (y.round() > trials.round()), y, labels, target, expected)


class PoissonFamily(Family):
    """Counts, with the log link."""

    name, title, ratio_name, has_trials = "poisson", "Poisson regression", "rate ratio", False

    def compute_link(self, means: Floats) -> Floats:
        """Compute the logarithms."""
        return np.log(means)

    def compute_mean(self, linear_predictor: Floats) -> Floats:
        """Compute the expected counts."""
        return np.exp(np.minimum(linear_predictor, MAX_LOG_MEAN))

    def compute_variance(self, means: Floats) -> Floats:
        """Return the means."""
        return means

    def compute_deviance(self, y: Floats, means: Floats, trials: Any = 1.0) -> Floats:
        """Compute 2 (y log(y / μ) − y + μ)."""
        return 2 * (xlogy(y, y) - xlogy(y, np.maximum(means, 1e-300)) - y + means)

    def compute_saturated(self, y: Floats, trials: Floats) -> Floats:
        """Compute y − y log y."""
        return y + entr(y)

    def check_response(
        self, y: Floats, trials: Floats | None, labels: Any = None, target: Any = "y"
    ) -> None:
        """Require a whole number from 0."""
        if trials is not None:
            raise ValueError(
                f"{format_option('trials')} needs {format_option('family', 'binomial')}. Give a "
                f"count's log exposure as {format_option('offset')}."
            )
        expected = "a count, which is a whole number from 0"
        _refuse_rows(_is_not_count(y), y, labels, target, expected)


BINOMIAL, POISSON = BinomialFamily(), PoissonFamily()
FAMILIES: dict[str, Family] = {family.name: family for family in (BINOMIAL, POISSON)}


def get_family(name: str) -> Family:
    """Get a family by its name."""
    check_choice("family", name, FAMILIES)
    return FAMILIES[name]


def _is_not_count(values: Floats) -> Mask:
    """Mark negative and fractional values. A proportion times its trials has rounding error."""
    return (values < 0) | (np.abs(values - values.round()) > 1e-7 * np.maximum(values, 1))


def _refuse_rows(invalid: Mask, values: Floats, labels: Any, column: Any, expected: str) -> None:
    if count := np.count_nonzero(invalid):
        index = int(invalid.argmax())
        others = f" ({count - 1:,} more like it)" if count > 1 else ""
        raise InvalidDataError(
            f"Row {index if labels is None else labels[index]}, column {column!r}: "
            f"{values[index]:g}{others} is not {expected}."
        )
