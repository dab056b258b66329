"""Summaries over groups of problems, such as the instances of a family."""

import pandas as pd

from metareg.study.analysis import measures
from metareg.study.analysis.fronts import WORST_INDICATORS
from metareg.study.records import FAILED


def summarise_groups(runs: pd.DataFrame, by: list[str], truth_columns: list[str]) -> pd.DataFrame:
    """Summarise ranked runs for each group and optimizer.

    Runs on one problem are not independent evidence about its family. So means and their standard
    errors are taken over the problems' own means.
    """
    keys = [*dict.fromkeys([*(name for name in by if name != "optimizer"), "optimizer"])]
    runs = runs.assign(
        success_rate=runs.gap <= measures.SUCCESS_GAP, failed=runs.stop_reason == FAILED
    ).fillna(WORST_INDICATORS)
    cells = runs.groupby([*dict.fromkeys([*keys, "problem"])], dropna=False)
    means = cells[["run_rank", "success_rate", *truth_columns]].mean()
    means["mean_rank"] = means.run_rank.groupby("problem").rank()
    problems, groups = (each.groupby(keys, dropna=False) for each in (means.reset_index(), runs))
    table = pd.DataFrame(
        {
            "structured": groups.structured.any(),
            "mean_rank": problems.mean_rank.mean(),
            "problems": problems.size(),
            "runs": groups.size(),
            "failed": groups.failed.sum(),
            "median_gap": groups.gap.agg(lambda gaps: float(measures.compute_median(gaps))),
            "success_rate": problems.success_rate.mean(),
            "n_evals": groups.n_evals.median(),
            "seconds": groups.seconds.median(),
        }
    )
    for name in runs.columns.intersection(list(WORST_INDICATORS)):
        table[name] = groups[name].median()
    for name in truth_columns:
        table[name], table[f"{name}_se"] = problems[name].mean(), problems[name].sem()
    table = table.reset_index()
    group = table.groupby(keys[:-1], dropna=False).ngroup() if keys[:-1] else 0
    order = pd.DataFrame({"group": group, "rank": table.mean_rank}).sort_values(["group", "rank"])
    return table.loc[order.index].reset_index(drop=True)
