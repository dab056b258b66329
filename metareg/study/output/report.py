"""A study as a document: briefly for a terminal or notebook, and in full as a report."""

from dataclasses import replace

import pandas as pd

from metareg.study.analysis.measures import SUCCESS_GAP, TARGET_GAPS
from metareg.study.analysis.references import PROVED
from metareg.study.analysis.results import StudyResults
from metareg.study.output import tables
from metareg.study.output.conclusion import describe_problem_result, format_conclusion
from metareg.study.output.plots import boxes, curves, fronts, ranks
from metareg.study.output.plots.sparklines import build_sparklines, select_bar_characters
from metareg.study.output.plots.style import MAX_PANELS
from metareg.study.output.references import describe_references, format_lower_bound
from metareg.study.output.sections import (
    MAX_ROWS,
    build_versions_section,
    format_seeds,
    format_settings,
)
from metareg.study.records import FAILED
from metareg.support.pages import Document, Section, format_cell, format_count, format_list

MAX_OVERVIEW_ROWS = 60


def build_overview(
    study: StudyResults, with_plot: bool = False, control: str | None = None
) -> Document:
    """Build the short document for a terminal or notebook: the conclusion and the results."""
    sections = [
        Section(paragraphs=format_conclusion(study, control)),
        *_build_ranking_sections(study, control),
    ]
    if len(study.records) <= MAX_OVERVIEW_ROWS or len(study.problems) == 1:
        sections.append(
            tables.build_results_section(study, "Results", omitted_columns=["from", "to"])
        )
        if with_plot:
            lowest_bar = select_bar_characters()[0]
            gap = "hypervolume gap" if study.fronts else "gap"
            note = f"The median {gap} over evaluations, both on log scales. {lowest_bar} is no gap."
            table = tables.label_optimizers(study, build_sparklines(study))
            sections.append(Section("Convergence", [note], table, group="problem"))
    elif len(sections) == 1:
        sections.append(tables.build_pooled_section(study))
    return Document(_format_title(study), sections)


def build_report(study: StudyResults, control: str | None = None) -> Document:
    """Build the full document, with plots, tests, failures and settings."""
    best = "the joint front's hypervolume" if study.fronts else "the best value"
    success_note = f"A run succeeds within a gap of {SUCCESS_GAP:g} of {best}."
    interval_note = "From and to bound the median's 95% interval, which takes six runs."
    median_note = "Evaluations and seconds are medians, without compile time."
    ecdf_notes = [
        f"The fraction of (run, target) pairs reached, over {len(TARGET_GAPS)} target gaps from "
        f"{TARGET_GAPS[0]:g} to {TARGET_GAPS[-1]:g}. {describe_references(study)}",
        *["On a problem that it refused, an optimizer reaches no target."] * bool(study.refusals),
    ]
    results = tables.build_results_section(study, "Fixed budget")
    sections = [
        Section(paragraphs=format_conclusion(study, control)),
        *_build_ranking_sections(study, control, with_plot=True),
        replace(
            results,
            paragraphs=[f"{success_note} {interval_note} {median_note}", *results.paragraphs],
        ),
        *_build_front_sections(study),
        *_build_plot_sections(study),
        tables.build_ert_section(study),
        Section("Targets reached", ecdf_notes, figure=curves.plot_ecdf(study, *study.clocks)),
        tables.build_truth_section(study),
        *_build_test_sections(study, control),
        *_build_failure_sections(study),
        *_build_manifest_sections(study),
    ]
    return Document(_format_title(study), list(filter(None, sections)))


def _format_title(study: StudyResults) -> str:
    subject = (
        study.problems[0]
        if len(study.problems) == 1
        else format_count(len(study.problems), "problem")
    )
    optimizers = format_count(len(study.optimizers), "optimizer")
    return f"{optimizers} on {format_cell(subject)}, {_format_budget(study)} a run"


def _format_budget(study: StudyResults) -> str:
    evals, seconds = (study.manifest["budget"][name] for name in ("evals", "seconds"))
    parts = [evals and format_count(evals, "evaluation"), seconds is not None and f"{seconds:g} s"]
    return " or ".join(part for part in parts if part)


def _build_ranking_sections(
    study: StudyResults, control: str | None = None, with_plot: bool = False
) -> list[Section]:
    if len(study.problems) < 2 or len(study.optimizers) < 2:
        return []
    control = control if control in study.ranks() else None  # The conclusion reports its refusal.
    if (section := tables.build_ranking_section(study, control)) is None:
        return []
    return [replace(section, figure=ranks.plot_ranks(study, control)) if with_plot else section]


