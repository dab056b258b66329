"""A measure at each level of some features of the problems or options of the optimizers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from metareg.study.analysis.fronts import INDICATORS, WORST_INDICATORS
from metareg.study.analysis.measures import compute_quartiles
from metareg.study.analysis.results import TRUTH_COLUMNS, StudyResults
from metareg.study.grids import format_label
from metareg.support.arrays import Floats
from metareg.support.checks import check_choice
from metareg.support.pages import is_number

MEDIAN_MEASURES = ("gap", "objective", *INDICATORS, "seconds", "n_evals")
MEAN_MEASURES = ("success_rate", "mean_rank")

#: A series' label, and its level of each column. None stands for an option that it lacks.
SeriesPoint = tuple[str, tuple[Any, ...]]


def list_levels(study: StudyResults, name: str) -> list[Any]:
    """List the values of a feature or option, in the order of `order_levels`."""
    return order_levels((study.features if name in study.features else study.options)[name])


def order_levels(column: pd.Series) -> list[Any]:
    """List a column's distinct values: numbers in ascending order, others as they occur."""
    column = column.dropna()
    return sorted(set(column)) if is_number(column) else list(dict.fromkeys(column))


def tabulate_measure(
    study: StudyResults, by: Sequence[str], measure: str
) -> dict[SeriesPoint, Floats]:
    """Compute a measure's quartiles over runs, or its mean with one standard error either side."""
    for name in by:
        check_choice("feature or option", name, [*study.features, *study.options])
    truth_columns = [name for name in TRUTH_COLUMNS if name in study.runs]
    median_measures = [name for name in MEDIAN_MEASURES if name in study.runs]
    check_choice("value", measure, [*median_measures, *MEAN_MEASURES, *truth_columns])
    features = [name for name in by if name in study.features]
    options, keys = [name for name in by if name in study.options], ["optimizer", *features]
    if measure in MEDIAN_MEASURES:
        cells = pd.MultiIndex.from_frame(study.runs[["problem", "optimizer"]])
        runs = study.runs[~cells.isin(study.refusals)].fillna(
            {"objective": float("inf")} | WORST_INDICATORS
        )
        groups = runs.dropna(subset=measure).groupby(keys, sort=False)[measure]
        rows = [(key, compute_quartiles(values)) for key, values in groups]
    else:
        table = study.summary(keys).dropna(subset=features)
        errors = table.reindex(columns=[f"{measure}_se"]).fillna(0).to_numpy() * [-1, 0, 1]
        bands = table[[measure]].to_numpy() + errors
        rows = list(zip(table[keys].itertuples(index=False, name=None), bands, strict=True))
    series, result = _assign_series(study, options), {}
    for (optimizer, *levels), band in sorted(rows, key=lambda r: study.optimizers.index(r[0][0])):
        point = dict(zip(features, levels, strict=True)) | _get_levels(study, optimizer, options)
        result[series[optimizer], tuple(point[name] for name in by)] = band
    return result


def _get_levels(study: StudyResults, optimizer: str, options: Sequence[str]) -> dict[str, Any]:
    values = (study.options[name][optimizer] for name in options)
    return {k: None if pd.isna(v) else v for k, v in zip(options, values, strict=True)}


def _assign_series(study: StudyResults, options: list[str]) -> dict[str, str]:
    """Label the optimizers, so that those which differ only in `options` share a label."""
    series = {name: study.label(name) for name in study.optimizers}
    by_algorithm = defaultdict(list)
    swept = study.options.dropna(subset=options).index if options else []
    baselines = {label for name, label in series.items() if name not in swept}
    for name in swept:
        # Older studies do not store the algorithm, with which a grid's label starts.
        entry = study.manifest["optimizers"][name]
        by_algorithm[entry.get("algorithm") or name.partition(":")[0]].append(name)
    for algorithm, names in by_algorithm.items():
        table = study.options.loc[names]
        if table.duplicated().any():  # Different functions of one name must not be pooled.
            continue
        varied = [k for k in table if k not in options and table[k].nunique(dropna=False) > 1]
        for name in names:
            settings = study.manifest["optimizers"][name]["settings"]
            point = {k: settings.get(k, table[k][name]) for k in varied}
            marked = " †" * any(map(study.structured, names))
            label = format_label(algorithm, point, varied) + marked
            series[name] = label + " (varied)" * (label in baselines)
    return series
