"""The row loops of the sandwich covariance: HC3's scores and Satterthwaite's degrees of freedom."""

import math

from metareg.kernels.compiler import kernel
from metareg.support.arrays import Floats, Ints

#: A row whose hat value is this near 1 alone determines a coefficient. It has no residual, so it
#: gets the common variance.
MIN_UNEXPLAINED = 1e-8
#: Satterthwaite's df is derived for HC2. Beside HC3's correction, leverage would count twice.
EXTRA_DF = 6


@kernel
def correct_scores(
    weights: Floats, residuals: Floats, hat_values: Floats, variance: float, hc3: bool, out: Floats
) -> None:
    """Write each row's weighted residual into `out`: its deletion residual if `hc3` is set."""
    for i in range(len(out)):
        unexplained = 1 - hat_values[i]
        if unexplained <= MIN_UNEXPLAINED:
            out[i] = math.sqrt(variance * weights[i])
        else:
            out[i] = weights[i] * residuals[i] / (unexplained if hc3 else 1.0)


@kernel
def add_variance_parts(
    effects: Floats, weights: Floats, hat_values: Floats, codes: Ints, sums: Floats
) -> None:
    """Add up the rows' parts of each coefficient's variance, given their `effects` on it.

    The columns of `sums` get the parts, their squares, and the parts that rest on the common
    variance. Unless `codes` is empty, each row's one effect is on the coefficient of its code.
    """
    for i in range(len(weights)):
        unexplained, first = 1 - hat_values[i], codes[i] if len(codes) else 0
        factor = weights[i] / max(unexplained, 1e-3)
        for j in range(len(effects)):
            part = effects[j, i] * effects[j, i] * factor
            sums[first + j, 0] += part
            if unexplained > MIN_UNEXPLAINED:
                sums[first + j, 1] += part * part
            else:
                sums[first + j, 2] += part


@kernel
def convert_parts_to_df(sums: Floats, df_resid: float, df: Floats) -> None:
    """Write each coefficient's degrees of freedom, from the `sums` of `add_variance_parts`."""
    for j in range(len(df)):
        total, squares, common = sums[j, 0], sums[j, 1], sums[j, 2]
        concentration = (squares + common * common / df_resid) / (total * total + 1e-300)
        df[j] = min(1 / (concentration + 1e-300) + EXTRA_DF, df_resid)
