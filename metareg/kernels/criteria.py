"""Alma's (2013) information criteria for a regression with a dummy for each excluded row."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from metareg.kernels.compiler import compiled_methods
from metareg.support.checks import check_choice, check_number

NAMES = ("aic", "bic", "icomp")
AIC, BIC, ICOMP = range(3)


@compiled_methods
class Criterion(NamedTuple):
    """AIC', BIC' or ICOMP' for a table of n rows."""

    kind: int
    n: int
    log_n: float
    kappa: float
    floor: float  # The RSS assigned to exact fits, so that the fewest exclusions are optimal

    def evaluate(
        self, rss: float, q: int, excluded_count: int, log_det: float, trace: float
    ) -> float:
        """Compute the criterion. Only ICOMP' reads log det G and `trace` = tr G⁻¹ (I + X'X)."""
        n, k, rss = self.n, q + excluded_count, max(rss, self.floor)
        if k >= n:
            return math.inf
        if self.kind == BIC:
            return math.log(rss / (n - q)) + (q + self.kappa * excluded_count) * self.log_n / n
        variance = rss / (n - k)
        log_variance = math.log(variance)
        total = (
            n * (math.log(2 * math.pi) + log_variance + 1)
            + self.kappa * excluded_count * self.log_n
        )
        if self.kind == AIC:
            return total + 2 * k
        if not abs(log_det) < math.inf:
            return math.inf
        complexity = k * math.log((trace + excluded_count - q + 2 * variance / n) / k)
        return total + complexity + log_det - 2 * log_variance - math.log(2) + self.log_n

    def get_log_rss_slope(self) -> int:
        """Return the coefficient of log RSS in the criterion's likelihood term."""
        return 1 if self.kind == BIC else self.n


def compute_rss_limit(
    criterion: Criterion,
    objective: float,
    q: int,
    excluded_count: int,
    log_det: float,
    eigenvalues: Sequence[float],
) -> float:
    """Return an RSS from which on a mask's criterion is at least `objective`, or 0 if any is.

    Only ICOMP' reads `log_det` and the ascending `eigenvalues` of G⁻¹ (I + X'X), both at G = X'X.
    """
    is_icomp = criterion.kind == ICOMP
    slope = criterion.get_log_rss_slope() - 2 * is_icomp
    if slope <= 0 or (is_icomp and not math.isfinite(log_det)):
        return math.inf
    # The rest of ICOMP' rises with the RSS too, so the odd steps stay above the root.
    rss, terms = criterion.floor, (0.0, 0.0)
    for step in range(5 if is_icomp else 1):
        if is_icomp:
            terms = _minimise_complexity(criterion, rss, excluded_count, log_det, eigenvalues)
        exponent = (objective - criterion.evaluate(rss, q, excluded_count, *terms)) / slope
        if not step and exponent <= 0:
            return 0.0
        rss = max(math.exp(min(math.log(rss) + exponent, 600)), criterion.floor)  # No overflow
    return rss


def _minimise_complexity(
    criterion: Criterion,
    rss: float,
    excluded_count: int,
    log_det: float,
    eigenvalues: Sequence[float],
) -> tuple[float, float]:
    """Return the log det G and the trace at which ICOMP' is least, for any excluded rows.

    Excluding rows can only raise the eigenvalues. The minimum raises the smallest to one level.
    """
    q, n = len(eigenvalues), criterion.n
    k, level = q + excluded_count, 0.0
    if excluded_count:
        constant = excluded_count - q + 2 * rss / (n - k) / n
        level = max((sum(eigenvalues[j:]) + constant) / (k - j) for j in range(q + 1))
    log_det -= sum(math.log(level / each) for each in eigenvalues if each < level)
    return log_det, sum(max(each, level) for each in eigenvalues)


def create_criterion(name: str, n: int, kappa: float, exact_square: float) -> Criterion:
    """Build the criterion of this name. A squared residual below `exact_square` counts as 0."""
    check_choice("criterion", name, NAMES)
    floor = max(n * float(exact_square), 1e-300)
    return Criterion(NAMES.index(name), n, math.log(n), check_number("kappa", kappa), floor)
