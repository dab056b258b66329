"""The runs of a study of methods as tables: summaries, biases and paired tests."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from metareg.study.analysis import columns
from metareg.study.analysis.statistics import (
    ALPHA,
    BETTER,
    NO_DIFFERENCE,
    TOO_FEW_RUNS,
    WORSE,
    adjust_holm,
    build_control_selector,
    select_all_pairs,
)
from metareg.study.methods import statistics
from metareg.study.records import MethodRecord
from metareg.study.storage.manifest import Manifest
from metareg.support.arrays import Floats
from metareg.support.checks import check_choice, resolve_selection

#: Each measure's column, and its name in text.
MEASURE_LABELS = {
    "coefficient_error": "squared coefficient error",
    "prediction_error": "held-out error",
    "trimmed_prediction_error": "trimmed held-out error",
    "masking": "masking",
    "swamping": "swamping",
    "coverage": "coverage",
    "seconds": "seconds",
}
#: The same for the summary, which also has a measure that no single run has.
SUMMARY_LABELS = MEASURE_LABELS | {"squared_bias": "squared bias"}
_TEST_COLUMNS = ["dataset", "measure", "method", "other", *statistics.PairedTest._fields]


class MethodResults:
    """The runs of a study of methods and their tables. `MethodStudy` adds plots and pages."""

    def __init__(self, manifest: Manifest, records: Iterable[MethodRecord]) -> None:
        self.manifest = manifest
        cells: dict[tuple[str, str], list[MethodRecord]] = {
            (dataset, method): []
            for dataset in manifest["problems"]
            for method in manifest["optimizers"]
        }
        for record in sorted(records, key=lambda record: record.seed):
            cells[record.cell].append(record)
        self.records = {cell: runs for cell, runs in cells.items() if runs}
        self.datasets = list(dict.fromkeys(dataset for dataset, _ in self.records))
        present = {method for _, method in self.records}
        self.methods = [name for name in manifest["optimizers"] if name in present]

    @cached_property
    def features(self) -> pd.DataFrame:
        """By data set: `n`, `p` and a generator's arguments."""
        table = columns.build_feature_table(self.manifest).loc[self.datasets]
        return table.dropna(axis=1, how="all").rename_axis("dataset")

    @cached_property
    def options(self) -> pd.DataFrame:
        """By method: the options that it was given."""
        given = {
            name: {"settings": {key: entry["settings"].get(key) for key in entry["options"]}}
            for name, entry in self.manifest["optimizers"].items()
        }
        table = columns.build_option_table({"optimizers": given}, self.features.columns)
        return table.loc[self.methods].dropna(axis=1, how="all").rename_axis("method")

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each replication of a method, with its measures, `features` and `options`.

        A measure is NaN where it does not apply, or where the run failed with an `error`.
        """
        records = [record for cell in self.records.values() for record in cell]
        runs = pd.DataFrame(
            [record.key for record in records], columns=["dataset", "method", "replication"]
        )
        for name in MEASURE_LABELS:
            runs[name] = [_average_splits(_get_split_values(each, name)) for each in records]
        runs["error"] = [record.error for record in records]
        return columns.join_features_and_options(runs, self.features, self.options)

    @cached_property
    def main_measures(self) -> dict[str, str]:
        """By data set, the measure that ranks and tests use by default.

        It is `coefficient_error` where every successful run has one, and otherwise
        `trimmed_prediction_error`.
        """
        successes = self.runs[self.runs.error == ""]
        is_known = successes.coefficient_error.notna().groupby(successes.dataset).all()
        return {
            name: "coefficient_error" if is_known.get(name) else "trimmed_prediction_error"
            for name in self.datasets
        }

    @cached_property
    def _summary(self) -> pd.DataFrame:
        rows = []
        for cell, runs in self.runs.groupby(["dataset", "method"], sort=False):
            records = self.records[str(cell[0]), str(cell[1])]
            deviations = [each.deviations for each in records if each.deviations is not None]
            estimates = {k: statistics.estimate_mean(runs[k].to_numpy()) for k in MEASURE_LABELS}
            estimates["squared_bias"] = statistics.estimate_squared_bias(deviations)
            # A process's first fit also imports and loads code, which would dominate a mean.
            estimates["seconds"] = statistics.estimate_median(runs.seconds.to_numpy())
            row = dict(zip(("dataset", "method"), cell, strict=True))
            row |= {"replications": len(runs), "failed": int((runs.error != "").sum())}
            for name, estimate in estimates.items():
                row[name], row[f"{name}_se"] = estimate
            rows.append(row)
        table = pd.DataFrame(rows)
        main = pd.Series([row[self.main_measures[row["dataset"]]] for row in rows])
        # Otherwise a method would gain by failing on the hardest replications.
        keys = pd.DataFrame({"dataset": table.dataset.factorize()[0], "failed": table.failed})
        keys = keys.assign(main=main.fillna(math.inf).map(lambda value: float(f"{value:.9g}")))
        position = keys.groupby(list(keys)).ngroup()
        table.insert(2, "rank", position.groupby(table.dataset).rank(method="min").astype(int))
        return table.loc[position.sort_values(kind="stable").index].reset_index(drop=True)

    def summary(self) -> pd.DataFrame:
        """Summarise each method on each data set.

        Returns
        -------
        DataFrame
            The mean of each measure over the successful replications, the median of `seconds`, and
            `squared_bias`. Each has its Monte Carlo error, in a column such as `masking_se`. `rank`
            orders the methods by the number that `failed`, and then by `main_measures`.
        """
        return self._summary.copy()

    def bias(self) -> pd.DataFrame:
        """Estimate the bias of each coefficient, where the true ones are known.

        Returns
        -------
        DataFrame
            `bias` and `bias_se` for each data set, method and `coefficient`. The intercept is 0.
        """
        rows = [
            (*cell, index, *statistics.estimate_mean(values))
            for cell, runs in self.records.items()
            for index, values in enumerate(
                np.transpose([run.deviations for run in runs if run.deviations is not None])
            )
        ]
        return pd.DataFrame(rows, columns=["dataset", "method", "coefficient", "bias", "bias_se"])

    def tests(self, control: str | None = None, value: str | None = None) -> pd.DataFrame:
        """Compare pairs of methods on each data set, by paired tests on their replications.

        Parameters
        ----------
        control : str, optional
            Test only this method against each other one, which needs less correction. It is then
            `method` in every row, and its verdict may be "worse". By default all pairs.
        value : str, optional
            The measure, which cannot be `coverage`. By default `main_measures`.

        Returns
        -------
        DataFrame
            The mean `difference`, `method` less `other`, over the `pairs` of replications in which
            both have the measure; its standard error; `p_holm`, with Holm's correction within the
            data set; and the `verdict`. The test permutes the signs of the differences. For a
            table it is a t-test, with Nadeau and Bengio's correction for its sampling error.
        """
        if control is not None:
            check_choice("control", control, self.methods)
        if value is not None:
            check_choice("measure to test", value, [k for k in MEASURE_LABELS if k != "coverage"])
        select_pairs = select_all_pairs if control is None else build_control_selector(control)
        rows = []
        for dataset, cells in self._summary.groupby("dataset", sort=False):
            measure = value or self.main_measures[str(dataset)]
            names = cells.dropna(subset=measure).sort_values(measure, kind="stable").method.tolist()
            values = self._align_replications(str(dataset), names, measure)
            is_table = self.manifest["problems"][dataset]["class"] == "table"
            pairs = list(select_pairs(names))
            tests = statistics.run_paired_tests(
                [(values[a], values[b]) for a, b in pairs], is_table and measure != "seconds"
            )
            rows += [
                (dataset, measure, *pair, *test) for pair, test in zip(pairs, tests, strict=True)
            ]
        table = pd.DataFrame(rows, columns=_TEST_COLUMNS)
        by_dataset = table.groupby("dataset")
        table["p_holm"] = by_dataset.p_value.transform(adjust_holm)
        is_significant = table.p_holm < ALPHA
        is_too_few = table.min_p_value * by_dataset.p_value.transform("size") >= ALPHA
        table["verdict"] = np.select(
            [is_significant & (table.difference < 0), is_significant, is_too_few],
            [BETTER, WORSE, TOO_FEW_RUNS],
            NO_DIFFERENCE,
        )
        return table.drop(columns=["p_value", "min_p_value"])

    def select(
        self,
        datasets: str | Iterable[str] | None = None,
        methods: str | Iterable[str] | None = None,
    ) -> Self:
        """Restrict the study to some of its data sets and methods.

        Parameters
        ----------
        datasets, methods : str or iterable of str, optional
            Their labels. By default all.

        Returns
        -------
        MethodStudy
            A new study with those runs.
        """
        datasets = resolve_selection("dataset", datasets, self.datasets)
        methods = resolve_selection("method", methods, self.methods)
        cells = [runs for (d, m), runs in self.records.items() if d in datasets and m in methods]
        if not cells:
            raise ValueError(
                f"The study has no run of datasets={sorted(datasets)} and "
                f"methods={sorted(methods)}."
            )
        return type(self)(self.manifest, [run for runs in cells for run in runs])

    def _align_replications(
        self, dataset: str, methods: list[str], measure: str
    ) -> dict[str, Floats]:
        """Arrange each method's measure by replication and split, with NaN where it has none."""
        runs = [run for method in methods for run in self.records[dataset, method]]
        values = {run.key: _get_split_values(run, measure) for run in runs}
        indices = {seed: index for index, seed in enumerate(sorted({run.seed for run in runs}))}
        shape = len(indices), max(map(len, values.values()), default=0)
        arrays = {method: np.full(shape, math.nan) for method in methods}
        for (_, method, seed), by_split in values.items():
            arrays[method][indices[seed], : len(by_split)] = by_split
        return arrays


def _get_split_values(record: MethodRecord, measure: str) -> list[float]:
    return [record.seconds] if measure == "seconds" else record.measures.get(measure, [])


def _average_splits(values: list[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return sum(known) / len(known) if known else math.nan
