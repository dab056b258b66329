"""Input handling for all commands: reading the table, loading plugins and checking paths."""

import os
import sys
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from metareg import datasets
from metareg.cli.arguments import READ_OPTIONS, get_given_options
from metareg.optimizers import registry
from metareg.problems.registry import list_names
from metareg.support.checks import parse_literal, suggest_name
from metareg.support.files import FilePath
from metareg.tables import Data
from metareg.tables.files.names import find_column
from metareg.tables.files.roles import Table, read_table
lazy from metareg.regression.inputs import RowInputs, prepare_inputs
lazy from metareg.tables.formula_text import rewrite_formula


def read_file(options: Namespace, **overrides: Any) -> Table:
    """Read the table that the command's options describe. `overrides` go to `read_table`."""
    source = options.file
    if source != "-" and not os.path.exists(source) and not datasets.built_in(source):
        hint = "" if "." in source else suggest_name(source, datasets.names())
        raise ValueError(f"{source}: no such file or built-in data set.{hint}")
    return read_table(
        source, options.target, **overrides, **get_given_options(options, *READ_OPTIONS)
    )


def read_model_data(
    options: Namespace,
    columns: Mapping[str, str],
    needs_predictors: bool,
    formula: str | None = None,
    **row_labels: Any,
) -> tuple[Data, RowInputs]:
    """Read the table for --family, with `columns` for roles such as "weights", aligned by row."""
    table = read_file(
        options, also=list(columns.values()), formula=formula, needs_predictors=needs_predictors
    )
    X, y, unused = table
    by_row: dict[str, Any] = {kind: find_column(name, X.columns) for kind, name in columns.items()}
    unused = unused | {name: f"the {kind}" for kind, name in by_row.items()}
    by_row |= row_labels
    intercept, family = not options.no_intercept, options.family
    if formula is None:
        data, inputs = prepare_inputs(X, y, None, intercept, {}, family, **by_row)
    else:
        X = _convert_whole_levels(X, formula)
        data, inputs = prepare_inputs(formula, None, X, intercept, {}, family, **by_row)
    unused = {name: why for name, why in unused.items() if name not in data.encode.columns}  # type: ignore[attr-defined]
    return replace(data, unused=unused, row_names=table.row_names, encoding=table.encoding), inputs


def _convert_whole_levels(table: pd.DataFrame, formula: str) -> pd.DataFrame:
    """Let ``factor(year)`` have the level 1977, though the reader gives every number as a float."""
    mentions = rewrite_formula(formula, list(table.columns)).mentions.values()
    floats = (table[each.column] for each in mentions if each.role == "levels")
    return table.assign(**{c.name: c.convert_dtypes() for c in floats if c.dtype.kind == "f"})


def parse_spec(
    flag: str, text: str, settings: Mapping[str, Any], reserved: Container[str] = ()
) -> tuple[str, dict[str, Any]]:
    """Split ``name:option=value:...`` into the name, and `settings` with those options added."""
    name, *assignments = [text] if ":" in text and text in list_names() else text.split(":")
    settings = dict(settings)
    for option, separator, value in (each.partition("=") for each in assignments):
        if not separator:
            raise ValueError(f"{flag} {text}: expected option=value, not {option!r}.")
        if option in settings or option in reserved:
            raise ValueError(f"{flag} {text}: {option} is set twice, or has a flag of its own.")
        settings[option] = parse_literal(value)
    is_exact_name = name.islower() or name in list_names()
    return name if is_exact_name else name.lower(), settings


def load_plugins(paths: Iterable[str]) -> None:
    """Run each plugin file. A broken one gives a warning, so that the others still work."""
    for path in paths:
        try:
            registry.load_file(path)
        except (Exception, SystemExit) as error:
            warnings.warn(
                f"The plugin {path} is broken: {type(error).__name__}: {error}", stacklevel=1
            )


def check_output_paths(inputs: Iterable[FilePath], outputs: Iterable[FilePath | None]) -> None:
    """Raise ValueError if an output path is also an input, or occurs twice in `outputs`."""
    paths = [Path(output) for output in outputs if output]
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise ValueError(f"Two outputs have the same path: {path}.")
    for source in inputs:
        for path in filter(Path.is_file, paths):
            with suppress(OSError):  # A data set's name, or standard input without a file
                input_stat = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
                if os.path.samestat(input_stat, path.stat()):
                    raise ValueError(f"{path} is an input, and will not be overwritten.")
