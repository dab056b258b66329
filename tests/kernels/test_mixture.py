"""The compiled EM equals a NumPy and SciPy implementation with one function for each step.

The reference omits the kernel's guards against underflow and singular fits, which no case reaches.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from metareg.kernels import mixture
from metareg.kernels.parameters import PRIORS

ROW_COUNT = 80
FEATURES = "heavy_tail", "skew", "scale_terms", "cluster", "cell_density", "inactive_rows"
FEATURES += ("row_priors",)
# For each seed, a mean and a standard deviation: within the bounds, too wide, and remote and wide
CLUSTERS = (15, 1.3), (15, 4), (35, 7)


def fit_weighted(X, y, weights):
    """Return the weighted least-squares coefficients, and x'G⁻¹x for each row."""
    beta = np.linalg.lstsq(X * np.sqrt(weights)[:, None], y * np.sqrt(weights))[0]
    return beta, np.diag(X @ np.linalg.solve(X.T * weights @ X, X.T))


def fit_mean(case, state):
    """Fit the mean to all rows, and then refit it without each row."""
    state.beta, state.leverage = fit_weighted(case.X, case.y, state.precision)
    state.residual, state.hat = case.y - case.X @ state.beta, state.precision * state.leverage
    refits = [
        fit_weighted(case.X, case.y, state.precision * mask) for mask in 1 - np.eye(ROW_COUNT)
    ]
    betas, leverages = map(np.array, zip(*refits, strict=True))
    state.deleted_residual = case.y - np.sum(case.X * betas, axis=1)
    state.deleted_leverage = leverages.diagonal()


def compute_row_scales(state):
    return np.where(state.residual > 0, state.right, state.left) * state.relative_scale


def fit_log_scale(case, state):
    """Take a damped Fisher scoring step under a N(0, 1/2) prior, with the constant held at 0."""
    Z, row_df = case.scale_terms, state.inlier * (1 - state.hat)
    squares = state.inlier * state.tail_weight * (state.residual / compute_row_scales(state)) ** 2
    information = 2 * (Z * row_df) @ Z.T + 2 * np.eye(len(Z))
    step = np.linalg.solve(information, Z @ (squares - row_df) - 2 * state.theta)[1:]
    state.theta = state.theta + np.append(0, step) / max(1, 2 * np.linalg.norm(step))
    state.relative_scale, state.scale_leverage = np.exp(state.theta @ Z), np.sum(Z[1:] ** 2, axis=0)


def fit_noise_scales(case, state):
    """Estimate the two-piece scales. One pseudo-row on each side shrinks their ratio towards 1."""
    squares = state.inlier * state.tail_weight * (state.residual / state.relative_scale) ** 2
    left, right = squares[state.residual <= 0].sum(), squares[state.residual > 0].sum()
    state.df = np.sum(state.inlier - state.hat)
    pseudo_row = squares.sum() / state.df
    ratio = np.cbrt((right + pseudo_row) / (left + pseudo_row)) if case.inputs.skewed else 1
    ratio = np.clip(ratio, 1 / PRIORS.max_skew, PRIORS.max_skew)
    state.left = np.sqrt((left + right / ratio**2) / state.df)
    state.right = ratio * state.left


def fit_cluster(state):
    """Estimate the mean and standard deviation of the cluster's residuals, within their bounds."""
    weights = state.cluster / (state.cluster.sum() or 1)
    centre = weights @ state.residual
    deviation = np.sqrt(weights @ (state.residual - centre) ** 2)
    scale = state.right if centre > 0 else state.left
    excess_distance = abs(centre) - PRIORS.cluster_remote_distance * scale
    max_deviation = max(PRIORS.cluster_max_scale * scale, excess_distance / 4)
    state.cluster_scale = np.clip(deviation, scale, max_deviation)
    distance = max(abs(centre), PRIORS.cluster_min_distance * scale)
    state.cluster_centre = np.copysign(distance, centre)


def name_rows(rows):
    return mixture.RowState(*rows.values)._asdict()


