"""A fit in words and tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from metareg.regression.classification.raw import OUTLIER_CUTOFF
from metareg.regression.columns import classify_columns, find_factors
from metareg.regression.fitted import LARGE_T, FittedModel
from metareg.regression.inference.hypotheses import run_term_tests
from metareg.regression.methods import METHODS
from metareg.regression.row_table import build_row_table
from metareg.regression.steps.description import describe_steps, tabulate_steps
from metareg.support.arrays import Ints, Mask
from metareg.support.errors import IN_COMMAND, format_option
from metareg.support.pages import Document, Section, format_cell, format_count, format_list
lazy from metareg.regression.output.plots import plot_fit
lazy from metareg.regression.output.predictors import get_variables

HIGH_VIF, MAX_NAMED = 10, 8
FEW_CLUSTERS = 30
MAX_LEVELS = 50  # More coefficients of an absorbed factor would bury the rest.
MAX_TESTED = 200  # Testing more coefficients together would take longer than the fit.
MAX_DRAWN = 6  # A report draws each predictor if they are no more.


def summarise_fit(fit: FittedModel, report: bool = False) -> Document:
    """Build the summary. A report has longer tables than a summary, and the plots."""
    max_rows = 500 if report else 30
    sections = [
        Section(paragraphs=[*describe_steps(fit), *_list_findings(fit)]),
        *tabulate_steps(fit),
        _tabulate_coefficients(fit, max_rows),
        *_tabulate_term_tests(fit, max_rows),
        *_tabulate_flagged_rows(fit, max_rows),
        Section("Fit", _describe_fit(fit)),
        Section("Columns", [*_describe_columns(fit), *_describe_row_inputs(fit)]),
    ]
    if report:
        if fit.data.steps is not None:
            sections.append(Section("The series and its levels", figure=plot_fit(fit, "steps")))
        if 0 < get_variables(fit.data).shape[1] <= MAX_DRAWN:
            with suppress(ValueError):  # Not every formula lets one column vary alone.
                sections.append(Section("The data and the fit", figure=plot_fit(fit, "data")))
        sections.append(Section("Diagnostic plots", figure=plot_fit(fit, None)))
        if fit.estimate.path is not None:
            sections.append(Section("Choice of λ", figure=plot_fit(fit, "path")))
    words = fit.description
    title = f"{words.response} on {format_count(fit.data.predictor_count, 'predictor')}"
    if fit.exact:
        return Document(f"Exact fit of {title}", sections)
    model = words.model if fit.estimate.raw is None else f"robust {words.model}"
    return Document(f"{model[0].upper()}{model[1:]} of {title}", sections)


def _sort_by_severity(fit: FittedModel, rows: Mask) -> Ints:
    """Order the marked input rows: the largest |t| first, and then the largest residual."""
    t = fit.expand_rows(fit.classification.t)[rows] if fit.scale else np.zeros(rows.sum())
    residuals = fit.expand_rows(fit.residuals)[rows]
    return np.flatnonzero(rows)[np.lexsort([-np.abs(residuals), -np.abs(t)])]


def _list_findings(fit: FittedModel) -> list[str]:
    n = len(fit.data.y)
    outliers, suspects = (
        fit.data.format_row_labels(_sort_by_severity(fit, rows))
        for rows in (fit.outlier_mask, fit.suspect_mask)
    )
    if len(outliers):
        verb = "is an outlier" if len(outliers) == 1 else "are outliers"
        lead = (
            f"{len(outliers):,} of {n:,} rows {verb}, left out of the fit: {format_list(outliers)}."
        )
    elif fit.estimate.raw is None or fit.settings.get("h") == n:
        lead = f"All {n:,} rows are fitted. This method does not look for outliers."
    elif len(suspects):
        verb = "is" if len(suspects) == 1 else "are"
        lead = f"No row is clearly an outlier, but {len(suspects):,} of {n:,} {verb} suspect."
    else:
        lead = f"None of the {n:,} rows is an outlier."
    if fit.exact:
        lead = f"Exact fit: {n - len(outliers):,} rows lie on one plane, so the scale is 0. {lead}"
    findings = [lead]
    if (trimmed := fit.trimmed_mask).any():
        findings.append(
            f"This is the raw fit to {np.count_nonzero(fit.solution.weights):,} rows. Of the "
            f"excluded rows, {trimmed.sum():,} are only trimmed: |t| is at most {OUTLIER_CUTOFF}."
        )
    if len(suspects):
        findings.append(f"Suspect, but kept in the fit: {format_list(suspects)}.")
    findings += [f"Note: {note}" for note in fit.notes]
    findings += _describe_kept_and_dropped(fit)
    if len(deselected := [fit.data.names[j] for j in fit.estimate.unselected]):
        findings.append(f"Deselected, with a coefficient of 0: {format_list(deselected)}.")
    if fit.redundant:
        findings.append(
            f"Redundant (constant, or explained by other columns): {format_list(fit.redundant)}."
        )
    if fit.requested == "auto" and fit.estimate.method == "sparse-lts":
        findings.append(
            "The predictors are too many for LTS on these rows, so sparse LTS was used."
        )
    return findings


def _describe_kept_and_dropped(fit: FittedModel) -> list[str]:
    data, lines = fit.data, []
    if fit.verified_mask.any():
        rows = _sort_by_severity(fit, fit.verified_mask)
        t = fit.t_values[rows[0]]
        worst = (
            f" Row {format_cell(data.format_row_labels(rows)[0])} is off the fit, with t = {t:.3g}."
        )
        lines.append(
            f"Kept at full weight as you asked: {format_list(data.format_row_labels(rows))}."
            + (worst if abs(t) > LARGE_T else "")
        )
    dropped = np.zeros_like(data.used) if fit.inputs.dropped is None else fit.inputs.dropped
    asked = "as you asked" if fit.inputs.weights is None else "as you asked or for a weight of 0"
    for why, left in {asked: dropped, "for missing values": ~data.used & ~dropped}.items():
        if left.any():
            count = format_count(int(left.sum()), "more row")
            lines.append(f"Left out {why}, {count}: {format_list(data.format_row_labels(left))}.")
    return lines


def _describe_columns(fit: FittedModel) -> list[str]:
    data = fit.data
    if data.formula and not data.roles:  # List its terms, and not each dummy as a number.
        data = replace(data, roles=dict.fromkeys(data.terms, "terms"))
    return data.describe_columns()


def _describe_row_inputs(fit: FittedModel) -> list[str]:
    inputs, words = fit.inputs, fit.description
    meanings = {
        "weights": (inputs.weights, words.weights),
        "offset": (inputs.offset, words.offset),
        "trials": (inputs.trials, "Fitted values are probabilities of one trial."),
        "cluster": (inputs.clusters, "It affects only errors, intervals and tests."),
    }
    return [
        f"{kind.capitalize()}: {format_cell(str(inputs.names.get(kind, 'given')))}. {meaning}"
        for kind, (given, meaning) in meanings.items()
        if given is not None
    ]


def _describe_errors(fit: FittedModel) -> str:
    words = fit.description
    if fit.dependence.cov == "cluster":
        count = fit.dependence.count_clusters(fit.solution.weights > 0)
        return (
            f"Standard errors are clustered: they hold under {words.robust_to}, and correlation "
            f"within each of {count:,} clusters."
        ) + (" With so few clusters they may be too small." if count < FEW_CLUSTERS else "")
    if fit.dependence.cov == "hac":
        return (
            f"Standard errors are HAC (Newey-West): they hold under {words.robust_to}, and "
            f"correlation up to {format_count(fit.dependence.lags or 0, 'lag')}."
        )
    if fit.dependence.cov == "ar":
        return f"Standard errors hold under {words.robust_to} and autoregressive noise."
    if fit.dependence.cov == "robust":
        return f"Standard errors are robust: they hold under {words.robust_to}."
    return f"Standard errors are classical: they assume {words.classical_assumption}."


def _find_multicolumn_terms(fit: FittedModel) -> dict[Any, Sequence[int]]:
    """Find the columns of each term that has several, as a factor or a spline does."""
    return {term: found for term, found in fit.data.columns_by_term.items() if len(found) > 1}


def _tabulate_term_tests(fit: FittedModel, max_rows: int) -> list[Section]:
    if not (terms := _find_multicolumn_terms(fit)) or fit.covariance is None or fit.exact:
        return []
    tests = run_term_tests(terms, fit.slope_start, fit.coefficients, fit.covariance, MAX_TESTED)
    table = {
        "term": list(map(format_cell, tests.index)),
        "df": tests.df.to_numpy(),
        "F": tests.statistic.round(2).to_numpy(),
        "p": _round_to_two_digits(tests.p_value),
        "VIF": np.round(list(map(fit.compute_gvif, terms.values())), 1),
    }
    note = "Each is tested as a whole, given all other terms. Its VIF is generalised: GVIF^(1/df)."
    if (tests.df > MAX_TESTED).any():
        note += f" A term with over {MAX_TESTED} coefficients is not tested here: see anova()."
    if fit.dependence.cov == "cluster" and tests.statistic.isna().any():
        note += " The clusters may be too few to test a term, which is then blank."
    return [Section("Terms with several coefficients", [note], pd.DataFrame(table)[: 2 * max_rows])]


def _tabulate_coefficients(fit: FittedModel, max_rows: int) -> Section:
    table = pd.DataFrame(
        {"term": list(map(format_cell, fit.terms)), "coefficient": fit.coefficients}
    )
    notes = [f"Formula: {fit.data.formula}"] if fit.data.formula else []
    if references := [
        f"{format_cell(k)} = {format_cell(level)}" for k, level in fit.data.references.items()
    ]:
        notes.append(f"Reference levels: {format_list(references)}.")
    if fit.covariance is not None:
        table["std error"] = fit.standard_errors
        table[["95% from", "to"]] = fit.compute_confidence_bounds(0.95).T
        table["p"] = _round_to_two_digits(fit.p_values)
        notes.append(_describe_errors(fit))
        if fit.estimate.selection is not None:
            notes.append(
                "They allow for selection: they are the full model's, widened for the omitted "
                "predictors and for the threshold that each selected one had to pass."
            )
    elif fit.is_raw or fit.estimate.is_problem:
        notes.append(f"{fit.kind} has no standard errors.")
    else:
        notes.append("A penalised fit of this kind has no standard errors.")
    if ratio := fit.description.ratio:
        table[ratio] = np.append([np.nan] * fit.slope_start, np.exp(fit.slopes.clip(max=700)))
    if np.isfinite(fit.collinearity.condition_number):
        inflation = fit.vif.round(1)
        inflation[[j for columns in _find_multicolumn_terms(fit).values() for j in columns]] = (
            np.nan
        )
        table["VIF"] = np.append([np.nan] * fit.data.fit_intercept, inflation)
    if fit.estimate.method != "ols" and fit.ols is not None:
        table[fit.description.baseline] = fit.ols.coefficients
    first, others = fit.slope_start, fit.unabsorbed_columns
    if (hidden := len(fit.data.names) - len(others)) > MAX_LEVELS:
        table = table.iloc[np.append(np.arange(first), first + others)]
        name = format_cell(fit.data.names[np.setdiff1d(np.arange(len(others) + 1), others)[0]])
        notes.append(
            f"Not shown: {name} and the {hidden - 1:,} other levels of its factor. They are in "
            f"{format_option('json') if IN_COMMAND.get() else 'fit.table'}."
        )
    else:
        others = np.arange(len(fit.data.names))
    is_sparse = fit.solution.root is None and not (fit.estimate.is_problem and fit.slopes.all())
    if is_sparse or len(table) > 2 * max_rows:
        effects = np.abs(fit.coefficients[first + others]) * fit.get_predictors(others).std(axis=0)
        sizes = np.append([np.inf] * first, effects)
        shown = min(2 * max_rows, np.count_nonzero(table.coefficient))
        table = table.iloc[np.argsort(-sizes, kind="stable")[:shown]]
        notes.append(
            f"{np.count_nonzero(fit.slopes):,} of {len(fit.data.names):,} predictors have a "
            "coefficient other than 0. The largest effects come first."
        )
    return Section("Coefficients", notes, table)


def _tabulate_flagged_rows(fit: FittedModel, max_rows: int) -> list[Section]:
    flagged = np.append(
        _sort_by_severity(fit, fit.outlier_mask), _sort_by_severity(fit, fit.suspect_mask)
    )
    count, flagged = len(flagged), flagged[:max_rows]
    if not count:
        return []
    rows = build_row_table(fit, flagged)
    names = list(map(format_cell, fit.data.format_row_labels(flagged)))
    table = pd.DataFrame({"row": names, "status": rows.status.to_numpy()})
    outliers = fit.outlier_mask[flagged]  # A suspect shows its response.
    table["column"] = [
        format_cell(name if is_outlier else fit.data.target)
        for name, is_outlier in zip(rows.column, outliers, strict=True)
    ]
    trials = fit.expand_rows(np.broadcast_to(fit.trials, len(fit.data.y)))[flagged]
    table["observed"] = np.where(outliers, rows.value, rows.observed * trials)
    table["expected"] = np.where(outliers, rows.expected.astype(float), rows.fitted * trials)
    table["t"] = rows.t.round(2).to_numpy()
    if not outliers.all():
        fractions = fit.expand_rows(fit.solution.weights / fit.precisions)[flagged]
        table["weight"] = np.where(outliers, np.nan, _round_to_two_digits(fractions))
    if any(hints := list(map(format_cell, rows.hint))):
        table["hint"] = hints
    notes = ["Each outlier shows the cell that is most probably wrong."] if outliers.any() else []
    if not outliers.all():
        notes.append("Each suspect shows its response, and the share of its weight that it keeps.")
    if count > 1:
        notes.append(
            f"The {max_rows} worst of {count:,} rows."
            if count > max_rows
            else "The worst come first."
        )
    return [Section("Outliers and suspects", [" ".join(notes)], table)]


def _describe_method(fit: FittedModel) -> str:
    name = fit.estimate.method
    title = f"The problem {name}" if fit.estimate.is_problem else METHODS[name].title
    if fit.is_raw:
        return f"{title.removesuffix(', reweighted')}, raw"
    is_reweighted = fit.estimate.is_problem and fit.classification.noise is not None
    return f"{title}, reweighted" if is_reweighted else title


def _describe_fit(fit: FittedModel) -> list[str]:
    settings = ", ".join(f"{name} = {format_cell(value)}" for name, value in fit.settings.items())
    words = fit.description
    lines = [
        _describe_method(fit) + (f" ({settings})." if settings else "."),
        f"{words.goodness} Condition number {fit.collinearity.condition_number:.4g}.",
    ]
    lines += _describe_breakdown(fit) if words.is_least_squares else []
    if fit.ols is not None and fit.outlier_mask.any():
        name = words.baseline + " with your weights" * (fit.inputs.weights is not None)
        shift = _describe_largest_shift(fit, fit.ols)
        lines.append(f"{name} on all rows has {fit.ols.description.error}.{shift}")
    rows = np.flatnonzero(fit.leverage.kind == "good leverage")
    if len(rows) and fit.estimate.raw is not None:
        order = np.argsort(-fit.leverage.distance.to_numpy()[rows], kind="stable")
        farthest = format_list(fit.data.format_row_labels(rows[order]), MAX_NAMED)
        lines.append(f"Good leverage (far out among the predictors, but on the fit): {farthest}.")
    # Collinearity with an absorbed factor is inherent in fixed effects, which a ridge would undo.
    needs_no_ridge = fit.solution.penalties or fit.exact or fit.solution.absorbed.factors
    if (
        fit.solution.root is not None
        and not needs_no_ridge
        and (inflated := _find_collinear_terms(fit))
    ):
        ridge = f"the default method with {format_option('ridge', 'auto')}"
        lines.append(
            f"Collinear (VIF above {HIGH_VIF}): {format_list(inflated)}. Excluding rows cannot "
            f"cure that; {ridge if words.is_least_squares else 'a smaller model'} gives steadier "
            "coefficients."
        )
    return lines


def _find_collinear_terms(fit: FittedModel) -> list[Any]:
    """Find the terms with a high VIF that does not come from their coding."""
    terms = fit.data.columns_by_term
    # An interaction's VIF, and its parts', change with the origin and the reference level.
    crossed = [term for term in terms if fit.data.formula and ":" in term]
    exempt = {*crossed, *(part for term in crossed for part in term.split(":"))}
    # Dummies that the user made count as the factor that they code.
    siblings: dict[int, Ints] = {}
    for _, dummies in find_factors(
        fit.get_predictors(columns := fit.unabsorbed_columns), columns=columns
    ):
        siblings |= dict.fromkeys(dummies[1:].tolist(), dummies[1:])
    return [
        term
        for term, own in terms.items()
        if fit.compute_gvif(own) > HIGH_VIF
        and term not in exempt
        and fit.compute_gvif(siblings.get(own[0], own)) > HIGH_VIF
    ]


def _describe_breakdown(fit: FittedModel) -> list[str]:
    """Say how many outliers the fit withstands, wherever they lie.

    LTS's optimum withstands nearly half of the rows. But beyond a third a short search can miss it,
    and the classifier can take the outliers for a second population.
    """
    n, h = len(fit.data.y), fit.settings.get("h")
    if h is None or h == n or fit.covariance is None or fit.estimate.is_problem:
        return []
    q = len(fit.coefficients) - len(fit.redundant)
    count = format_count(int(max(0, min(n - h, h - q, (n - q) // 3))), "outlier")
    has_factor = fit.solution.absorbed.factors or len(classify_columns(fit.data.X).dummies)
    levels = ", and fewer within one level of a factor" if has_factor else ""
    return [f"At this size, the fit withstands {count} among {n:,} rows{levels}."]


def _describe_largest_shift(fit: FittedModel, ols: FittedModel) -> str:
    with np.errstate(divide="ignore", invalid="ignore"):
        shifts = np.abs(ols.coefficients - fit.coefficients) / fit.standard_errors
    shifts = np.nan_to_num(shifts, posinf=0)
    if not shifts.any():
        return ""
    term = format_cell(fit.terms[shifts.argmax()])
    return f" It differs most in {term}, by {shifts.max():.3g} standard errors."


def _round_to_two_digits(values: Any) -> list[float]:
    return [float(f"{value:.2g}") for value in values]
