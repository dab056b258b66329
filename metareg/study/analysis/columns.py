"""The problems' features and the optimizers' options, as columns beside a study's measures."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from metareg.study.storage.manifest import Manifest

#: The names that the tables of runs, summaries and logs use as columns.
RESERVED = frozenset(
    {"problem", "optimizer", "seed", "objective", "n_evals", "evals", "seconds", "stop_reason"}
    | {"gap", "structured", "error", "reference", "run_rank", "refused", "lower_bound"}
    | {"masking", "swamping", "coefficient_error", "rank", "problems", "runs", "failed"}
    | {"best", "median", "median_low", "median_high", "median_gap", "success_rate", "ended_early"}
    | {"masking_se", "swamping_se", "coefficient_error_se", "good_set_aside", "mean_rank"}
    | {"hypervolume", "igd_plus"}
)


def build_feature_table(manifest: Manifest) -> pd.DataFrame:
    """Tabulate the features by problem. One with a reserved name gets the prefix instance_."""
    rows = {}
    for name, entry in manifest["problems"].items():
        shape = dict(zip("np", entry.get("shape", ()), strict=False))
        rows[name] = shape | entry.get("features", {})
    return _build_table(rows, "problem", RESERVED, "instance_")


def build_option_table(manifest: Manifest, features: Collection[str]) -> pd.DataFrame:
    """Tabulate the options by optimizer. A name that collides gets the prefix option_."""
    rows = {name: entry.get("settings", {}) for name, entry in manifest["optimizers"].items()}
    return _build_table(rows, "optimizer", {*RESERVED, *features}, "option_")


def join_features_and_options(
    table: pd.DataFrame, features: pd.DataFrame, options: pd.DataFrame
) -> pd.DataFrame:
    """Add the features and options that a table's rows have. Its own columns keep their names."""
    for extra_columns, prefix in (features, "instance_"), (options, "option_"):
        key = str(extra_columns.index.name)
        used = extra_columns[extra_columns.index.isin(table[key].unique())].dropna(
            axis=1, how="all"
        )
        table = table.join(
            used.rename(columns=_assign_unique_labels(list(used), list(table), prefix)), on=key
        )
    return table


def _assign_unique_labels(
    names: Collection[str], reserved: Collection[str], prefix: str
) -> dict[str, str]:
    """Map each name to an unused label, by prepending `prefix` as often as needed."""
    labels: dict[str, str] = {}
    for name in names:
        label = name
        while label in reserved or label in labels.values() or (label != name and label in names):
            label = prefix + label
        labels[name] = label
    return labels


def _build_table(
    rows: Mapping[str, Mapping[str, Any]], index: str, reserved: Collection[str], prefix: str
) -> pd.DataFrame:
    names = dict.fromkeys(name for row in rows.values() for name in row)
    columns = {
        label: [_make_hashable(row.get(name)) for row in rows.values()]
        for name, label in _assign_unique_labels(names, reserved, prefix).items()
    }
    return pd.DataFrame(columns, pd.Index(list(rows), name=index))


def _make_hashable(value: Any) -> Any:
    """Turn JSON's lists back into tuples, by which pandas can group."""
    return tuple(map(_make_hashable, value)) if isinstance(value, list) else value
