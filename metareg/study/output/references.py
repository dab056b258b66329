"""Labels for the reference that gaps are measured against, for tables, sentences and plots."""

from decimal import ROUND_FLOOR, Context

from metareg.study.analysis.references import BEST_KNOWN, PROVED, STUDY_BEST
from metareg.study.analysis.results import StudyResults
from metareg.study.indicators import REFERENCE_POINT
from metareg.support.pages import format_conjunction, format_count

REFERENCE_LABELS = {
    PROVED: "the proved optimum",
    BEST_KNOWN: "the best-known value",
    STUDY_BEST: "the study's own best",
}
FRONT_REFERENCE_LABELS = {
    PROVED: "the proved front's hypervolume",
    BEST_KNOWN: "the best-known front's hypervolume",
    STUDY_BEST: "the joint front's hypervolume",
}
INDICATOR_LABELS = {"hypervolume": "hypervolume", "igd_plus": "IGD+"}
NORMALISATION_NOTE = (
    "Each objective is scaled so that the joint front of all runs and known points spans 0 to 1, "
    f"and the hypervolume is measured up to {REFERENCE_POINT}. A higher hypervolume and a lower "
    "IGD+ are better."
)


def _get_labels(study: StudyResults) -> dict[str, str]:
    return FRONT_REFERENCE_LABELS if study.fronts else REFERENCE_LABELS


def get_reference_label(study: StudyResults, problem: str) -> str:
    """Return the label of the value that a problem's gaps are measured against."""
    return _get_labels(study)[study.reference[problem]]


def list_reference_labels(study: StudyResults) -> list[str]:
    """Return the distinct labels of the study's references."""
    return [label for kind, label in _get_labels(study).items() if kind in study.reference.values()]


def format_lower_bound(bound: float, digits: int) -> str:
    """Format a bound to `digits` significant digits, rounded down so that it still holds."""
    return f"{float(Context(digits, ROUND_FLOOR).create_decimal(repr(bound))):.{digits}g}"


def describe_lower_bounds(study: StudyResults, max_count: int | None = None) -> list[str]:
    """State the unproved best values that have a bound, for up to `max_count` problems."""
    intervals = [
        f"{format_lower_bound(bound, 7)} to {study.best[name]:.7g} on {name}"
        for name, bound in study.lower_bounds.items()
        if study.reference[name] != PROVED
    ]
    if not intervals:
        return []
    shown = intervals[:max_count]
    omitted_count = len(intervals) - len(shown)
    omitted = f" The report has bounds for {format_count(omitted_count, 'more problem')}."
    return [
        "The optimum lies between a lower bound and the best-known value: "
        f"{format_conjunction(shown)}." + omitted * bool(omitted_count)
    ]


def describe_references(study: StudyResults) -> str:
    """Describe in a sentence what the study's gaps and successes are measured against."""
    # The study's own best comes last, so the caveat follows it.
    problem_labels, labels = (
        [get_reference_label(study, problem) for problem in study.problems],
        list_reference_labels(study),
    )
    if len(labels) > 1:
        labels = [
            f"{label} on {format_count(problem_labels.count(label), 'problem')}" for label in labels
        ]
    optimum = "the true front's" if study.fronts else "the optimum"
    caveat = f" That may be far from {optimum}." * (STUDY_BEST in study.reference.values())
    return f"Gaps and success are measured against {format_conjunction(labels)}.{caveat}"
