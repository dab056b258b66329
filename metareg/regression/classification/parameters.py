"""The tuning parameters of the classifier. `benchmarks/constants.py` measures their effects.

Those that compiled code reads are in `metareg.kernels.parameters`.
"""

from typing import NamedTuple


class ModelCosts(NamedTuple):
    """What each feature of a mixture subtracts from its log-likelihood, in nats."""

    #: A term of the mean, for which the leave-one-out likelihood already charges about 1; a term of
    #: the scale; and skew or a heavier tail.
    mean_term: float = 1.0
    scale_term: float = 2.0
    shape: float = 1.5
    #: Added to each of those, times log n. It is half of BIC's: few real tables are Gaussian.
    per_log_rows: float = 0.25
    #: Added to a term of one predictor, times the log of the number of candidate terms.
    per_log_candidates: float = 0.5
    #: Charged once to a model that is not Gaussian and homoscedastic, times n over its residual df.
    flexibility: float = 2.0
    #: A cluster of outliers among any rows, and among high-leverage rows only.
    cluster: float = 4.0
    leverage_cluster: float = 5.0
    log_transform: float = 2.0
    #: Times n and the squared fraction of scattered outliers. Without it, the low-variance half of
    #: a table with two regimes would be taken for all of the inliers.
    contamination: float = 1.5
    #: Times n and the squared excess of all outliers over that fraction, beyond which they are more
    #: probably a second population.
    excess_contamination: float = 30.0
    max_usual_contamination: float = 0.3
    #: A flexible model gets no credit for its gains on this many of its most favourable rows.
    uncredited_row_count: int = 2


class RowPriors(NamedTuple):
    """How the prior probability of being an outlier differs between rows."""

    #: The factor in a high-leverage row's probability of a gross error.
    leverage_factor: float = 2.0
    #: The least such factor, where a direction of the predictors locates the outliers.
    min_gross_factor: float = 0.1
    #: Gaps are measured among the |t| above this value. The inliers' tail has at least this Pareto
    #: index, which must exceed a gross error's 1. A gap costs what its evidence exceeds these nats.
    gap_min_t: float = 2.5
    gap_tail_index: float = 1.25
    gap_chance: float = 4.0


class SearchLimits(NamedTuple):
    """Which mixtures are fitted."""

    #: A model is selected on a sample of at least this many rows, and this many per coefficient.
    sample_size: int = 1000
    sample_size_per_coefficient: int = 20
    #: A start excludes the rows beyond this many robust scales, or this cellwise Bayes factor.
    start_cutoff: float = 3.0
    min_cell_bayes_factor: float = 10.0
    #: High-leverage rows whose leverages sum to less cannot have tilted the trimmed fit.
    min_total_leverage: float = 0.4
    #: Of EM, and of forward selection.
    max_iterations: int = 15
    max_terms: int = 8
    #: The residual df that each term needs.
    df_per_term: int = 3
    #: The reciprocals of the degrees of freedom that are tried.
    inverse_dfs: tuple[float, ...] = (1 / 6, 1 / 2.5)
    #: The z statistics from which skew, and a heavier tail, are tried.
    min_skew_z: float = 1.5
    min_tail_z: float = 2.5
    #: The ratio of the response's two sides from which a log is tried, and the most it removes.
    min_log_skew: float = 1.7
    max_log_skew: float = 100.0
    #: In nats for each row: no extension is expected to make up for a larger deficit.
    max_gap: float = 0.3
    #: The least fraction of the rows that a trimmed fit to a cluster of outliers would have kept.
    min_cluster_fraction: float = 0.1
    #: The least fraction of outliers that the predictors are used to locate.
    min_located_fraction: float = 0.04
    #: In nats. A term is tried from the first margin of its score test over its cost. From the
    #: second, the best terms of the mean and of the scale are tried together.
    min_term_margin: float = -0.5
    min_joint_margin: float = 2.0


class DecisionThresholds(NamedTuple):
    """From outlier probabilities and weights to labels. A full weight is 1."""

    #: A row with less weight is an outlier, and gets none.
    outlier_weight: float = 0.01
    #: A row with less weight, or with a higher outlier probability, is a suspect.
    suspect_weight: float = 0.7
    suspect_probability: float = 0.1
    #: The largest fraction of the objective's curvature, in any direction, that one row may cancel.
    max_curvature_loss: float = 0.1
    #: In nats. A linear Gaussian mixture is tenable if its score is within the first of the best
    #: such mixture's, and within the second of the best model's.
    max_linear_gap: float = 3.0
    max_flexible_gap: float = 8.0


COSTS, ROW_PRIORS = ModelCosts(), RowPriors()
LIMITS, THRESHOLDS = SearchLimits(), DecisionThresholds()
