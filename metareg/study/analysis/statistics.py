"""Comparisons between optimizers, on one problem and across problems.

They work on `run_rank`, a run's rank among all runs on its problem, where failures come last.
`refused` marks the runs of an optimizer that refused a problem, which no test uses.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.stats import norm, studentized_range

from metareg.study.analysis import permutation
from metareg.support.arrays import Floats

ALPHA = 0.05
BETTER, WORSE, NO_DIFFERENCE = "better", "worse", "no clear difference"
TOO_FEW_RUNS, REFUSED = "too few runs", "refused"
TEST_COLUMNS = ["problem", "optimizer", "other", "a12", "p_holm", "verdict"]

#: Chooses, from the optimizers' names, the pairs that are tested and corrected together.
PairSelector = Callable[[Sequence[str]], Iterable[tuple[str, str]]]


def select_all_pairs(names: Sequence[str]) -> Iterable[tuple[str, str]]:
    """Pair each optimizer with each later one."""
    return itertools.combinations(names, 2)


def build_control_selector(control: str) -> PairSelector:
    """Return the family that pairs `control` with each other optimizer."""
    return lambda names: [(control, k) for k in names if k != control and control in names]


def run_pairwise_tests(
    runs: pd.DataFrame, select_pairs: PairSelector = select_all_pairs
) -> pd.DataFrame:
    """Compare pairs of optimizers on each problem.

    The test is Mann and Whitney's, with Holm's correction within a problem. The effect size is
    Vargha and Delaney's A: the probability that a run of `optimizer` beats a run of `other`.
    """
    rows, samples = [], []
    for problem, group in runs.groupby("problem", sort=False):
        cells = {name: each.to_numpy() for name, each in group.groupby("optimizer").run_rank}
        refusing_optimizers = set(group.optimizer[group.refused])
        names = sorted(cells, key=lambda name: (name in refusing_optimizers, cells[name].mean()))
        for first, second in select_pairs(names):
            refused = first in refusing_optimizers or second in refusing_optimizers
            rows.append((problem, first, second, math.nan, math.nan, REFUSED if refused else ""))
            samples += [] if refused else [(cells[first], cells[second])]
    table = pd.DataFrame(rows, columns=TEST_COLUMNS)
    if samples:
        tested = table.verdict != REFUSED
        table.loc[tested] = _add_test_results(table[tested], samples)
    return table


def run_control_tests(runs: pd.DataFrame, control: str) -> pd.DataFrame:
    """Compare the control with the rest on each problem. It comes first, even where it is worse."""
    table = run_pairwise_tests(runs, build_control_selector(control))
    is_swapped = table.optimizer != control
    return table.assign(
        optimizer=control,
        other=table.other.mask(is_swapped, table.optimizer),
        a12=table.a12.mask(is_swapped, 1 - table.a12),
        verdict=table.verdict.mask(is_swapped & (table.verdict == BETTER), WORSE),
    )


def _add_test_results(pairs: pd.DataFrame, samples: list[tuple[Floats, Floats]]) -> pd.DataFrame:
    """Fill in each pair's effect size, p-value and verdict, and put its better optimizer first."""
    counts = pairs.groupby("problem").problem.transform("size").to_numpy()
    a12, p_values = permutation.run_rank_sum_tests(samples, select_permutation_count(counts.max()))
    p_holm = pd.Series(p_values, pairs.index).groupby(pairs.problem).transform(adjust_holm)
    min_p_values = counts * [permutation.compute_min_p_value(*map(len, pair)) for pair in samples]
    return pairs.assign(
        optimizer=pairs.optimizer.where(a12 >= 0.5, pairs.other),
        other=pairs.other.where(a12 >= 0.5, pairs.optimizer),
        a12=np.maximum(a12, 1 - a12),
        p_holm=p_holm,
        verdict=np.select(
            [p_holm < ALPHA, min_p_values >= ALPHA], [BETTER, TOO_FEW_RUNS], NO_DIFFERENCE
        ),
    )


def select_permutation_count(test_count: int) -> int:
    """Select enough draws that the lowest p-value, once corrected, is well below `ALPHA`."""
    return max(permutation.PERMUTATION_COUNT, int(10 * test_count / ALPHA))


def adjust_holm(p_values: Iterable[float]) -> Floats:
    """Adjust p-values for multiple testing by Holm's step-down method."""
    raw = np.fromiter(p_values, float)
    order, adjusted = np.argsort(raw), np.empty(len(raw))
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


class Friedman(NamedTuple):
    """Mean ranks over `problems` problems, the test's p-value, and a sign test's for each pair.

    The pairs' p-values have Holm's correction, and none is below Friedman's. With two optimizers,
    Friedman's test is the sign test.
    """

    ranks: pd.Series
    problems: int
    p_value: float
    pairwise: pd.DataFrame


def rank_by_problem(runs: pd.DataFrame) -> pd.DataFrame:
    """Rank the optimizers (columns) on each problem (rows) that all of them have run.

    An optimizer that refused a problem is left out, so that the others keep all their problems.
    Where that would leave nothing to compare, the refused problems are left out instead.
    """
    accepted = runs[~runs.refused]
    refusing_optimizers = runs.optimizer[runs.refused & runs.problem.isin(accepted.problem)]
    others = accepted[~accepted.optimizer.isin(refusing_optimizers)]
    kept = others if others.optimizer.nunique() > 1 else accepted
    kept = kept.assign(run_rank=kept.groupby("problem").run_rank.rank())
    return kept.pivot_table("run_rank", "problem", "optimizer", sort=False).dropna().rank(axis=1)


def compare_across_problems(
    ranks: pd.DataFrame, select_pairs: PairSelector = select_all_pairs
) -> Friedman:
    """Compare the optimizers by Friedman's test, and then pairs of them by sign tests.

    Unlike Nemenyi's test, a pair's sign test does not depend on how far apart other optimizers put
    their mean ranks.
    """
    p, table = math.nan, pd.DataFrame(math.nan, ranks.columns, ranks.columns)
    if len(ranks) and ranks.shape[1] > 1:
        p, pairs = permutation.run_friedman_test(ranks.to_numpy()), list(select_pairs(list(ranks)))
        signs = (permutation.run_sign_test((ranks[a] - ranks[b]).to_numpy()) for a, b in pairs)
        for (first, second), p_holm in zip(pairs, adjust_holm(signs), strict=True):
            table.loc[first, second] = table.loc[second, first] = max(p, p_holm)
        table = table.mask(np.eye(len(table), dtype=bool), 1.0)
    means = ranks.mean().sort_values(kind="stable").rename("mean_rank")
    return Friedman(means, len(ranks), p, table)


def has_too_few_problems(untied_count: int, pair_count: int) -> bool:
    """Return whether no outcome on `untied_count` problems passes a corrected sign test."""
    return pair_count * permutation.run_sign_test(np.ones(untied_count)) >= ALPHA


def compute_critical_difference(
    optimizer_count: int, problem_count: int, with_control: bool = False
) -> float:
    """Return the difference of mean ranks that Nemenyi's test calls significant.

    With a control, the test is Bonferroni and Dunn's. Both are large-sample approximations that
    ignore ties (Demšar, 2006, JMLR 7:1).
    """
    if with_control:
        quantile = norm.isf(ALPHA / 2 / (optimizer_count - 1))
    else:
        quantile = studentized_range.isf(ALPHA, optimizer_count, np.inf) / math.sqrt(2)
    return float(
        quantile * math.sqrt(optimizer_count * (optimizer_count + 1) / (6 * problem_count))
    )
