"""The tables of a study of optimizers, in LaTeX."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from metareg.study.analysis.fronts import WORST_INDICATORS
from metareg.study.analysis.measures import (
    SUCCESS_GAP,
    compute_gaps,
    compute_median,
    compute_quartiles,
)
from metareg.study.analysis.results import StudyResults
from metareg.study.analysis.statistics import ALPHA, BETTER, NO_DIFFERENCE, TOO_FEW_RUNS, WORSE
from metareg.study.output import tables
from metareg.study.output.latex_tables import (
    LatexCell,
    LatexTable,
    convert_frame,
    convert_section,
    format_number,
    render_table,
    typeset_number,
)
from metareg.study.output.references import (
    INDICATOR_LABELS,
    NORMALISATION_NOTE,
    describe_lower_bounds,
    describe_references,
)
from metareg.support.checks import check_choice
from metareg.support.pages import Section, format_cell, format_count

SIGNIFICANCE_MARKS = {BETTER: "+", WORSE: "−", NO_DIFFERENCE: "≈", TOO_FEW_RUNS: "?"}


def format_latex(
    study: StudyResults,
    table: str | pd.DataFrame,
    control: str | None,
    width: int,
    environment: str,
) -> str:
    """Format one of the study's tables, or any frame."""
    if control is not None:
        check_choice("control", control, study.optimizers)
    if isinstance(table, pd.DataFrame):
        return render_table(convert_frame(table), width, environment)
    sections: dict[str, Callable[[], Section | None]] = {
        "summary": lambda: tables.build_results_section(
            study, "", omitted_columns=["runs", "best", "from", "to"]
        ),
        "ert": lambda: tables.build_ert_section(study),
        "tests": lambda: tables.build_tests_section(study, control),
        "ranks": lambda: tables.build_ranking_section(study, control),
        "truth": lambda: tables.build_truth_section(study),
    }
    main_field, *other_fields = study.measure.worst_values
    measures = {"results": main_field} | {name: name for name in other_fields}
    check_choice("table", table, [*measures, *sections])
    if table in measures:
        results = _build_results_table(study, control, measures[table])
        return render_table(results, width, environment)
    if (section := sections[table]()) is None:
        requirement = (
            "true outliers" if table == "truth" else "two optimizers that have run one problem"
        )
        raise ValueError(f"The table {table!r} needs {requirement}, which this study lacks.")
    if table in ("summary", "ert", "ranks"):  # These measure gaps or success.
        section = replace(section, paragraphs=[*section.paragraphs, *describe_lower_bounds(study)])
    return render_table(convert_section(section), width, environment)


def _build_results_table(study: StudyResults, control: str | None, measure: str) -> LatexTable:
    """Build the results table: a row for each problem, a column for each optimizer."""
    names = sorted(study.optimizers, key=lambda name: name != control)
    label = INDICATOR_LABELS.get(measure, measure)
    extreme = "highest" if measure == "hypervolume" else "lowest"
    notes = [f"The median final {label} (interquartile range). The {extreme} median is in bold."]
    notes += [NORMALISATION_NOTE] * bool(study.fronts)
    rows = [_build_median_row(study, problem, names, measure) for problem in study.problems]
    totals = []
    if measure == "igd_plus":  # Tests, ranks and success are those of the hypervolume.
        control = None
    if control is not None:
        tests = study.tests(control)
        marks = {
            (t.problem, t.other): SIGNIFICANCE_MARKS.get(str(t.verdict), "")
            for t in tests.itertuples()
        }
        for problem, row in zip(study.problems, rows, strict=True):
            for k, name in enumerate(names[1:], start=2):
                row[k] = row[k]._replace(mark=marks.get((problem, name), ""))
        win_counts = (format_win_counts(tests.verdict[tests.other == name]) for name in names[1:])
        totals.append(
            [
                LatexCell("wins/ties/losses"),
                LatexCell(""),
                *(LatexCell(r, mark="") for r in win_counts),
            ]
        )
        notes.append(
            f"{control} is significantly better (+), significantly worse (−) or not clearly "
            f"different (≈), by Mann-Whitney permutation tests at {ALPHA:.0%} with Holm's "
            f"correction within each problem. Wins, ties and losses count these for {control}."
            + " Where the runs are too few to tell (?), it is a tie."
            * ("?" in marks.values())
        )
    is_ranked = measure != "igd_plus" and len(study.problems) > 1 and len(names) > 1
    if is_ranked and study.friedman().problems:
        totals += _build_total_rows(study, names, control, notes)
    if any(
        record.failed and not record.refused for runs in study.records.values() for record in runs
    ):
        notes.append(f"A failed run counts as {'0' if measure == 'hypervolume' else 'infinite'}.")
    header = [
        LatexCell("problem"),
        *(
            LatexCell(format_cell(study.label(k)), mark=_get_mark_padding(k, control))
            for k in names
        ),
    ]
    notes += [
        *[describe_references(study)] * (measure != "igd_plus"),
        *describe_lower_bounds(study),
        *tables.get_dagger_note(study),
    ]
    return LatexTable(
        header, [rows, totals] if totals else [rows], "l" + "r" * len(names), 1, notes
    )


