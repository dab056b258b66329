"""The tables of a study of methods for display, with readable headings and their notes."""

import math

import pandas as pd

from metareg.study.methods.results import MEASURE_LABELS, MethodResults
from metareg.study.output.tables import round_significant
from metareg.support.pages import Section

#: The groups of measures that share a table, and each measure's heading.
ACCURACY = {
    "coefficient_error": "coefficient error",
    "squared_bias": "squared bias",
    "prediction_error": "held-out error",
    "trimmed_prediction_error": "trimmed",
}
DETECTION = {
    "masking": "masking %",
    "swamping": "swamping %",
    "coverage": "coverage %",
    "seconds": "ms",
}
#: The factors from a measure to its unit in tables.
UNIT_FACTORS = {"masking": 100, "swamping": 100, "coverage": 100, "seconds": 1000}
FAILURE_NOTE = "Means omit failed replications, and a method with more of them ranks lower."
RESAMPLING_NOTE = (
    "On a real table, the Monte Carlo error is only that of the random folds. The tests also allow "
    "for the table's own sampling error."
)


def format_estimate(measure: str, value: float, error: float) -> tuple[str, str]:
    """Format a measure and its standard error in their unit, to the error's second digit."""
    if math.isnan(value):
        return "", ""
    value, error = (each * UNIT_FACTORS.get(measure, 1) for each in (value, error))
    if not error > 1e-9 * abs(value):
        return f"{value:.3g}", "" if math.isnan(error) else "0"
    decimals = max(0, 1 - math.floor(math.log10(error)))
    if decimals <= 6 and abs(value) < 1e6:
        return f"{value:z.{decimals}f}", f"{error:.{decimals}f}"
    return f"{value:.3g}", f"{error:.2g}"


def build_accuracy_section(study: MethodResults) -> Section:
    """Tabulate the errors of the coefficients and of the predictions."""
    note = (
        "Means over the replications, with Monte Carlo errors in parentheses. The coefficients' "
        "squared errors are summed, intercept included. Held-out errors are mean squares, and the "
        f"trimmed one omits the largest {describe_trim(study)}."
    )
    note = " ".join([note, *list_resampling_notes(study)])
    return _build_section(study, "Accuracy", ACCURACY, note)


def build_detection_section(study: MethodResults) -> Section:
    """Tabulate masking, swamping, coverage and time."""
    summary = study.summary()
    notes = {
        "masking": "Masking is the fraction of true outliers that are not flagged.",
        "swamping": "Swamping is the fraction of inliers that are flagged.",
        "coverage": "Coverage is that of the slopes' 95% intervals.",
        "seconds": "The time is the median of one fit on one thread, without compile time.",
    }
    note = " ".join(text for name, text in notes.items() if summary[name].notna().any())
    return _build_section(study, "Detection, coverage and time", DETECTION, note)


def build_tests_section(
    study: MethodResults, control: str | None, value: str | None = None
) -> Section | None:
    """Tabulate the paired tests, if there are any."""
    if (tests := study.tests(control, value)).empty:
        return None
    table = tests[["dataset", "method", "other"]].assign(
        **{
            "measure": tests.measure.map(MEASURE_LABELS),
            "difference": round_significant(tests.difference, 3),
            "standard error": round_significant(tests.difference_se, 2),
            "p, corrected": round_significant(tests.p_holm, 2),
            "verdict": tests.verdict,
        }
    )
    note = (
        "Paired permutation tests on the replications that both methods completed, with Holm's "
        "correction within each data set. A table gets Nadeau and Bengio's corrected t-test."
    )
    heading = "Pairwise tests" if control is None else f"Tests against {control}"
    return Section(heading, [note], _drop_single_dataset(study, table), group="dataset")


def list_resampling_notes(study: MethodResults) -> list[str]:
    """List the note on the Monte Carlo errors of real tables, if the study has one."""
    kinds = {study.manifest["problems"][name]["class"] for name in study.datasets}
    return [RESAMPLING_NOTE] * ("table" in kinds)


def describe_trim(study: MethodResults) -> str:
    """Format the fraction of held-out errors that is trimmed."""
    trims = {study.manifest["problems"][name]["settings"]["trim"] for name in study.datasets}
    return " or ".join(f"{100 * trim:g}%" for trim in sorted(trims))


def _build_section(
    study: MethodResults, heading: str, headings: dict[str, str], note: str
) -> Section:
    summary = study.summary()
    has_failures = bool(summary.failed.any())
    table = summary[["dataset", "rank", "method", *["failed"] * has_failures]].copy()
    for name in (name for name in headings if summary[name].notna().any()):
        estimates = zip(summary[name], summary[f"{name}_se"], strict=True)
        texts = (format_estimate(name, *estimate) for estimate in estimates)
        table[headings[name]] = [f"{mean} ({error})" if error else mean for mean, error in texts]
    is_first = (summary["rank"] == 1) & (summary.failed < summary.replications)
    return Section(
        heading,
        [note, *[FAILURE_NOTE] * has_failures],
        _drop_single_dataset(study, table),
        group="dataset",
        winners=summary.index[is_first] if len(study.methods) > 1 else (),
    )


def _drop_single_dataset(study: MethodResults, table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="dataset") if len(study.datasets) == 1 else table
