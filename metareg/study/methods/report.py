"""A study of methods as a document: briefly for a terminal or notebook, and in full."""

from collections.abc import Iterator

import pandas as pd

from metareg.study.analysis.statistics import BETTER, NO_DIFFERENCE, TOO_FEW_RUNS, WORSE
from metareg.study.methods import tables
from metareg.study.methods.results import MEASURE_LABELS, MethodResults
from metareg.study.output import sections
from metareg.support.pages import Document, Section, format_conjunction, format_count, format_list
lazy from metareg.study.methods.plots import draw_plot

MAX_CONCLUSIONS = 20
_VERDICT_PHRASES = {
    BETTER: "significantly lower than that of",
    WORSE: "significantly higher than that of",
    NO_DIFFERENCE: "not clearly different from that of",
    TOO_FEW_RUNS: "from too few replications to compare with that of",
}


def build_overview(study: MethodResults, control: str | None) -> Document:
    """Build the short document: the conclusion and the results."""
    return Document(
        _format_title(study),
        [
            Section(paragraphs=[*_describe_results(study, control), *_describe_failures(study)]),
            tables.build_accuracy_section(study),
            tables.build_detection_section(study),
        ],
    )


def build_report(study: MethodResults, control: str | None) -> Document:
    """Build the full document, with plots, tests, failures and settings."""
    overview, failures = build_overview(study, control), study.runs[study.runs.error != ""]
    box_note = "Each box spans the quartiles of the replications, and its whiskers all of them."
    parts = [
        *overview.sections,
        Section("Replications", [box_note], figure=draw_plot(study, "box", None, None)),
        *(
            Section(label.capitalize(), figure=draw_plot(study, "mean", None, name))
            for name, label in MEASURE_LABELS.items()
            if name != "prediction_error" and study.runs[name].notna().any()
        ),
        tables.build_tests_section(study, control),
        Section("Failed runs", table=_tabulate_failures(failures)) if len(failures) else None,
        *_build_manifest_sections(study),
        sections.build_versions_section(study.manifest),
    ]
    return Document(overview.name, list(filter(None, parts)))


def _format_title(study: MethodResults) -> str:
    count = len(study.datasets)
    subject = format_list(study.datasets) if count == 1 else format_count(count, "data set")
    replications = format_count(study.runs.replication.nunique(), "replication")
    return f"{format_count(len(study.methods), 'method')} on {subject}, {replications}"


def _describe_results(study: MethodResults, control: str | None) -> Iterator[str]:
    """State for each data set how `control`, or else the first in rank, compares with the rest."""
    tests, summary = study.tests(control), study.summary().set_index("method")
    for dataset in study.datasets[:MAX_CONCLUSIONS]:
        measure = study.main_measures[dataset]
        means = summary[summary.dataset == dataset][measure].dropna()
        subject = next(iter(means.index), None) if control is None else control
        if subject not in means:
            yield f"On {dataset}, {subject or 'every method'} has no successful replication."
            continue
        pairs = tests[tests.dataset == dataset]
        as_second = pairs[pairs.other == subject].replace({"verdict": {BETTER: WORSE}})
        pairs = pd.concat(
            [pairs[pairs.method == subject], as_second.assign(other=as_second.method)]
        )
        clauses = [
            f"{phrase} {format_conjunction(others)}"
            for verdict, phrase in _VERDICT_PHRASES.items()
            if (others := pairs.other[pairs.verdict == verdict].tolist())
        ]
        yield (
            f"On {dataset}, the {MEASURE_LABELS[measure]} of {subject} is {means[subject]:.3g}"
            + "".join(f"{'; and' if k else ','} {clause}" for k, clause in enumerate(clauses))
            + "."
        )
    if (omitted_count := len(study.datasets) - MAX_CONCLUSIONS) > 0:
        yield f"The tables also cover {format_count(omitted_count, 'more data set')}."


def _describe_failures(study: MethodResults) -> Iterator[str]:
    for method, runs in study.runs.groupby("method", sort=False):
        if len(failures := runs[runs.error != ""]):
            first = failures.iloc[0]
            yield (
                f"{method} failed in {len(failures):,} of {format_count(len(runs), 'run')}, first "
                f"on {first.dataset} in replication {first.replication}: {first.error[:300]}"
            )


def _tabulate_failures(failures: pd.DataFrame) -> pd.DataFrame:
    groups = failures.groupby(["dataset", "method", "error"], sort=False).replication
    return (
        groups.agg(sections.format_seeds).rename("replications").reset_index()[: sections.MAX_ROWS]
    )


def _build_manifest_sections(study: MethodResults) -> list[Section]:
    datasets = [
        (
            name,
            entry["class"],
            "{} × {}".format(*entry["shape"]),
            sections.format_settings(entry["features"] | entry["settings"]),
            entry["data"],
        )
        for name in study.datasets
        for entry in [study.manifest["problems"][name]]
    ]
    methods = [
        (name, entry["class"].partition(":")[0], sections.format_settings(entry["settings"]))
        for name in study.methods
        for entry in [study.manifest["optimizers"][name]]
    ]
    columns = ["dataset", "kind", "size", "settings", "hash of replication 0"]
    return [
        Section("Data sets", table=pd.DataFrame(datasets, columns=columns)),
        Section(
            "Methods", table=pd.DataFrame(methods, columns=["method", "estimator", "settings"])
        ),
    ]
