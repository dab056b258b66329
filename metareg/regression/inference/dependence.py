"""The kinds of standard errors, by what they assume of the dependence between rows."""

from typing import NamedTuple

import numpy as np

from metareg.regression.design_factors import find_coded_factors, is_nested
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.support.arrays import Ints, Mask
from metareg.support.checks import check_choice, check_integer
from metareg.support.designs import Design, build_indicators
from metareg.support.errors import InvalidDataError, format_option
from metareg.tables import Data

COVARIANCES = ("robust", "classical", "cluster", "hac", "ar")


class Dependence(NamedTuple):
    """The value of `cov`. Errors may be correlated within `clusters`, or up to `lags` apart.

    With ``"ar"`` they follow an autoregression.
    """

    cov: str
    clusters: Ints | None = None
    lags: int | None = None

    @property
    def is_serial(self) -> bool:
        """Whether the errors of consecutive rows may be correlated."""
        return self.cov in ("hac", "ar")

    def pool_scores(self, scores: Design, kept: Mask, df_resid: float) -> Design:
        """Sum the rows' scores, one in each column, to sums that count as independent."""
        if self.clusters is not None:
            count = self.count_clusters(kept)
            correction = count / (count - 1) * (np.count_nonzero(kept) - 1) / df_resid
            indicators = build_indicators(self.clusters, int(self.clusters.max()) + 1)
            return scores @ indicators * correction**0.5
        if self.lags is None:
            return scores
        n, width = len(kept), self.lags + 1  # Bartlett's weights are the overlaps of moving sums.
        shifted = (scores @ build_indicators(np.arange(n) + lag, n + width) for lag in range(width))
        return sum(shifted) / width**0.5

    def count_clusters(self, kept: Mask) -> int:
        """Count the clusters that have a `kept` row."""
        assert self.clusters is not None
        if (count := len(np.unique(self.clusters[kept]))) < 2:
            raise InvalidDataError(
                "Clustered standard errors need at least two clusters, and the fitted rows have 1."
            )
        return count

    def count_nested_effects(self, data: Data, fit: WeightedFit) -> int:
        """Count the fixed effects that the correction omits, by the convention of R's fixest.

        They are all levels but one of each factor whose every level lies within one cluster.
        """
        if self.clusters is None:
            return 0
        kept = fit.weights > 0
        levels = [factor.codes[kept] for factor in fit.absorbed.factors]
        levels += [factor.codes[kept] for factor in find_coded_factors(data, fit.columns)]
        return sum(
            len(np.unique(codes)) - 1 for codes in levels if is_nested(codes, self.clusters[kept])
        )


def build_dependence(
    cov: str | None, lags: int | None, clusters: Ints | None, default: str, row_count: int
) -> Dependence:
    """Validate `cov` and `lags`, and fill in their defaults."""
    if cov in (None, "robust") and clusters is not None:
        cov = "cluster"
    cov = default if cov is None else cov
    check_choice("cov", cov, COVARIANCES)
    if (clusters is not None) != (cov == "cluster"):
        cluster = format_option("cluster")
        raise ValueError(
            f"{cluster} and {format_option('cov', 'cluster')} go together, but cov is {cov!r} and "
            f"cluster is {'not ' * (clusters is None)}given. Give {cluster} alone."
        )
    if cov != "hac" and lags is not None:
        raise ValueError(
            f"{format_option('lags', lags)} needs {format_option('cov', 'hac')}, not {cov!r}."
        )
    if cov == "hac":  # The default is the rule of Newey and West (1994).
        lags = int(4 * (row_count / 100) ** (2 / 9)) if lags is None else lags
        lags = check_integer("lags", lags, 0, row_count - 1)
    return Dependence(cov, clusters, lags)