def _get_mark_padding(name: str, control: str | None) -> str | None:
    """Return "" to pad a column that has significance marks, and None for any other."""
    return None if control in (None, name) else ""


def format_win_counts(verdicts: pd.Series) -> str:
    """Format the counts of a control's wins, ties and losses."""
    counts = (
        verdicts.isin(kinds).sum() for kinds in ([BETTER], [NO_DIFFERENCE, TOO_FEW_RUNS], [WORSE])
    )
    return "/".join(map(str, counts))


def _build_total_rows(
    study: StudyResults, names: list[str], control: str | None, notes: list[str]
) -> list[list[LatexCell]]:
    """Build the rows of success rates, mean ranks and sign tests, and append to `notes`."""

    def build_row(
        label: str, values: pd.Series, format_spec: str, best: float = math.nan
    ) -> list[LatexCell]:
        return [LatexCell(label)] + [
            LatexCell(
                typeset_number(format(values[k], format_spec)),
                values[k] == best,
                mark=_get_mark_padding(k, control),
            )
            if k in values
            else LatexCell("")
            for k in names
        ]

    test = study.friedman(control if control in study.ranks() else None)
    runs = study.runs[study.runs.problem.isin(study.ranks().index)]
    success = 100 * (runs.gap <= SUCCESS_GAP).groupby(runs.optimizer).mean()[test.ranks.index]
    rows = [
        build_row("success %", success, ".0f", success.max()),
        build_row("mean rank", test.ranks, ".2f", test.ranks.min()),
    ]
    notes.append(f"Success and ranks are over {format_count(test.problems, 'problem')}.")
    if control is not None and control in test.ranks and len(test.ranks) > 1:
        rows.append(build_row("p, sign test", test.pairwise[control].drop(control), ".2g"))
        notes.append(
            f"p compares ranks with those of {control} across problems. It has Holm's correction, "
            f"and is at least that of Friedman's test ({typeset_number(f'{test.p_value:.2g}')})."
        )
    return rows


def _build_median_row(
    study: StudyResults, problem: str, names: Sequence[str], measure: str
) -> list[LatexCell]:
    """Build a problem's row, with enough digits to distinguish the best median of `measure`."""
    # Multiplied by `sign`, lower values of every measure are better.
    sign, worst = -1 if measure == "hypervolume" else 1, WORST_INDICATORS.get(measure, math.inf)
    quartiles_by_name = {
        name: compute_quartiles(
            [sign * (worst if run.failed else getattr(run, measure)) for run in runs]
        )
        for name in names
        if (runs := study.records.get((problem, name))) and (problem, name) not in study.refusals
    }
    lowest = min((median for _, median, _ in quartiles_by_name.values()), default=math.inf)
    reference = study.gap_references[problem]
    best = {
        name
        for name, each in quartiles_by_name.items()
        if compute_gaps(each[1], reference._replace(best=lowest)) <= SUCCESS_GAP
    }
    others = [each[1] for name, each in quartiles_by_name.items() if name not in best]
    digits = next(
        (
            d
            for d in range(4, 8)
            if all(format_number(v, d) != format_number(lowest, d) for v in others)
        ),
        8,
    )
    row = [LatexCell(format_cell(problem))]
    for name in names:
        if name not in quartiles_by_name:
            row.append(LatexCell("refused" if (problem, name) in study.refusals else "not run"))
        elif np.isposinf(
            compute_median(
                [
                    run.objective if not run.failed else math.inf
                    for run in study.records[problem, name]
                ]
            )
        ):
            row.append(LatexCell("failed"))
        else:
            low, median, high = quartiles_by_name[name]
            # Show rounding error as 0.
            iqr = high - low if compute_gaps(high, reference._replace(best=low)) else 0
            row.append(
                LatexCell(
                    format_number(sign * median + 0.0, digits),
                    name in best,
                    f" ({format_number(iqr, 2)})",
                )
            )
    return row
