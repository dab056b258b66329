"""A study's conclusion in sentences, worded by the outcome of its significance tests."""

import itertools
import math
from functools import partial

import pandas as pd

from metareg.study.analysis.measures import SUCCESS_GAP
from metareg.study.analysis.results import StudyResults
from metareg.study.analysis.statistics import (
    ALPHA,
    BETTER,
    NO_DIFFERENCE,
    TOO_FEW_RUNS,
    WORSE,
    has_too_few_problems,
)
from metareg.study.output.references import (
    describe_lower_bounds,
    get_reference_label,
    list_reference_labels,
)
from metareg.study.records import FAILED
from metareg.support.checks import check_choice
from metareg.support.pages import format_conjunction, format_count, format_list

_TOO_FEW_RUNS_NOTE = "The runs are too few to conclude that any optimizer is better; add seeds."
_NO_COMMON_PROBLEM_NOTE = (
    "The optimizers have no problem in common, so they cannot be ranked across problems."
)


def format_conclusion(study: StudyResults, control: str | None = None) -> list[str]:
    """State how `control` or else the leader ranks, then any refusals, failures and warnings."""
    if control is not None:
        check_choice("control", control, study.optimizers)
    is_multi_problem = len(study.problems) > 1 and len(study.optimizers) > 1
    if (study.runs.stop_reason == FAILED).all():
        headline = "Every run failed."
    elif is_multi_problem:
        headline = (
            _describe_ranking(study)
            if control is None
            else _describe_control_ranking(study, control)
        )
    elif len(study.problems) > 1:
        success_rate = (_select_accepted_runs(study).gap <= SUCCESS_GAP).mean()
        best = " or ".join(list_reference_labels(study))
        headline = f"{study.optimizers[0]} reached {best} in {success_rate:.0%} of its runs."
    elif control is not None and len(study.optimizers) > 1:
        headline = _describe_control_result(study, study.problems[0], control)
    else:
        headline = describe_problem_result(study, study.problems[0])
    headline = " ".join([headline, *_describe_masking(study)])
    notes = (
        _describe_refusals,
        _describe_failures,
        _describe_extended_fronts if study.fronts else _describe_new_best_values,
        _describe_violated_proofs if study.fronts else _describe_violated_bounds,
        partial(describe_lower_bounds, max_count=3),
        _describe_misleading_objectives,
    )
    return [headline, *(sentence for note in notes for sentence in note(study)), *study.notes]


def describe_problem_result(study: StudyResults, problem: str) -> str:
    """State which optimizer leads on one problem, and whether its lead is significant."""
    table = study.summary().query("problem == @problem and not refused")
    if table.empty:
        return f"Every optimizer refused {problem}."
    top = table.iloc[0]
    leaders = table[table["rank"] == 1].optimizer.tolist()
    best = get_reference_label(study, problem)
    if top.failed == top.runs:
        return f"On {problem}, every run failed."
    if len(leaders) > 1 and top.success_rate == 1 and "seconds" in study.clocks:
        times = (
            study.select(problem).ert().set_index("optimizer").ert_seconds[leaders].sort_values()
        )
        headline = (
            f"On {problem}, {_join_or_count(leaders)} tie: each reached {best} in every run. "
            f"{times.index[0]} was soonest, in {_format_duration(times.iloc[0])} on average "
            f"against {_format_duration(times.iloc[1])} for {times.index[1]}."
        )
    else:
        rank_text = (
            "ranks first" if len(leaders) == 1 else f"ties with {_join_or_count(leaders[1:])}"
        )
        successes, runs = round(top.success_rate * top.runs), format_count(top.runs, "run")
        conjunction, outcome = (
            ("and", f"reached {best} in {successes} of {runs}")
            if successes
            else ("but", f"did not reach {best} in {runs}")
        )
        prefix = f"{rank_text}, {conjunction} " if len(table) > 1 else ""
        headline = f"On {problem}, {top.optimizer} {prefix}{outcome}."
    tests = study.tests().query("problem == @problem and other not in @leaders")
    tests = tests[tests.optimizer == top.optimizer]
    if (tests.verdict == TOO_FEW_RUNS).any():
        return f"{headline} {_TOO_FEW_RUNS_NOTE}"
    significant = tests[tests.verdict == BETTER].other.tolist()
    not_significant = [name for name in table.optimizer if name not in (*leaders, *significant)]
    return headline + _describe_significance(significant, not_significant)


