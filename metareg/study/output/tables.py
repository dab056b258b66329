"""A study's tables for display, with rounded values, readable headings and their notes."""

from collections.abc import Sequence

import pandas as pd

from metareg.study.analysis.measures import EARLY_END_FRACTION, SUCCESS_GAP
from metareg.study.analysis.results import StudyResults
from metareg.study.output.references import NORMALISATION_NOTE, describe_references
from metareg.support.pages import Section, format_count

STRUCTURED_NOTE = (
    "† used the regression's structure, so its evaluations are not those of a black box."
)
EARLY_END_NOTE = (
    "Ended early counts the runs that stopped with over "
    f"{EARLY_END_FRACTION:.0%} of their budget left."
)


def get_dagger_note(study: StudyResults) -> list[str]:
    """Explain the dagger, if any optimizer has one."""
    return [STRUCTURED_NOTE] * any(map(study.structured, study.optimizers))


def build_results_notes(study: StudyResults) -> list[str]:
    """Return the notes on the reference, early ends and daggers for a table of results."""
    early = [EARLY_END_NOTE] * bool(study.summary().ended_early.any())
    return [describe_references(study), *early, *get_dagger_note(study)]


def label_optimizers(study: StudyResults, table: pd.DataFrame) -> pd.DataFrame:
    """Mark the structured optimizers, and drop the column of problems if there is only one."""
    labels = {(problem, name): study.label(name, problem) for problem, name in study.records}
    table = table.assign(
        **{
            column: [labels[key] for key in zip(table.problem, table[column], strict=True)]
            for column in ("optimizer", "other")
            if column in table
        }
    )
    return table.drop(columns="problem") if len(study.problems) == 1 else table


def round_significant(values: pd.Series, digits: int) -> pd.Series:
    """Round each value to `digits` significant digits."""
    return values.map(lambda value: float(f"{value:.{digits}g}"))


def _format_summary(study: StudyResults) -> pd.DataFrame:
    """Format the study's summary for display, with rounded values and readable headings."""
    summary = study.summary()
    values = {
        "best": summary.best,
        "hypervolume" if study.fronts else "median": summary["median"],
        "from": summary.median_low,
        "to": summary.median_high,
    }
    if study.fronts:
        values = {name: column.round(6) for name, column in values.items()}
        values["IGD+"] = round_significant(summary.igd_plus, 3)
    table = summary[["problem", "rank", "optimizer", "runs", "failed"]].assign(
        **{
            **values,
            "gap %": round_significant(100 * summary.median_gap, 3),
            "success %": (100 * summary.success_rate).round(),
            "evaluations": summary.n_evals.round().astype(int),
            "seconds": round_significant(summary.seconds, 3),
            "ended early": summary.ended_early,
        }
    )
    if summary.refused.any():
        numbers = table.columns.drop(["problem", "optimizer"])
        table[numbers] = table[numbers].mask(summary.refused)
        table["note"] = summary.refused.map({True: "refused", False: ""})
    if summary.reference.nunique() > 1:
        table.insert(table.columns.get_loc("success %") + 1, "against", summary.reference)
    return label_optimizers(study, _drop_zero_counts(table))


