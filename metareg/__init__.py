"""Regression with outliers and collinearity, and a test bench for the optimizers that solve it."""

# All are lazy, so that `import metareg` and `metareg --help` stay instant.
lazy from importlib.metadata import version as _version

lazy from metareg import datasets, estimators, problems, testing
lazy from metareg import optimizers as optimizers
lazy from metareg import regression as regression
lazy from metareg import study as study
lazy from metareg.optimizers import minimize, register, registry
lazy from metareg.problems import register_problem
lazy from metareg.regression import fit
lazy from metareg.study import compare, compare_methods
lazy from metareg.study.families import family
lazy from metareg.study.study_file import read_study
lazy from metareg.study.suites.suite import load_suite
lazy from metareg.study.tuning import tune
lazy from metareg.support.errors import InvalidDataError, UnsupportedProblemError
lazy from metareg.tables.files.roles import read_table

__all__ = [
    "InvalidDataError",
    "UnsupportedProblemError",
    "compare",
    "compare_methods",
    "datasets",
    "estimators",
    "family",
    "fit",
    "load_suite",
    "minimize",
    "problems",
    "read_study",
    "read_table",
    "register",
    "register_problem",
    "registry",
    "testing",
    "tune",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return _version("metareg")
    raise AttributeError(f"module 'metareg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