def _describe_control_result(study: StudyResults, problem: str, control: str) -> str:
    """State how `control` ranks on the study's only problem, and the verdicts of its tests."""
    table = study.summary().query("not refused").set_index("optimizer")
    if control not in table.index:
        return f"The control {control} has no result on {problem}."
    row, verdicts = table.loc[control], study.tests(control).set_index("other").verdict
    headline = (
        f"On {problem}, {control} {_format_position(table['rank'], control)}. It reached "
        f"{get_reference_label(study, problem)} in {round(row.success_rate * row.runs)} of "
        f"{format_count(row.runs, 'run')}."
    )
    return headline + _describe_verdicts(verdicts)


def _describe_control_ranking(study: StudyResults, control: str) -> str:
    """State how `control` ranks across problems, and the verdicts of its sign tests."""
    ranks = study.ranks()
    if control not in ranks:
        return f"The control {control} has no rank across problems. {_describe_ranking(study)}"
    means, count, _, pairs = study.friedman(control)
    if not count or len(means) < 2:
        return _NO_COMMON_PROBLEM_NOTE
    headline = (
        f"Across {format_count(count, 'problem')}, {control} {_format_position(means, control)}. "
        f"Its mean rank is {means[control]:.2f}."
    )
    if caveat := _describe_problem_shortage(ranks, len(means) - 1):
        return f"{headline} {caveat}"
    others = means.index.drop(control)
    verdicts = (_count_net_wins(ranks, control)[others] > 0).map({True: BETTER, False: WORSE})
    return headline + _describe_verdicts(
        verdicts.where(pairs.loc[control, others] < ALPHA, NO_DIFFERENCE)
    )


def _format_position(ranks: pd.Series, name: str) -> str:
    """Format the position of `name` among `ranks`, where lower is better."""
    ahead, tied = ranks.index[ranks < ranks[name]], ranks.index[ranks == ranks[name]].drop(name)
    text = f"ranks {len(ahead) + 1 if len(ahead) else 'first'} of {len(ranks)}"
    for relation, others in (("behind", ahead), ("tied with", tied)):
        text += f", {relation} {_join_or_count(list(others))}" if len(others) else ""
    return text


def _describe_verdicts(verdicts: pd.Series) -> str:
    """Describe the control's `verdicts`, which are indexed by the other optimizer."""
    templates = {
        BETTER: " It is significantly better than {}.",
        WORSE: " It is significantly worse than {}.",
        NO_DIFFERENCE: " It is not clearly different from {}.",
        TOO_FEW_RUNS: " There are too few runs to compare it with {}; add seeds.",
    }
    return "".join(
        template.format(_join_or_count(names))
        for verdict, template in templates.items()
        if (names := verdicts.index[verdicts == verdict].tolist())
    )


def _describe_problem_shortage(ranks: pd.DataFrame, pair_count: int) -> str:
    """Explain why none of `pair_count` sign tests could be significant, or return "" if one can."""
    untied_count = int((ranks.nunique(axis=1) > 1).sum())
    if not untied_count:
        return "The optimizers tie on every problem."
    if not has_too_few_problems(untied_count, pair_count):
        return ""
    required_count = next(k for k in itertools.count(1) if not has_too_few_problems(k, pair_count))
    return (
        "There are too few problems to conclude that one optimizer is better than another: "
        f"they differ on {untied_count}, and the test needs {required_count}."
    )


def _count_net_wins(ranks: pd.DataFrame, name: str) -> pd.Series:
    """Count the wins less the losses of `name`. A lower mean rank does not imply more wins."""
    return ranks.gt(ranks[name], axis=0).sum() - ranks.lt(ranks[name], axis=0).sum()


def _join_or_count(names: list[str], noun: str = "optimizer") -> str:
    """Join the names if that is short, and otherwise count them, as for a grid of options."""
    if len(names) == 1 or (len(names) <= 4 and len(format_conjunction(names)) <= 50):
        return format_conjunction(names)
    return format_count(len(names), noun)


def _join_truncated(names: list[str]) -> str:
    """Join the first five names, and count the rest."""
    return format_conjunction(names) if len(names) <= 5 else format_list(names, 5)


def _describe_significance(significant: list[str], not_significant: list[str]) -> str:
    groups = {"is significant": significant, "may be chance": not_significant}
    return "".join(
        f" The lead over {_join_or_count(names)} {outcome}."
        for outcome, names in groups.items()
        if names
    )