def studentise_rows(case, state):
    """Divide each deleted residual by its predictive scale given the other rows."""
    scale, mean_scale = compute_row_scales(state), (state.left + state.right) / 2
    square = state.inlier * state.tail_weight * state.residual * state.deleted_residual / scale**2
    scale_effect = np.maximum(0.5, 1 + state.scale_leverage * (square - state.inlier) / state.df)
    variance_ratio = (state.df - square) / (state.df - state.inlier) / scale_effect
    state.mean_variance = mean_scale**2 * state.deleted_leverage
    state.predictive_scale = np.sqrt(variance_ratio * (scale**2 + state.mean_variance))
    state.t = state.deleted_residual / state.predictive_scale
    state.t_df = 1 / (case.inputs.inverse_df + max(1, len(state.theta)) / (state.df - 1))


def compute_proportions(case, state):
    """Estimate the proportions of (inlier, gross, cluster, cell) from each row's other rows."""
    counts = np.array([each.sum() - each for each in (state.gross, state.cluster, state.cell)])
    prior_counts = [[PRIORS.gross_count], [0], [PRIORS.cell_count]]
    gross, cluster, cell = (counts + prior_counts) / (case.inputs.active.sum() + 4)
    gross = np.minimum(0.9, case.inputs.gross_prior * gross)
    cluster = np.minimum(0.9, case.inputs.cluster_prior * cluster)
    inlier = np.maximum(0.05, 1 - gross - cluster - cell) * case.inputs.inlier_prior
    return np.array([inlier, gross, cluster, cell])


def compute_densities(case, state):
    """Evaluate each response's density under (inlier, gross, cluster, cell)."""
    absolute_t, sides = np.abs(state.t), np.where(state.residual > 0, state.right, state.left)
    inlier = stats.t.pdf(state.deleted_residual, state.t_df, scale=state.predictive_scale)
    inlier *= 2 * sides / (state.left + state.right)
    gross = stats.cauchy.pdf(np.log(absolute_t), np.log(PRIORS.gross_median_t))
    gross /= 2 * np.abs(state.deleted_residual) * 0.73
    gross *= (absolute_t > 2) * stats.fisk.cdf(absolute_t, 4, scale=PRIORS.gross_min_t)
    cluster_scale = np.sqrt(
        state.cluster_scale**2 + state.mean_variance * (not case.inputs.located)
    )
    cluster = stats.norm.pdf(state.deleted_residual, state.cluster_centre, cluster_scale)
    cluster *= (absolute_t > 2) * stats.fisk.cdf(absolute_t, 4, scale=PRIORS.cluster_min_t)
    return np.array([inlier, gross, cluster, case.inputs.cell_density])


def update_posteriors(case, state):
    """Apply Bayes' rule. The inlier probability of a high-leverage row falls gradually."""
    joint = compute_proportions(case, state) * compute_densities(case, state)
    state.log_likelihood = np.log(joint.sum(axis=0)[case.inputs.active]).sum()
    relative_density = stats.t.pdf(state.t, state.t_df) / stats.t.pdf(0, state.t_df)
    state.inlier_peak = joint[0] / relative_density * case.inputs.active
    state.outlier_density = joint[1:].sum(axis=0) * case.inputs.active
    inlier, state.gross, cluster, state.cell = joint / joint.sum(axis=0) * case.inputs.active
    inlier = np.maximum(inlier, state.inlier * np.minimum(state.hat, 0.5) * (1 - state.cell))
    state.inlier = inlier * (inlier > mixture.MIN_PROBABILITY)
    state.cluster = cluster * (cluster > mixture.MIN_PROBABILITY)


def update_weights(case, state):
    scale, inverse_df = compute_row_scales(state), case.inputs.inverse_df
    state.tail_weight = (1 + inverse_df) / (1 + inverse_df * (state.residual / scale) ** 2)
    state.precision = (
        state.inlier * state.tail_weight * ((state.left + state.right) / 2 / scale) ** 2
    )


def run_reference_em(case, max_iterations):
    state = SimpleNamespace(**name_rows(case.rows), **case.scales._asdict(), converged=False)
    state.theta, state.log_likelihood = np.zeros(len(case.scale_terms)), -np.inf
    for _ in range(max_iterations):
        previous = state.log_likelihood
        fit_mean(case, state)
        if len(state.theta):
            fit_log_scale(case, state)
        fit_noise_scales(case, state)
        fit_cluster(state)
        studentise_rows(case, state)
        update_posteriors(case, state)
        update_weights(case, state)
        if abs(state.log_likelihood - previous) < mixture.TOLERANCE * np.sqrt(ROW_COUNT):
            state.converged = True
            break
    return state


