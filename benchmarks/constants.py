"""The effect of the classifier's tuning parameters on the default fit's error rates.

    python benchmarks/constants.py COSTS.contamination=0 PRIORS.gross_count=1

Each assignment is measured alone, after a baseline with the current values. `PARAMETER_MODULES`
lists the parameter objects. This needs the `benchmarks` extra.
"""

from common import print_table  # isort: skip

import ast
import importlib
import multiprocessing
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import detection
import numpy as np
import real_tables

import metareg

PARAMETER_MODULES = {
    "PRIORS": "metareg.kernels.parameters",
    "CELLS": "metareg.kernels.parameters",
    "WEIGHTS": "metareg.kernels.parameters",
    "COSTS": "metareg.regression.classification.parameters",
    "LIMITS": "metareg.regression.classification.parameters",
    "ROW_PRIORS": "metareg.regression.classification.parameters",
    "THRESHOLDS": "metareg.regression.classification.parameters",
    "HELD_OUT": "metareg.regression.models.held_out",
}


def parse_assignment(assignment):
    """Convert OBJECT.field=value to a module's relative path and the statement to append to it."""
    target, _, literal = assignment.partition("=")
    name, _, field = target.partition(".")
    if name not in PARAMETER_MODULES:
        sys.exit(f"Unknown parameter object {name!r}. Valid: {', '.join(PARAMETER_MODULES)}.")
    module = PARAMETER_MODULES[name]
    fields = getattr(importlib.import_module(module), name)._fields
    if field not in fields:
        sys.exit(f"{name} has no field {field!r}. Valid: {', '.join(fields)}.")
    try:
        value = ast.literal_eval(literal)
    except SyntaxError, ValueError:
        sys.exit(f"The value of {target} must be a Python literal, not {literal!r}.")
    return module.replace(".", "/") + ".py", f"{name} = {name}._replace({field}={value!r})\n"


def run_with_patch(function, patch):
    """Call `function` in a new process that imports a patched copy of the package.

    Setting an attribute would miss the values that default arguments and cached kernels hold.
    """
    with tempfile.TemporaryDirectory() as directory:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(metareg.__file__).parent, Path(directory, "metareg"), ignore=ignore)
        if patch:
            path, statement = patch
            with Path(directory, path).open("a", encoding="utf-8") as source:
                source.write(statement)
        with (
            mock.patch.object(sys, "path", [directory, *sys.path]),
            mock.patch.dict(os.environ, NUMBA_CACHE_DIR=directory),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            return pool.submit(function).result()


def compute_misclassified_percentages(cases):
    return [100 * np.mean(metareg.fit(X, y).outlier_mask != expected) for X, y, expected in cases]


def measure_error_rates():
    real = [real_tables.as_arrays(table) for _, table in real_tables.load_tables()]
    unmodified = compute_misclassified_percentages((X, y, False) for X, y in real)
    corrupted = [real_tables.inject_errors(X, y, seed) for X, y in real for seed in range(3)]
    corrupted = [(*table, column != real_tables.NO_ERROR) for table, column in corrupted]
    rng, sizes = np.random.default_rng(0), [(30, 3), (100, 5)] * 20
    simulated = [
        detection.generate_case(design, n, p, outlier_fraction, rng)
        for design in detection.DESIGNS
        for outlier_fraction in (0.1, 0.3)
        for n, p in sizes
    ]
    clean = [detection.generate_case("normal", n, p, 0, rng) for n, p in sizes * 10]
    corrupted, simulated, clean = map(
        compute_misclassified_percentages, (corrupted, simulated, clean)
    )
    return {
        "unmodified rows flagged, %": np.mean(unmodified),
        "maximum over tables, %": max(unmodified),
        "misclassified with data-entry errors, %": np.mean(corrupted),
        "misclassified in simulations, %": np.mean(simulated),
        "clean datasets with a false positive, %": 100 * np.mean(np.array(clean) > 0),
    }


if __name__ == "__main__":
    patches = {"none": None} | {each: parse_assignment(each) for each in sys.argv[1:]}
    print_table(
        "The default fit's error rates",
        (
            {"change": assignment} | run_with_patch(measure_error_rates, patch)
            for assignment, patch in patches.items()
        ),
    )
