"""How the inliers violate the linear, Gaussian and homoscedastic model.

Only what the noise model selected is examined, which excludes chance patterns. It is reported if it
is also large enough to matter, since in a long table everything is significant.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import fdtrc, ndtri

from metareg.regression.classification.noise import NoiseModel
from metareg.regression.classification.terms import FITTED, Term, TermBasis
from metareg.regression.columns import classify_columns
from metareg.support.arrays import Floats, add_intercept
from metareg.support.errors import format_option
from metareg.support.pages import format_conjunction

# Thresholds of materiality. A term must take this fraction of the residual variance.
# The others are ratios: of two scales, of the noise's two sides, and of its tails to a normal's.
MIN_EXPLAINED, MIN_SCALE_RATIO, MIN_SKEW, MIN_TAILS = 0.05, 1.75, 1.5, 1.2
MAX_P_VALUE = 0.01  # The largest p-value of a term that is named
#: The log of a ratio must also exceed this over √n, which is about three standard errors. The
#: ratio of the tails is twice as precise as the others.
RATIO_ERROR = 6.0
MAX_TERMS = 3
MIN_DF = 4  # Fewer spare rows can lie near a line by chance.
#: A predictor is named in place of the fitted value if it explains this much of what that does.
FITTED_DISCOUNT = 0.7

Nonlinearity = tuple[
    int, int | None
]  # A variable, and the dummy of an interaction or None for a curve


class InlierSample(NamedTuple):
    """Some inliers, with the predictors of the noise model and their names."""

    X: Floats
    y: Floats
    fitted: Floats
    weights: Floats  # In the fit
    precisions: Floats  # The weights that the user gave
    centre: Floats  # This and the next are the noise model's.
    scale: Floats
    names: list[str]
    target: str

    def name_variable(self, variable: int) -> str:
        """Name a predictor, or the fitted value."""
        return "its fitted value" if variable == FITTED else self.names[variable]


class Violation(NamedTuple):
    """A finding and what to try, each as a sentence without its full stop."""

    finding: str
    advice: str


def detect_nonlinearity(rows: InlierSample, noise: NoiseModel) -> Iterator[Violation]:
    """Name the curves, and the levels with a slope of their own."""
    found = list(_select_material_terms(rows, noise)) if noise.mean_terms or noise.logged else []
    if curved := [j for j, level in found if level is None]:
        first, advice = curved[0], "Try interactions, or another scale for the response"
        if first != FITTED:
            log = " or the log" if rows.X[:, first].min() > 0 else ""
            advice = f"Try adding the square{log} of {rows.name_variable(first)}"
        variables = format_conjunction([rows.name_variable(j) for j in curved])
        yield Violation(f"{rows.target} follows a curve in {variables}", advice)
    for j, level in found:
        if level is not None:
            yield Violation(
                f"The rows of {rows.name_variable(level)} follow another line, with their own "
                f"slope in {rows.name_variable(j)}",
                "Try adding that interaction, or fit the groups apart",
            )


def _select_material_terms(rows: InlierSample, noise: NoiseModel) -> Iterator[Nonlinearity]:
    """Add to the linear fit the curve or interaction that explains most, while one matters."""
    root = np.sqrt(rows.weights)[:, None]
    standard = (rows.X - rows.X.mean(axis=0)) / (rows.X.std(axis=0) + 1e-300)
    candidates = _build_candidate_terms(standard, rows.fitted, noise)
    present = orth(root * add_intercept(standard), 1e-9)
    residuals = root[:, 0] * (rows.y - rows.fitted)
    for _ in range(MAX_TERMS):
        residuals = residuals - present @ (present.T @ residuals)
        found = []
        for term, columns in candidates.items():
            weighted = root * columns
            axes, lengths, _ = np.linalg.svd(weighted - present @ (present.T @ weighted), False)
            new = axes[:, lengths > 1e-5 * np.linalg.norm(weighted)]
            added, df = new.shape[1], len(residuals) - present.shape[1] - new.shape[1]
            if added and df > 0:
                unexplained = max(
                    1 - np.sum((residuals @ new) ** 2) / (residuals @ residuals), 1e-12
                )
                explained = 1 - unexplained * (df + added) / df  # Adjusted for the number of terms
                if (
                    explained >= MIN_EXPLAINED
                    and fdtrc(added, df, (1 / unexplained - 1) * df / added) < MAX_P_VALUE
                ):
                    found.append(
                        (explained * (FITTED_DISCOUNT if term[0] == FITTED else 1), term, new)
                    )
        if not found:
            return
        _, term, new = max(found, key=lambda each: each[0])
        present = np.hstack([present, new])
        yield term


def _build_candidate_terms(
    X: Floats, fitted: Floats, noise: NoiseModel
) -> dict[Nonlinearity, Floats]:
    """Build the terms of each curve, and of each interaction with a level in the noise model."""
    columns = classify_columns(X)
    terms = TermBasis(X, 0.0, columns, np.linalg.lstsq(X, fitted - fitted.mean(), rcond=1e-9)[0])
    levels = sorted({term.level for term in noise.mean_terms if term.level is not None})
    found: dict[Nonlinearity, Floats] = {}
    for j in terms.variables:
        curve = terms.compute_values(X, 0.0, [Term(j, degree) for degree in (1, 2, 3)])
        # With one predictor, the fitted value is that predictor.
        found[0 if X.shape[1] == 1 else j, None] = curve.T
        if j != FITTED:
            found |= {(j, level): X[:, [j]] * X[:, [level]] for level in levels}
    return found


def detect_heteroscedasticity(rows: InlierSample, noise: NoiseModel) -> Iterator[Violation]:
    """Compare the errors between a dummy's two groups, or between a variable's quarters."""
    sizes = np.abs(rows.y - rows.centre) * np.sqrt(rows.precisions)
    found = []
    for term in [*noise.scale_terms, *[Term(FITTED, 1)] * noise.logged]:
        j = term.variable if term.level is None else term.level
        x, name = rows.fitted if j == FITTED else rows.X[:, j], rows.name_variable(j)
        if term.level is None:
            groups = np.array_split(np.argsort(x, kind="stable"), 4)
        else:
            groups = [np.flatnonzero(x < x.max()), np.flatnonzero(x == x.max())]
        if min(map(len, groups)) <= MIN_DF:
            continue
        scales = np.array([sizes[group].mean() for group in groups]) + 1e-3 * sizes.mean()
        ratio, grows = (
            max(scales[-1] / scales[0], scales[0] / scales[-1]),
            scales[-1] > scales[0],
        )
        if term.level is not None:
            how = f"is {ratio:.1f} times {'larger' if grows else 'smaller'} in the rows of {name}"
        elif ratio >= MIN_SCALE_RATIO or term.degree == 1:
            how = f"{'grows' if grows else 'shrinks'} with {name}, by a factor of {ratio:.1f}"
        else:
            ratio = scales.max() / scales.min()
            how = f"changes with {name}, by a factor of {ratio:.1f}"
        if _is_significant(ratio, MIN_SCALE_RATIO, 8 / (1 / len(groups[0]) + 1 / len(groups[-1]))):
            found.append((ratio, how))
    if found:
        beyond = ", beyond what the weights allow for" if np.ptp(rows.precisions) else ""
        yield Violation(
            f"The spread of {rows.target} {max(found)[1]}{beyond}",
            "Use the robust standard errors and predict's intervals, which allow for that",
        )


def detect_non_normality(rows: InlierSample, noise: NoiseModel) -> Iterator[Violation]:
    """Compare the standardised errors' sides with each other, and their tails with a normal's."""
    errors = (rows.y - rows.centre) / rows.scale * np.sqrt(rows.precisions)
    low, lower, middle, upper, high = np.quantile(errors, [0.025, 0.25, 0.5, 0.75, 0.975])
    short, long = sorted([middle - low, high - middle])
    if not (short and upper > lower):
        return
    tails = (high - low) / (upper - lower) * ndtri(0.75) / ndtri(0.975)
    if (noise.skewed or noise.logged) and _is_significant(long / short, MIN_SKEW, len(errors)):
        side = "above" if high - middle > middle - low else "below"
        yield Violation(
            f"The noise is skewed: {rows.target} strays {long / short:.1f} times as far {side} "
            "its centre as on the other side",
            "Read the fit as a typical value, not a mean, or try quantile regression",
        )
    elif noise.heavy_tailed and _is_significant(tails, MIN_TAILS, 4 * len(errors)):
        yield Violation(
            "The noise has heavy tails, so a large residual alone makes no outlier",
            f"If the noise should be normal, try {format_option('noise', 'normal')}",
        )


def _is_significant(ratio: float, material: float, n: float) -> bool:
    """Tell whether a ratio measured on n rows is both material and beyond chance."""
    return bool(ratio >= max(material, np.exp(RATIO_ERROR / n**0.5)))


def compute_residual_scale(X: Floats, y: Floats) -> float:
    """Compute the residual deviation of least squares, or infinity if the rows are too few."""
    if len(y) < 2 * X.shape[1]:
        return np.inf
    design = add_intercept((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300))
    beta, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-9)
    df = len(y) - rank
    return float(np.linalg.norm(y - design @ beta) / df**0.5) if df >= MIN_DF else np.inf
