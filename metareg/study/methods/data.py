"""The data sets of a study of methods, and each replication's training and held-out rows."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from metareg import datasets
from metareg.study import grids
from metareg.study.storage.manifest import compute_digest, encode_setting
from metareg.support.arrays import Floats, Mask
from metareg.support.checks import build_unknown_name_error, check_options, get_option_defaults
from metareg.support.errors import InvalidDataError
from metareg.tables import prepare_data

#: A replication's held-out rows are drawn with its seed plus this, which no replication has.
HELD_OUT_SEED_OFFSET = 2**31


class Sample(NamedTuple):
    """Complete rows as numbers, with any known truth. `names` are a frame's, and else None."""

    X: Floats
    y: Floats
    outliers: Mask | None
    coefficients: Floats | None
    names: list[str] | None

    def select_rows(self, rows: Mask) -> Self:
        """Return the sample of the rows where `rows` is True."""
        outliers = None if self.outliers is None else self.outliers[rows]
        return self._replace(X=self.X[rows], y=self.y[rows], outliers=outliers)

    def compute_digest(self) -> str:
        """Hash X and y."""
        return compute_digest(self.X, self.y)


class TrainingSplit(NamedTuple):
    """The rows that a method is fitted to, and those that it predicts."""

    training: Sample
    held_out: Sample


class DataSource(Protocol):
    """A simulated design or a table."""

    @property
    def name(self) -> str:
        """The default label."""

    def using(self, **options: Any) -> Self:
        """Return a copy with these arguments."""

    def describe(self) -> dict[str, Any]:
        """Validate the data, and return its entry in the manifest."""

    def split_rows(self, replication: int, folds: int) -> list[TrainingSplit]:
        """Return a replication's splits, which depend on nothing else."""


@dataclass(frozen=True)
class FixedTable:
    """A table. Each replication is a new random partition into folds."""

    name: str
    sample: Sample

    def using(self, **options: Any) -> Self:
        """Return the table, which has no options."""
        check_options(self.name, options, [])
        return self

    def describe(self) -> dict[str, Any]:
        """Return the table's entry in the manifest."""
        return _describe_sample("table", self.sample, {})

    def split_rows(self, replication: int, folds: int) -> list[TrainingSplit]:
        """Hold out each fold in turn."""
        return _split_into_folds(self.sample, replication, folds)


