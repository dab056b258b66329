"""The `metareg fit` command."""

import json
import math
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from metareg.cli.arguments import MODEL_COLUMNS, PROBLEM_SETTINGS, get_given_options
from metareg.cli.inputs import check_output_paths, load_plugins, parse_spec, read_model_data
from metareg.regression import Fit
from metareg.regression.fitting import fit_data
from metareg.regression.inputs import RowInputs
from metareg.support.checks import get_option_defaults, parse_literal
from metareg.support.files import write_csv
from metareg.tables import Data


def run(options: Namespace) -> None:
    """Fit a table, print the summary or JSON, and write the files asked for."""
    check_output_paths([options.file, *options.plugin], [options.out, options.report])
    for path in filter(None, [options.out, options.report]):
        if Path(path).is_dir() or not Path(path).resolve().parent.is_dir():
            raise ValueError(f"Cannot write {path}: it must be a file in a directory that exists.")
    settings = get_given_options(
        options, *PROBLEM_SETTINGS, "select", "cv", "optimizer", "evals", "seconds", "workers"
    )
    settings |= get_given_options(options, "noise", "cov", "lags", "steps")
    settings["reweight"] = not options.no_reweight
    with redirect_stdout(sys.stderr):  # What a plugin prints must not corrupt the JSON.
        load_plugins(options.plugin)
        method, settings = parse_spec(
            "--method", options.method, settings, get_option_defaults(fit_data)
        )
        data, inputs = _read_data(options)
        pa.default_memory_pool().release_unused()  # The file's text columns are gone by now.
        fit = fit_data(data, method, options.seed, inputs=inputs, **settings)
    if options.out:
        write_csv(options.out, fit.rows.rename_axis("id" if options.id else "row").reset_index())
    if options.report:
        fit.report(options.report)
    print(
        json.dumps(_convert_to_json(fit), indent=2, allow_nan=False)
        if options.json
        else fit.summary()
    )


def _read_data(options: Namespace) -> tuple[Data, RowInputs]:
    """Read the file, and align with it the options that have a value for each row."""
    if options.formula is not None and (options.target or options.predictors):
        raise ValueError("--formula names the columns, so leave out --target and --predictors.")
    rows = {
        kind: labels if options.id else [parse_literal(label) for label in labels]
        for kind, labels in get_given_options(options, "keep", "drop").items()
    }
    columns = get_given_options(options, *MODEL_COLUMNS, "cluster")
    return read_model_data(options, columns, not options.steps, options.formula, **rows)


def _convert_to_json(fit: Fit) -> dict[str, Any]:
    steps = fit.steps.rename_axis("row").reset_index()
    return {
        "method": fit.method,
        "family": fit.family,
        "settings": {name: _convert_setting(value) for name, value in fit.settings.items()},
        "n_rows": len(fit.outlier_mask),
        "outliers": fit.outliers.tolist(),
        "cells": _list_cells(fit),
        "steps": json.loads(
            steps.to_json(orient="records", date_format="iso", double_precision=15)
        ),
        "suspects": fit.suspects.tolist(),
        "dropped_rows": fit.dropped_rows.tolist(),
        "notes": fit.notes,
        "coefficients": _convert_series(fit.params),
        "std_errors": _convert_series(fit.bse),
        "cov": fit.cov,
        "p_values": _convert_series(fit.pvalues),
        "scale": fit.scale,
        "exact_fit": bool(fit.exact),
        "redundant": fit.redundant,
        "columns": fit.data.columns,
        "encoding": fit.data.encoding,
    }


def _convert_setting(value: Any) -> Any:
    """Spell a number that JSON lacks, such as a problem's infinite norm, as text."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _list_cells(fit: Fit) -> list[dict[str, Any]]:
    cells = fit.rows.loc[fit.outlier_mask, ["column", "value", "expected", "hint"]]
    cells.insert(0, "row", fit.outliers.tolist())
    return cells.replace([math.inf, -math.inf, math.nan], None).to_dict("records")


def _convert_series(values: pd.Series) -> dict[str, float | None]:
    return {str(name): value if math.isfinite(value) else None for name, value in values.items()}