def _drop_zero_counts(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the counts of failed runs and early ends, if there are none."""
    counts = table.filter(["failed", "ended early"])
    return table.drop(columns=[name for name in counts if not counts[name].any()])


def build_ranking_section(study: StudyResults, control: str | None = None) -> Section | None:
    """Tabulate the mean ranks, if there are any, and the control's sign tests against the rest."""
    test = study.friedman(control)
    if not test.problems or len(test.ranks) < 2:
        return None
    ranked = study.select(study.ranks().index)
    runs, cells = ranked.runs.groupby("optimizer"), ranked.summary().groupby("optimizer")
    successes = (ranked.runs.gap <= SUCCESS_GAP).groupby(ranked.runs.optimizer)
    table = pd.DataFrame(
        {
            "mean rank": test.ranks.round(2),
            "success %": (100 * successes.mean()).round(),
            "failed": cells.failed.sum(),
            "ended early": cells.ended_early.sum(),
            "evaluations": runs.n_evals.median().round().astype(int),
            "seconds": round_significant(runs.seconds.median(), 3),
        },
        test.ranks.index,
    )
    table, notes = _drop_zero_counts(table), build_results_notes(ranked)
    if control is not None:
        rank_differences = study.ranks().sub(study.ranks()[control], axis=0).drop(columns=control)
        counts = pd.concat(
            [
                (rank_differences > 0).sum(),
                (rank_differences == 0).sum(),
                (rank_differences < 0).sum(),
            ],
            axis=1,
        )
        table = table[["mean rank", "success %"]].assign(
            **{
                "wins/ties/losses": counts.astype(str).agg("/".join, axis=1),
                "p, corrected": round_significant(test.pairwise[control].drop(control), 2),
            }
        )
        notes = [
            f"Wins, ties and losses count where {control} ranks higher, level and lower, of "
            f"{format_count(test.problems, 'problem')}. p is the sign test's, with Holm's "
            f"correction, or that of Friedman's test ({test.p_value:.2g}) if higher.",
            describe_references(ranked),
            *get_dagger_note(ranked),
        ]
    table = table.rename(index=ranked.label).reset_index()
    winners = table.index[test.ranks == test.ranks.min()]
    return Section("Across problems", notes, table, winners=winners)


def build_pooled_section(study: StudyResults) -> Section:
    """Tabulate each optimizer's runs over all problems, for a study that has no ranks."""
    summary = study.summary(by="optimizer")
    table = summary[["optimizer", "problems", "runs", "failed"]].assign(
        **{
            "optimizer": summary.optimizer.map(study.label),
            "gap %": round_significant(100 * summary.median_gap, 3),
            "success %": (100 * summary.success_rate).round(),
            "evaluations": summary.n_evals.round().astype(int),
            "seconds": round_significant(summary.seconds, 3),
        }
    )
    notes = [describe_references(study), *get_dagger_note(study)]
    return Section("Across problems", notes, _drop_zero_counts(table))


def build_ert_section(study: StudyResults) -> Section:
    """Tabulate the expected running times."""
    times = study.ert()[~study.summary().refused]
    table = times[["problem", "optimizer"]].assign(
        evaluations=times.ert_evals.round(), seconds=round_significant(times.ert_seconds, 3)
    )
    notes = [
        "The expected evaluations and seconds until success, restarting as needed.",
        describe_references(study),
        *get_dagger_note(study),
    ]
    min_ert = times.groupby("problem").ert_evals.transform("min")
    winners = times.index[(times.ert_evals == min_ert) & (times.success_rate > 0)]
    return Section(
        "Fixed target", notes, label_optimizers(study, table), group="problem", winners=winners
    )


def build_truth_section(study: StudyResults) -> Section | None:
    """Tabulate masking, swamping and the error of the coefficients, where the truth is known."""
    summary = study.summary().reindex(
        columns=["problem", "optimizer", "masking", "swamping", "coefficient_error"]
    )
    summary = summary.dropna(thresh=3)
    table = summary[["problem", "optimizer"]].assign(
        **{
            "masking %": (100 * summary.masking).round(1),
            "swamping %": (100 * summary.swamping).round(1),
            "squared coefficient error": round_significant(summary.coefficient_error, 3),
        }
    )
    table = table.dropna(axis=1, how="all")
    note = (
        "Masking is the fraction of true outliers that are kept, and swamping the fraction of "
        "inliers flagged as outliers. Where a problem excludes a fixed number of rows, only those "
        "beyond 2.5 robust scales from the fit are flagged. All are means over the runs."
    )
    if table.empty:
        return None
    return Section("Against the truth", [note], label_optimizers(study, table), group="problem")


def build_tests_section(study: StudyResults, control: str | None = None) -> Section | None:
    """Tabulate the tests on each problem, if there are any."""
    table = study.tests(control)
    if table.empty:
        return None
    measure = study.measure.name
    notes = [
        f"Mann-Whitney permutation tests on the final {measure}, with Holm's correction within "
        "each problem. A12 is the chance that a run of the first beats a run of the second, with "
        "ties as halves."
    ]
    table = table.assign(a12=table.a12.round(2), p_holm=round_significant(table.p_holm, 2))
    names = {"optimizer": "first", "other": "second", "a12": "A12", "p_holm": "p, corrected"}
    heading = "Pairwise tests" if control is None else f"Tests against {control}"
    return Section(
        heading, notes, label_optimizers(study, table).rename(columns=names), group="problem"
    )


def build_results_section(
    study: StudyResults, heading: str, omitted_columns: Sequence[str] = ()
) -> Section:
    """Tabulate the results at the full budget, without the named columns."""
    summary, table = study.summary(), _format_summary(study).drop(columns=list(omitted_columns))
    first = (summary["rank"] == 1) & (summary.failed < summary.runs)
    winners = summary.index[first] if len(study.optimizers) > 1 else ()
    notes = build_results_notes(study)
    if study.fronts:
        notes.insert(0, f"Hypervolume and IGD+ are medians over the runs. {NORMALISATION_NOTE}")
        if (summary.median_gap[summary.failed < summary.runs] > 1).any():
            notes.insert(1, "A run with no hypervolume has a gap over 100%, by its distance.")
    return Section(heading, notes, table, group="problem", winners=winners)
