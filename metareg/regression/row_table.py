"""The tables of a fit that have a line for each input row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from metareg.regression.diagnostics.influence import compute_influence
from metareg.regression.fitted import FittedModel
from metareg.support.arrays import Ints

STATUSES = ["kept", "suspect", "outlier", "missing", "dropped"]
PLAUSIBLE_HINT = "may be a heavy tail, heteroscedasticity or nonlinearity"


def build_row_table(fit: FittedModel, rows: Ints | slice = slice(None)) -> pd.DataFrame:
    """Build the table of `Fit.rows`, for the input rows at these positions."""

    def select_rows(values: Any, fill: Any = np.nan) -> Any:
        return fit.expand_rows(np.broadcast_to(values, len(fit.data.y)), fill)[rows]

    t, df = fit.t_values[rows], select_rows(1.0 * fit.classification.df)
    codes = fit.suspect_mask[rows] + 2 * fit.outlier_mask[rows] + 3 * ~fit.data.used[rows]
    if fit.inputs.dropped is not None:
        codes[fit.inputs.dropped[rows]] = 4
    statuses = STATUSES
    if fit.is_raw:
        statuses, codes[fit.trimmed_mask[rows]] = [*STATUSES, "trimmed"], len(STATUSES)
    observed, residuals = select_rows(fit.observed), select_rows(fit.residuals)
    table = {
        "status": pd.Categorical.from_codes(codes, statuses),
        "observed": observed,
        "fitted": select_rows(fit.fitted_values),
        "residual": residuals,
        "t": t,
        "p_value": 2 * stdtr(df, -np.abs(t)),
        "weight": select_rows(fit.row_weights, 0.0),
    }
    frame = pd.DataFrame(table, pd.RangeIndex(len(fit.data.used))[rows], copy=False)
    frame = frame.join(fit.cell_errors)
    if (plausible := fit.classification.plausible) is not None:
        frame.loc[select_rows(plausible, False) & (frame.hint == ""), "hint"] = PLAUSIBLE_HINT
    return frame.set_axis(fit.data.labels[rows])


def build_influence_table(fit: FittedModel) -> pd.DataFrame:
    """Build the table of `Fit.influence`."""
    if fit.solution.root is None or fit.is_raw:
        raise ValueError(f"{fit.kind} has no measures of influence.")
    arguments = fit.solution, fit.design, fit.precisions, fit.df_resid, fit.exact
    *measures, dfbetas = compute_influence(*arguments)
    indices, absorbed = np.split(fit.indices, [dfbetas.shape[1]])
    shown = np.setdiff1d(np.arange(len(fit.coefficients)), absorbed)
    by_term = np.zeros((len(dfbetas), len(shown)))
    by_term[:, shown.searchsorted(indices)] = dfbetas
    table = np.full((len(fit.data.used), 3 + len(shown)), np.nan)
    table[fit.data.used] = np.column_stack([*measures, by_term])
    names = ["hat", "cooks_d", "dffits", *(f"dfb_{term}" for term in fit.terms[shown])]
    return pd.DataFrame(table, fit.data.labels, names)
