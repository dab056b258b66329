"""The steps of a fit as a table, and in the words of its summary."""

import numpy as np
import pandas as pd

from metareg.regression.fitted import FittedModel
from metareg.regression.steps.saturation import format_step_labels
from metareg.support.arrays import Ints
from metareg.support.pages import Section, format_cell, format_count, format_list
from metareg.tables.steps import Steps


def find_fitted_steps(fit: FittedModel) -> tuple[Steps, Ints]:
    """Return the steps that the method kept, and the indices of their coefficients."""
    steps = fit.data.steps or Steps()
    indices = len(fit.coefficients) - steps.column_count + np.arange(len(steps.rows))
    kept = fit.coefficients[indices] != 0
    rows, earliest, latest = (each[kept] for each in steps[:3])
    return steps._replace(rows=rows, earliest=earliest, latest=latest), indices[kept]


def build_step_table(fit: FittedModel) -> pd.DataFrame:
    """Build the table of `Fit.steps`."""
    steps, indices = find_fitted_steps(fit)
    labels = fit.data.labels[fit.data.used]
    table = pd.DataFrame({"size": fit.coefficients[indices]}, labels[steps.rows])
    table["std_error"] = fit.standard_errors[indices]
    table["lower"], table["upper"] = fit.compute_confidence_bounds(0.95)[:, indices]
    table["earliest"] = labels[steps.earliest].to_flat_index()
    table["latest"] = labels[steps.latest].to_flat_index()
    return table


def describe_steps(fit: FittedModel) -> list[str]:
    """State the steps that were found, if any were sought."""
    if fit.data.steps is None:
        return []
    steps, indices = find_fitted_steps(fit)
    if not len(indices):
        return ["No step in the level stands out from the noise."]
    labels, sizes = format_step_labels(fit.data, steps.rows), fit.coefficients[indices]
    listed = [f"{size:+.4g} at {label}" for label, size in zip(labels, sizes, strict=True)]
    return [f"{format_count(len(listed), 'step')} in the level: {format_list(listed)}."]


def tabulate_steps(fit: FittedModel) -> list[Section]:
    """Build the summary's section on the steps, if there are any."""
    steps, indices = find_fitted_steps(fit)
    if not len(indices):
        return []
    table = build_step_table(fit).set_axis(range(len(indices)))
    table = table.rename(columns={"std_error": "std error", "lower": "95% from", "upper": "to"})
    table.insert(0, "first row", format_step_labels(fit.data, steps.rows))
    table["earliest"] = format_step_labels(fit.data, steps.earliest)
    table["latest"] = format_step_labels(fit.data, steps.latest)
    lines = [
        "Earliest and latest bound a 95% interval for the first row of each new level. The search "
        "chose these rows, so a step has no p-value, and a size near the limit of detection tends "
        "to be overstated. New rows are predicted at the last level."
    ]
    if steps.trend_degree:
        lines.append(
            f"{format_cell(fit.data.target)} also has a trend, which would bias the sizes, so the "
            "fit has a term for it. It counts rows from the last one, and predictions do not "
            "extend it. To extend it, add time as a predictor."
        )
    if steps.period:
        lines.append(
            f"The search allowed for a cycle of {steps.period:,} rows. A factor for the season "
            "would narrow the intervals."
        )
    return [Section("Steps", lines, table.dropna(axis=1, how="all"))]
