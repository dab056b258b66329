"""The tuning parameters of the kernels that classify rows. Numba freezes them when it compiles.

`benchmarks/constants.py` measures the effect of a change to any of them.
"""

from typing import NamedTuple


class MixturePriors(NamedTuple):
    """The prior distribution of outliers. Distances are in scales of the inliers' noise."""

    #: The expected number of gross errors in the response, and of errors in a predictor.
    gross_count: float = 0.6
    cell_count: float = 0.3
    #: The median |t| of a gross error, and the |t| below which its density falls off.
    gross_median_t: float = 10.0
    gross_min_t: float = 4.0
    #: The |t| below which the density of a cluster's member falls off.
    cluster_min_t: float = 3.5
    #: The least distance of a cluster's centre, so that it cannot model a long tail.
    cluster_min_distance: float = 5.0
    #: A cluster's largest standard deviation, unless it lies beyond `cluster_remote_distance`.
    cluster_max_scale: float = 1.5
    cluster_remote_distance: float = 20.0
    #: The largest ratio between the noise's scales on its two sides.
    max_skew: float = 5.0


class CellPriors(NamedTuple):
    """The model of a predictor's value given the row's other cells."""

    #: The least residual scale, in robust standard deviations of the column.
    min_scale: float = 0.3
    #: The degrees of freedom of the predictors' t distribution, and of the response's.
    predictor_df: int = 6
    response_df: int = 4
    #: The fraction of correct values that lie far from all others.
    far_fraction: float = 0.003
    #: The distance, in robust scales, at which a sentinel is as likely as such a value.
    sentinel_distance: float = 20.0
    #: A value that at least this fraction of the rows share is correct.
    max_sentinel_fraction: float = 1 / 3
    #: A smaller standardised error gives no evidence.
    min_error: float = 2.5
    #: The largest skew that a log removes. More would hide a moved decimal point in a long tail.
    max_skew: float = 5.0
    #: The score beyond which that log is linear, so that a sentinel stays extreme.
    log_limit: float = 3.0
    #: The largest score of a row that the model is fitted to.
    max_fitted_score: float = 3.5


class WeightFunction(NamedTuple):
    """The final fit's flat-topped bisquare, of a standardised residual."""

    #: The weight falls from 1 to 0 between these two values.
    full_weight_limit: float = 1.5
    zero_weight_limit: float = 5.5
    #: A residual is multiplied by √(1 + this × the leverage above its mean).
    leverage_factor: float = 3.0
    #: The largest factor by which a large modelled scale is reduced.
    max_scale_discount: float = 1.3
    #: The mixture's own |t| is a lower bound on the standardised residual, up to this value.
    max_t: float = 2.9
    #: The least weight while reweighting, which keeps every coefficient determined.
    min_weight: float = 1e-6


PRIORS, CELLS, WEIGHTS = MixturePriors(), CellPriors(), WeightFunction()
