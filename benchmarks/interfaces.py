"""Start-up, and the growth of every method, model and optimizer from 1,000 to 10,000 rows.

Name the sections to run, or none for all. Memory is the peak that Python and NumPy allocate in the
function and the estimator, and the whole process's in the command. Both sides of each ratio are
timed in turns.
"""

from common import (  # isort: skip
    measure_interleaved,
    measure_peak_megabytes,
    measure_process,
    print_table,
    time_call,
)

import argparse
import math
import os
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from metareg import datasets, estimators, fit, registry
from metareg.problems import CRITERIA
from metareg.regression.methods import METHODS

NUMPY, PEERS = "numpy", "pandas, sklearn.linear_model"  # The imports to compare with
COMPARISON = ["compare", "hbk", "--problem=altscm", "--optimizers=deap-ga,pymoo-ga,sa"]
PREDICTOR_COUNT = 8
GROWTH_COLUMNS = [
    "function, ms",
    "function, MB",
    "estimator, ms",
    "estimator, MB",
    "command, s",
    "command, MB",
]
ESTIMATORS = {
    "auto": estimators.RobustRegressor,
    "lts": estimators.LTSRegressor,
    "mm": estimators.MMRegressor,
    "altscm": estimators.ALTSCMRegressor,
    "sparse-lts": estimators.SparseLTSRegressor,
    **{name: partial(estimators.DummySelectionRegressor, name) for name in CRITERIA},
}
METHOD_OPTIONS = {"trimmed-likelihood": {"family": "poisson"}}
MODELS = [  # The options of `fit`, and the equivalent estimator
    ({"family": "poisson"}, estimators.RobustPoissonRegressor),
    ({"family": "binomial"}, estimators.RobustLogisticRegression),
    ({"steps": True}, partial(estimators.RobustRegressor, steps=True)),
    ({"select": True}, partial(estimators.RobustRegressor, select=True)),
]


def write_dataset(n, directory, options):
    """Simulate a table that suits these `options` of `fit`, and write it as a CSV file."""
    if "family" in options:
        X, y, *_ = datasets.generalized(n, PREDICTOR_COUNT, options["family"], seed=n)
    elif "steps" in options:
        X, y, *_ = datasets.level_shifts(n, PREDICTOR_COUNT, seed=n)
    else:
        X, y, *_ = datasets.contaminated(n, PREDICTOR_COUNT, 0.1, seed=n)
    table, path = pd.DataFrame(X).add_prefix("x").assign(y=y), Path(directory, f"{n}.csv")
    table.to_csv(path, index=False)
    return X, y, path


def measure_interfaces(table, method, estimator, options):
    """Measure one fit through each interface, in the order of `GROWTH_COLUMNS`."""
    X, y, path = table
    calls = [partial(fit, X, y, method, **options), estimator and (lambda: estimator().fit(X, y))]
    measurements = []
    for call in calls:
        megabytes = measure_peak_megabytes(call) if call else math.nan  # It also warms up.
        measurements += [1e3 * time_call(call)[1] if call else math.nan, megabytes]
    flags = [f"--{name}" if v is True else f"--{name}={v}" for name, v in options.items()]
    arguments = ["-m", "metareg", "fit", path, "--target=y", f"--method={method}", *flags]
    return [*measurements, *measure_process(*arguments)]


def measure_growth(label, row_count, directory, method, estimator, options):
    tables = (write_dataset(n, directory, options) for n in (row_count, 10 * row_count))
    small, large = measure_interleaved(
        *(partial(measure_interfaces, table, method, estimator, options) for table in tables),
        rounds=2,
    )
    pairs = {
        name: "" if math.isnan(before) else f"{before:.3g} → {float(f'{after:.3g}'):g}"
        for name, before, after in zip(GROWTH_COLUMNS, small, large, strict=True)
    }
    return {"name": label, **pairs, "worst growth": pd.Series(large / small).max()}


def print_growth(title, list_cases, row_count, directory):
    rows = [measure_growth(label, row_count, directory, *case) for label, *case in list_cases()]
    sizes = f"{row_count:,} → {10 * row_count:,} rows of {PREDICTOR_COUNT} predictors"
    print_table(f"{title}, {sizes}", rows)


def list_method_cases():
    return [(name, name, ESTIMATORS.get(name), METHOD_OPTIONS.get(name, {})) for name in METHODS]


def list_model_cases():
    return [
        (", ".join(f"{k}={v!r}" for k, v in options.items()), "auto", estimator, options)
        for options, estimator in MODELS
    ]


def list_optimizer_cases():
    names = [name for name in registry.names() if not registry.get(name).multi_objective]
    return [(name, "lts", None, {"optimizer": name, "evals": 1000}) for name in names]


def time_command(list_arguments, directory, cache_directory=None):
    """Time a new Python process. Without `cache_directory`, it has no compiled kernels."""
    cache_directory = cache_directory or tempfile.mkdtemp(dir=directory)
    return measure_process(*list_arguments(), NUMBA_CACHE_DIR=cache_directory)[0]


def compare_with_import(label, list_arguments, modules, directory, cache_directory, rounds):
    seconds, import_seconds = measure_interleaved(
        partial(time_command, list_arguments, directory, cache_directory),
        lambda: measure_process("-c", f"import {modules}")[0],
        rounds=rounds,
    )
    ratio = seconds / import_seconds
    return {"what": label, "seconds": seconds, "ratio": ratio, "to importing": modules}


def measure_command(label, list_arguments, directory):
    """Compare a command with importing `PEERS`: warm, and on a first run."""

    def list_python_arguments():
        return ["-m", "metareg", *list_arguments()]

    compare = partial(
        compare_with_import,
        list_arguments=list_python_arguments,
        modules=PEERS,
        directory=directory,
    )
    warm_cache = tempfile.mkdtemp(dir=directory)
    time_command(list_python_arguments, directory, warm_cache)
    return [
        compare(f"{label}, first run", cache_directory=None, rounds=2),
        compare(f"{label}, warm", cache_directory=warm_cache, rounds=5),
    ]


def print_comparison(row_count, directory):
    def list_arguments():
        return [*COMPARISON, "--out", tempfile.mkdtemp(dir=directory)]

    print_table("Comparison", measure_command("The README's comparison", list_arguments, directory))


def print_start_up(row_count, directory):
    path = write_dataset(100, directory, {})[2]
    commands = {
        "import metareg": ["-c", "import metareg"],
        "metareg --help": ["-m", "metareg", "--help"],
    }
    rows = [
        compare_with_import(label, arguments.copy, NUMPY, directory, directory, rounds=9)
        for label, arguments in commands.items()
    ]
    rows += measure_command("metareg fit hbk", lambda: ["fit", "hbk"], directory)
    rows += measure_command(
        "metareg fit of a CSV file", lambda: ["fit", path, "--target=y"], directory
    )
    print_table("Start-up", rows)


SECTIONS = {
    "comparison": print_comparison,
    "start-up": print_start_up,
    "methods": partial(print_growth, "Methods", list_method_cases),
    "models": partial(print_growth, "Models", list_model_cases),
    "optimizers": partial(
        print_growth, "Optimizers on LTS with 1,000 evaluations", list_optimizer_cases
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=list(SECTIONS))
    parser.add_argument("--rows", type=int, default=1000, help="the smaller table's row count")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        # An installed package has bytecode. Without it, imports are slow and the ratios too low.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(directory, "bytecode"))
        for section in options.sections or SECTIONS:
            SECTIONS[section](options.rows, directory)