def run_compiled_em(case, max_iterations):
    """Return the estimates by name, and the totals."""
    rows = mixture.PackedRows(case.rows.values.copy())
    totals = mixture.MixtureTotals(rows.gross.sum(), rows.cluster.sum(), rows.cell.sum())
    beta, theta = np.zeros(case.X.shape[1]), np.zeros(len(case.scale_terms))
    terms = np.array([*case.X.T, case.y]), beta, case.scale_terms, theta
    workspace = mixture.allocate_workspace(len(beta), len(theta), ROW_COUNT)
    converged, scales, totals = mixture.run_em(
        case.inputs, rows.values, case.scales, totals, *terms, max_iterations, -np.inf, *workspace
    )
    estimates = dict(name_rows(rows), **scales._asdict(), beta=beta, theta=theta)
    return estimates | {"converged": converged}, totals


def make_case(features, seed):
    """Simulate a regression with `features`, and a start that includes one of 3 gross errors."""
    rng, index = np.random.default_rng(seed), np.arange(ROW_COUNT)
    X = np.column_stack([np.ones(ROW_COUNT), rng.normal(size=(ROW_COUNT, 2))])
    heavy_tail, skewed = "heavy_tail" in features, "skew" in features
    noise = rng.standard_t(4, ROW_COUNT) if heavy_tail else rng.normal(size=ROW_COUNT)
    noise *= np.where(skewed & (noise > 0), 2.5, 1)
    scale_terms = np.empty((0, ROW_COUNT))
    if "scale_terms" in features:
        scale_terms, noise = X.T.copy(), noise * np.exp(0.5 * X[:, 1])
    cluster = ("cluster" in features) & (index >= 70)
    y = X @ [1, 2, -1] + np.where(cluster, rng.normal(*CLUSTERS[seed], ROW_COUNT), noise)
    y[:3] += [9, -25, 60]
    X[0, 2] += 5 * np.sign(X[0, 2])
    active = ("inactive_rows" not in features) | (index % 7 != 6)
    cell_density = ("cell_density" in features) * (index % 5 == 1) * rng.lognormal(0, 3, ROW_COUNT)
    cluster_prior = 2.0 * (index >= 40) * cluster.any()
    has_priors = "row_priors" in features
    priors = *rng.uniform(0.2, 1, (2, ROW_COUNT)) ** int(has_priors), cluster_prior
    shape = has_priors, heavy_tail / 4, skewed
    inputs = mixture.MixtureInputs(active, cell_density, *priors, *shape, 1e-9)
    rows = mixture.allocate_rows(ROW_COUNT)
    rows.gross[1:3], rows.cluster[:] = 1, cluster & active
    rows.inlier[:] = rows.precision[:] = active - rows.gross - rows.cluster
    scales = mixture.NoiseScales(1.0, 1.0)
    return SimpleNamespace(
        X=X, y=y, scale_terms=scale_terms, inputs=inputs, rows=rows, scales=scales
    )


@pytest.mark.parametrize("max_iterations", [1, 3, 15])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("features", [("gaussian",), *zip(FEATURES), FEATURES], ids="+".join)
def test_em_matches_reference(features, seed, max_iterations):
    case = make_case(features, seed)
    expected = run_reference_em(case, max_iterations)
    expected.outlier = expected.gross + expected.cluster + expected.cell
    estimates, totals = run_compiled_em(case, max_iterations)
    for name, actual in estimates.items():
        assert actual == pytest.approx(getattr(expected, name), rel=1e-8, abs=1e-10), name
    outliers = np.array([expected.gross, expected.cluster, expected.cell])
    outlier_fraction = np.mean(outliers.sum(axis=0)[case.inputs.active] > 0.5)
    assert totals == pytest.approx(
        (*outliers.sum(axis=1), outlier_fraction, expected.t_df, expected.log_likelihood), rel=1e-8
    )


def test_gaussian_t_is_externally_studentised_residual():
    case = make_case((), seed=0)
    inliers = case.rows.inlier == 1
    influence = sm.OLS(case.y[inliers], case.X[inliers]).fit().get_influence()
    estimates, _ = run_compiled_em(case, max_iterations=1)
    assert estimates["t"][inliers] == pytest.approx(influence.resid_studentized_external, rel=1e-8)