@dataclass(frozen=True)
class Simulation:
    """A function of `seed`. Each replication is a new sample."""

    name: str
    generator: Callable[..., Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def using(self, **options: Any) -> Self:
        """Return a copy that passes `options` to the generator."""
        if "seed" in options:
            raise ValueError(f"The seed of {self.name} is set by each replication. Leave it out.")
        return replace(self, arguments={**self.arguments, **options})

    def describe(self) -> dict[str, Any]:
        """Check that `seed` alone determines a sample, and return the entry in the manifest."""
        sample, repeated, other = map(self._draw_sample, (0, 0, 1))
        if sample.compute_digest() != repeated.compute_digest():
            raise ValueError(
                "seed=0 gave two different samples, so the methods would not see the same data. "
                "Draw from numpy.random.default_rng(seed)."
            )
        if sample.compute_digest() == other.compute_digest():
            raise ValueError(
                "seed=0 and seed=1 gave the same sample. Pass a fixed table as (X, y)."
            )
        arguments = get_option_defaults(self.generator) | dict(self.arguments)
        features = {k: encode_setting(v) for k, v in arguments.items() if k != "seed"}
        return _describe_sample(
            "simulation", sample, {"family": self.name.partition(":")[0]} | features
        )

    def split_rows(self, replication: int, folds: int) -> list[TrainingSplit]:
        """Hold out a second sample. Without true coefficients, hold out each fold in turn."""
        training = self._draw_sample(replication)
        if training.coefficients is None:  # A second sample might have another regression function.
            return _split_into_folds(training, replication, folds)
        second = self._draw_sample(replication + HELD_OUT_SEED_OFFSET)
        assert second.coefficients is not None
        # A generator may draw its coefficients, so move the second sample to those of the first.
        shift = training.coefficients - second.coefficients
        return [
            TrainingSplit(training, second._replace(y=second.y + shift[0] + second.X @ shift[1:]))
        ]

    def _draw_sample(self, seed: int) -> Sample:
        return convert_sample(self.generator(seed=seed, **self.arguments))


def is_table(spec: Any) -> bool:
    """Return whether `spec` is one table, as (X, y) or `Simulated`, and not a tuple of specs."""
    return isinstance(spec, tuple) and len(spec) > 1 and hasattr(spec[0], "shape")


def find_data_source(spec: Any) -> DataSource:
    """Find the data set of a name, a function of `seed`, a pair (X, y) or a `Simulated`."""
    if isinstance(spec, Simulation | FixedTable):
        return spec
    if callable(spec):
        function, keywords = (spec.func, spec.keywords) if isinstance(spec, partial) else (spec, {})
        name = grids.format_label(grids.format_value(function), keywords, list(keywords))
        return Simulation(name, spec)
    if not isinstance(spec, str):
        return FixedTable("table", convert_sample(spec))
    if spec in datasets.GENERATORS:
        return Simulation(spec, datasets.GENERATORS[spec])
    if (table := datasets.built_in(spec)) is None:
        raise build_unknown_name_error("dataset", spec, [*datasets.GENERATORS, *datasets.names()])
    data = (*datasets.load(table), datasets.KNOWN_OUTLIERS.get(table), None)
    return FixedTable(table, convert_sample(data))


def convert_sample(data: Any) -> Sample:
    """Convert (X, y) or a `Simulated` to numbers, so that every method gets the same rows."""
    if not isinstance(data, tuple) or len(data) not in (2, len(datasets.Simulated._fields)):
        raise TypeError(f"Expected a pair (X, y) or a Simulated, not {reprlib.repr(data)}.")
    X, y, outliers, coefficients = (*data, None, None)[:4]
    table = prepare_data(X, y)
    if outliers is not None:
        outliers = _convert_to_mask(outliers, len(table.used))[table.used]
    if coefficients is not None:
        coefficients = np.asarray(coefficients, dtype=float)
        if coefficients.shape != (len(table.names) + 1,):
            raise InvalidDataError(
                f"coefficients must have the intercept and {len(table.names)} slopes, "
                f"not the shape {coefficients.shape}."
            )
    names = list(map(str, table.names)) if hasattr(X, "columns") else None
    return Sample(table.X, table.y, outliers, coefficients, names)


def _convert_to_mask(outliers: Any, row_count: int) -> Mask:
    given = np.asarray(outliers)
    if given.dtype == bool and given.shape == (row_count,):
        return given
    mask = np.isin(np.arange(row_count), given)
    if given.dtype == bool or mask.sum() != given.size:
        raise InvalidDataError(
            f"outliers must be a boolean mask of {row_count} rows or distinct row indices, "
            f"not {reprlib.repr(outliers)}."
        )
    return mask


def _split_into_folds(sample: Sample, replication: int, folds: int) -> list[TrainingSplit]:
    fold_by_row = np.random.default_rng([replication, 2]).permutation(len(sample.y)) % folds
    held_out_masks = (fold_by_row == fold for fold in range(min(folds, len(sample.y))))
    return [
        TrainingSplit(sample.select_rows(~rows), sample.select_rows(rows))
        for rows in held_out_masks
    ]


def _describe_sample(kind: str, sample: Sample, features: dict[str, Any]) -> dict[str, Any]:
    return {
        "class": kind,
        "shape": list(sample.X.shape),
        "data": sample.compute_digest(),
        "truth": compute_digest(sample.outliers, sample.coefficients),
        "features": features,
    }