def _describe_ranking(study: StudyResults) -> str:
    (means, count, p, pairs), ranks = study.friedman(), study.ranks()
    if not count or len(means) < 2:
        return _NO_COMMON_PROBLEM_NOTE
    leaders = means.index[means == means.iloc[0]].tolist()
    headline = (
        f"{_join_or_count(leaders)} {'ranks' if len(leaders) == 1 else 'tie for'} first across "
        f"{format_count(count, 'problem')}, with a mean rank of {means.iloc[0]:.2f}."
    )
    name = "Friedman's test" if len(means) > 2 else "sign test"
    test = f"{name}, p {'< 0.001' if p < 0.001 else f'= {p:.2g}'}"
    if p < ALPHA:
        headline += f" The optimizers differ ({test})."
    if caveat := _describe_problem_shortage(ranks, math.comb(len(means), 2)):
        return f"{headline} {caveat}"
    if p >= ALPHA:
        return f"{headline} The differences may be chance ({test})."
    wins = _count_net_wins(ranks, leaders[0]) > 0
    others = means.index[len(leaders) :]
    significant = [k for k in others if wins[k] and (pairs.loc[leaders, k] < ALPHA).all()]
    not_significant = [k for k in others if k not in significant]
    return headline + _describe_significance(significant, not_significant)


def _select_accepted_runs(study: StudyResults) -> pd.DataFrame:
    """Return the runs, except those of an optimizer that refused the problem."""
    return study.runs[~study.runs.set_index(["problem", "optimizer"]).index.isin(study.refusals)]


def _describe_refusals(study: StudyResults) -> list[str]:
    sentences, ranked = [], study.ranks().columns
    for name in study.optimizers:
        if problems := [problem for problem, optimizer in study.refusals if optimizer == name]:
            scope_text = (
                "there" if name in ranked or len(study.problems) == 1 else "across problems"
            )
            problem_text = _join_truncated(problems)
            reason = study.records[problems[0], name][0].error[:200]
            sentences.append(
                f"{name} refused {problem_text}, so it is not compared {scope_text}: {reason}"
            )
    return sentences


def _describe_failures(study: StudyResults) -> list[str]:
    failed = _select_accepted_runs(study).query("stop_reason == @FAILED")
    return [
        f"{name} failed in {format_count(len(runs), 'run')}, ranked last: "
        f"{runs.error.iloc[0][:200]}"
        for name, runs in failed.groupby("optimizer", sort=False)
    ]


def _describe_new_best_values(study: StudyResults) -> list[str]:
    known = study.manifest["best_known"]
    improved = [
        f"{name} ({best:.12g})"
        for name, best in study.best.items()
        if name in known and known[name] - best > SUCCESS_GAP * study.gap_references[name].divisor
    ]
    return [f"A run beat the best-known value on {_join_truncated(improved)}."] if improved else []


def _describe_violated_bounds(study: StudyResults) -> list[str]:
    violations = [
        f"{name} ({study.best[name]:.12g} < {bound:.12g})"
        for name, bound in study.violated_bounds.items()
    ]
    sentence = (
        "The best value is below a claimed optimum or lower bound on {}. One of the two is wrong, "
        "so no proof or bound is reported there."
    )
    return [sentence.format(_join_truncated(violations))] if violations else []


def _describe_extended_fronts(study: StudyResults) -> list[str]:
    known = study.manifest.get("reference_fronts", {})
    names = [
        name
        for name, front in study.fronts.items()
        if name in known and not front.is_covered_by(known[name]["values"])
    ]
    return [f"A run improved the reference front on {_join_truncated(names)}."] if names else []


def _describe_violated_proofs(study: StudyResults) -> list[str]:
    sentence = (
        "A front that is claimed to be complete lacks a known point on {}. One of the two is "
        "wrong, so no proof is reported there."
    )
    names = list(study.violated_bounds)
    return [sentence.format(_join_truncated(names))] if names else []


def _describe_masking(study: StudyResults) -> list[str]:
    """Warn where the leader on a problem misses most of its true outliers."""
    leaders = study.summary().drop_duplicates("problem")
    if "masking" not in leaders:
        return []
    missed = [
        f"{row.problem} ({row.optimizer} misses {row.masking:.0%})"
        for row in leaders[leaders.masking > 0.5].itertuples()
    ]
    scope_text = _join_or_count(missed, "problem")
    return [f"But on {scope_text}, the leader there misses most true outliers."] if missed else []


def _describe_misleading_objectives(study: StudyResults) -> list[str]:
    """Warn where the leader misses clearly more true outliers than another optimizer does."""
    table = study.summary()
    if "masking" not in table:
        return []
    masking = table.groupby("problem", sort=False).masking
    excess = masking.first() - masking.min()
    affected_problems = excess.index[excess > 0.1].tolist()
    warning = "A lower objective is not always a better answer: the leader keeps more true outliers"
    return (
        [f"{warning} than another optimizer on {_join_or_count(affected_problems, 'problem')}."]
        if affected_problems
        else []
    )


def _format_duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"
