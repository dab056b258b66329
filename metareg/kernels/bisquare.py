"""The two steps of an MM estimate: iteratively reweighted least squares with Tukey's bisquare."""

import math

from metareg.kernels.compiler import kernel
from metareg.kernels.least_squares import Solver
from metareg.kernels.linalg import copy
from metareg.support.arrays import Floats, Mask

#: The bisquare is flat beyond this many scales: for 50% breakdown, and for 95% efficiency.
S_CUTOFF, M_CUTOFF = 1.54764, 4.685061
MAX_STEPS = 1000  # Of the M-scale and of the M-step
MAX_S_STEPS = 200  # Among thousands of levels some converge slowly, with no effect on the scale.
START_TOLERANCE, FINAL_TOLERANCE = 1e-5, 1e-12  # Of the S-scale's relative change
WEIGHT_TOLERANCE = 1e-10  # The M-step ends when no weight changes by more.


@kernel
def compute_m_scale(residuals: Floats, total: float, tolerance: float, scale: float) -> float:
    """Solve Σ ρ(residual / s) = `total` for s, from a `scale` that is too large, or infinite.

    It is 0 if too few residuals exceed `tolerance`, the size of rounding error.
    """
    nonzero_count = 0
    for i in range(len(residuals)):
        nonzero_count += abs(residuals[i]) > tolerance
    if nonzero_count <= total:
        return 0.0
    if scale == math.inf:
        scale = 0.0
        for i in range(len(residuals)):
            scale = max(scale, abs(residuals[i]))
    # The sum is concave in 1 / s², so Newton's method in that variable never overshoots.
    for _ in range(MAX_STEPS):
        gap, slope, inverse = total - len(residuals), 1e-300, 1 / (S_CUTOFF * scale)
        for i in range(len(residuals)):
            square = (residuals[i] * inverse) ** 2
            square = square if square < 1 else 1.0
            gap += (1 - square) ** 3
            slope += 3 * square * (1 - square) ** 2
        scale /= math.sqrt(min(max(1 + gap / slope, 0.25), 1e12))
        if abs(gap) <= 1e-7 * slope:  # The error left is about the square of this.
            break
    return scale


@kernel
def compute_bisquare_weights(residuals: Floats, cutoff: float, weights: Floats) -> None:
    """Write bisquare weights that fall to 0 at residuals of size `cutoff`."""
    inverse = 1 / cutoff
    for i in range(len(weights)):
        root = 1 - (residuals[i] * inverse) ** 2
        weights[i] = root * root if root > 0 else 0.0


@kernel
def compute_s_estimate(
    work: Solver, columns: Floats, starts: Mask, beta: Floats, best: Floats
) -> float:
    """Lower the scale from the fit of each start. Return the lowest, with its residuals in `work`.

    `beta` and `best` are scratch arrays, for coefficients and for weights.
    """
    total, tolerance = (len(best) - len(beta)) / 2, math.sqrt(work.exact_rss)
    lowest, empty_mask = math.inf, starts[0, :0]  # An empty mask leaves the weights as they are.
    for k in range(len(starts) + 1):
        last, scale = k == len(starts), math.inf
        if last:
            copy(best, work.weights)
        mask = empty_mask if last else starts[k, :]
        for _ in range(MAX_S_STEPS):
            work.solve(columns, mask, beta)
            previous_scale, scale = scale, compute_m_scale(work.residuals, total, tolerance, scale)
            if scale == 0:
                return 0.0
            compute_bisquare_weights(work.residuals, S_CUTOFF * scale, work.weights)
            mask = empty_mask
            if scale > previous_scale * (1 - (FINAL_TOLERANCE if last else START_TOLERANCE)):
                break
        if last or scale < lowest:
            lowest = scale
            copy(work.weights, best)
    return lowest


@kernel
def run_m_step(
    work: Solver, columns: Floats, scale: float, verified: Mask, beta: Floats, previous: Floats
) -> None:
    """Reweight from the residuals in `work`, at a fixed scale, until its weights converge."""
    weights = work.weights
    for _ in range(MAX_STEPS):
        copy(weights, previous)
        compute_bisquare_weights(work.residuals, M_CUTOFF * scale, weights)
        for i in range(len(verified)):
            if verified[i]:
                weights[i] = 1.0
        changed_count = 0
        for i in range(len(weights)):
            changed_count += abs(weights[i] - previous[i]) > WEIGHT_TOLERANCE
        if not changed_count:
            break
        work.solve(columns, verified[:0], beta)