def _build_front_sections(study: StudyResults) -> list[Section]:
    if not study.fronts:
        return []
    shown = fronts.select_problems(study, MAX_PANELS)
    notes = [
        "Where a problem has more than two objectives, each panel shows a pair. Points that look "
        "dominated there are better in another objective."
    ] * any(len(study.fronts[name].objectives) > 2 for name in shown)
    if omitted := study.problems[len(shown) :]:
        notes.append(f"Study.plot(problems=...) draws {format_list(omitted, MAX_ROWS)}.")
    front_note = "The final front of each optimizer's median run, beside the joint front."
    attainment_note = (
        "Half of an optimizer's runs attain each point of its line. Its band reaches from what any "
        "run attains to what all do. Failed runs are left out, and a pair ignores other objectives."
    )
    return [
        Section("Fronts", [front_note, *notes], figure=fronts.plot_fronts(study, shown)),
        Section(
            "Attainment surfaces", [attainment_note], figure=fronts.plot_attainment(study, shown)
        ),
    ]


def _build_plot_sections(study: StudyResults) -> list[Section]:
    shown, note = study.problems[:MAX_PANELS], ["The median gap, and a band between the quartiles."]
    box_notes = [
        "Each box spans the quartiles of the final gaps, and its whiskers all finished runs."
    ]
    if omitted := study.problems[MAX_PANELS:]:
        box_notes.append(
            f"These plots show the first {len(shown)} problems. Study.plot(problems=...) draws the "
            f"others: {format_list(omitted, MAX_ROWS)}."
        )
    box_section = Section("Final gaps", box_notes, figure=boxes.plot_boxes(study, shown))
    if len(shown) == 1:
        return [
            box_section,
            Section(
                "Convergence", note, figure=curves.plot_convergence(study, shown, *study.clocks)
            ),
        ]
    return [box_section] + [
        Section(f"Convergence by {label}", note, figure=curves.plot_convergence(study, shown, by))
        for by, label in study.clocks.items()
    ]


def _build_test_sections(study: StudyResults, control: str | None) -> list[Section]:
    section = tables.build_tests_section(study, control)
    if section is None or section.table is None:
        return []
    notes, count = list(section.paragraphs), len(section.table)
    if control is None and 1 < len(study.problems) <= MAX_PANELS:
        notes += [describe_problem_result(study, problem) for problem in study.problems]
    if count > MAX_ROWS:
        notes.append(f"The first {MAX_ROWS:,} of {count:,} pairs; Study.tests gives them all.")
    return [replace(section, paragraphs=notes, table=section.table[:MAX_ROWS])]


def _build_failure_sections(study: StudyResults) -> list[Section]:
    failed = study.runs[study.runs.stop_reason == FAILED]
    seeds = failed.groupby(["problem", "optimizer", "error"], sort=False).seed.agg(format_seeds)
    table = tables.label_optimizers(study, seeds.rename("seeds").reset_index()[:MAX_ROWS])
    return (
        [Section("Failed and refused runs" if study.refusals else "Failed runs", table=table)]
        if len(table)
        else []
    )


def _build_normalisation_section(study: StudyResults) -> Section:
    rows = [
        (name, len(front.values), *row)
        for name, front in study.fronts.items()
        for row in zip(front.objectives, front.ideal, front.scale, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["problem", "joint points", "objective", "ideal", "scale"])
    note = "The indicators use (objective − ideal) / scale."
    return Section("Normalisation", [note], table, group="problem")


def _build_manifest_sections(study: StudyResults) -> list[Section]:
    problems, optimizers = study.manifest["problems"], study.manifest["optimizers"]
    seeds = study.runs.groupby("optimizer").seed.agg(format_seeds)
    problem_rows = [
        (
            name,
            entry["class"],
            "{} × {}".format(*entry["shape"]),
            format_settings(entry["settings"]),
            f"{best:.12g}",
            study.reference[name],
            entry["data"],
        )
        for name, best in study.best.items()
        for entry in [problems[name]]
    ]
    optimizer_rows = [
        (study.label(k), format_settings(optimizers[k]["settings"]), seeds[k])
        for k in study.optimizers
    ]
    best_label = "joint front's hypervolume" if study.fronts else "best value"
    columns = ["problem", "class", "size", "settings", best_label, "which is", "data's hash"]
    problem_table = pd.DataFrame(problem_rows, columns=columns)
    if bounds := {
        name: format_lower_bound(bound, 12)
        for name, bound in study.lower_bounds.items()
        if study.reference[name] != PROVED
    }:
        column = [bounds.get(name, "") for name in study.best]
        problem_table.insert(len(columns) - 1, "lower bound", column)
    return [
        Section("Problems", table=problem_table),
        *[_build_normalisation_section(study)] * bool(study.fronts),
        Section(
            "Optimizers",
            table=pd.DataFrame(optimizer_rows, columns=["optimizer", "settings", "seeds"]),
        ),
        build_versions_section(study.manifest),
    ]
