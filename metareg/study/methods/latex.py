"""The tables of a study of methods, in LaTeX."""

from typing import Any

import pandas as pd

from metareg.study.analysis.statistics import ALPHA
from metareg.study.methods import tables
from metareg.study.methods.results import SUMMARY_LABELS, MethodResults
from metareg.study.output.latex import SIGNIFICANCE_MARKS, format_win_counts
from metareg.study.output.latex_tables import (
    LatexCell,
    LatexTable,
    convert_frame,
    convert_section,
    typeset_number,
)
from metareg.support.checks import check_choice
from metareg.support.pages import format_cell

_LABELS = SUMMARY_LABELS | tables.DETECTION | {"seconds": "time of a fit in ms"}


def build_latex_table(
    study: MethodResults, table: str | pd.DataFrame, control: str | None, value: str | None
) -> LatexTable:
    """Build one of the study's tables, or convert any frame."""
    if isinstance(table, pd.DataFrame):
        return convert_frame(table)
    sections = {
        "accuracy": lambda: tables.build_accuracy_section(study),
        "detection": lambda: tables.build_detection_section(study),
        "tests": lambda: tables.build_tests_section(study, control, value),
    }
    check_choice("table", table, ["results", *sections])
    if table == "results":
        return _build_results_table(study, control, value)
    if (section := sections[table]()) is None:
        raise ValueError("The table 'tests' needs two methods that have run on one data set.")
    return convert_section(section)


def _build_results_table(
    study: MethodResults, control: str | None, value: str | None
) -> LatexTable:
    """Build the table of one measure: a row for each data set, a column for each method."""
    if value is not None:
        check_choice("measure", value, _LABELS)
    names = sorted(study.methods, key=lambda name: name != control)
    measures = study.main_measures if value is None else dict.fromkeys(study.datasets, value)
    common = min(measures.values())  # Of the two main measures, `coefficient_error`
    padding = {name: None if control in (None, name) else "" for name in names}
    tests = None if control is None else study.tests(control, value)
    marks = {} if tests is None else tests.set_index(["dataset", "other"]).verdict.to_dict()
    summary, rows = study.summary(), []
    for dataset, cells in summary.groupby("dataset", sort=False):
        cells, measure = cells.set_index("method"), measures[str(dataset)]
        means = cells[measure][cells.failed == cells.failed.min()]
        lowest = means.index[means <= means.min() + 1e-9 * abs(means.min())]
        row = [LatexCell(format_cell(dataset) + (" (held out)" if measure != common else ""))]
        for name in names:
            cell = _build_cell(cells.loc[name], measure) if name in cells.index else None
            mark = SIGNIFICANCE_MARKS.get(marks.get((dataset, name), ""), padding[name])
            is_bold = name in lowest and measure != "coverage"
            row.append((cell or LatexCell("not run"))._replace(bold=is_bold, mark=mark))
        rows.append(row)
    header = [LatexCell("data set")]
    header += [LatexCell(format_cell(name), mark=padding[name]) for name in names]
    groups = [rows]
    statistic = {"seconds": "median", "squared_bias": "estimated"}.get(common, "mean")
    notes = [f"The {statistic} {_LABELS[common]} (Monte Carlo error)."]
    if len(set(measures.values())) > 1:
        notes.append(
            f"Rows marked held out have the {_LABELS['trimmed_prediction_error']} instead."
        )
    notes += ["The lowest is in bold."] * (value != "coverage")
    notes += tables.list_resampling_notes(study)
    notes += [tables.FAILURE_NOTE] * bool(summary.failed.any())
    if tests is not None:
        counts = (format_win_counts(tests.verdict[tests.other == name]) for name in names[1:])
        totals = [LatexCell("wins/ties/losses"), LatexCell("")]
        groups.append([totals + [LatexCell(text, mark="") for text in counts]])
        notes.append(
            f"{control} is significantly better (+), significantly worse (−) or not clearly "
            f"different (≈), by paired tests at {ALPHA:.0%} with Holm's correction within each "
            "data set."
            + " Where the replications are too few to tell (?), it is a tie."
            * any(cell.mark == "?" for row in rows for cell in row)
        )
    return LatexTable(header, groups, "l" + "r" * len(names), 1, notes)


def _build_cell(summary_row: Any, measure: str) -> LatexCell:
    if summary_row.failed == summary_row.replications:
        return LatexCell("failed")
    texts = tables.format_estimate(measure, summary_row[measure], summary_row[f"{measure}_se"])
    mean, error = map(typeset_number, texts)
    return LatexCell(mean, suffix=f" ({error})" * bool(error))
