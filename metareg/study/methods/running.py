"""Fitting every method to every replication of every data set."""

from collections.abc import Iterable
from typing import Any

from metareg.study.execution import execute_study
from metareg.study.methods.data import find_data_source, is_table
from metareg.study.methods.estimators import find_method
from metareg.study.methods.plan import MethodPlan
from metareg.study.methods.study import MethodStudy
from metareg.study.specs import resolve_specs
from metareg.support.checks import check_integer, check_number
from metareg.support.files import FilePath


def compare_methods(
    datasets: Any,
    methods: Any,
    replications: int | Iterable[int] = 100,
    *,
    folds: int = 5,
    trim: float = 0.25,
    out: FilePath | None = None,
    retry_failed: bool = False,
    replace: str | Iterable[str] = (),
    shard: tuple[int, int] | None = None,
    jobs: int = 1,
    scheduler: Any = None,
    progress: bool = True,
) -> MethodStudy:
    """Compare estimators on the same replications of simulated designs and real tables.

    Parameters
    ----------
    datasets : dict or list
        Data sets by label, or a list of them. Each is a function of `seed` that returns
        `datasets.Simulated` or (X, y); a table, as (X, y) or `Simulated`; or the name of a built-in
        generator or table. ``("alma", {"n": [30, 50]})`` is a grid of a generator's arguments.
    methods : dict or list
        Methods by label, or a list of them. Each is a `method` of `fit`, which may be a problem
        class; or a scikit-learn regressor, or its class's name. ``(method, options)`` gives
        options, and an option whose value is a list makes a grid.
    replications : int or iterable of int, default 100
        How many replications, counted from 0, or their numbers, which are their seeds.
    folds : int, default 5
        The number of folds in each replication of a table. A simulation with true coefficients
        holds out a second sample instead.
    trim : float, default 0.25
        The fraction of the largest held-out errors that `trimmed_prediction_error` omits. It
        should be at least the fraction of outliers.
    out : str or path-like, optional
        A directory that stores each run as it ends. Stored runs are reused, after replaying some
        has shown that nothing has changed.
    retry_failed : bool, default False
        Whether to repeat the runs that `out` stores as failed.
    replace : str or iterable of str, optional
        Labels of methods whose runs in `out` are all deleted and run again.
    shard : tuple of int, optional
        ``(k, n)`` executes only the k-th of n equal parts of the runs, as in `compare`.
    jobs : int, default 1
        The number of local processes, or -1 for all cores. Only times depend on it.
    scheduler : str or distributed.Client, optional
        A Dask scheduler's address or client, to use in place of local processes.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    MethodStudy
        The runs, with their tables, tests, plots and report.

    Examples
    --------
    >>> study = compare_methods("contaminated", ["ols", "auto"], 5, progress=False)
    >>> study.summary().method.tolist()
    ['auto', 'ols']
    """
    plan = MethodPlan(
        resolve_specs([datasets] if is_table(datasets) else datasets, find_data_source, "dataset"),
        resolve_specs(methods, find_method, "method"),
        check_integer("folds", folds, 2),
        check_number("trim", trim, 0, 0.5),
    )
    manifest, records = execute_study(
        plan,
        plan.build_manifest(),
        replications,
        out=out,
        retry_failed=retry_failed,
        replace=replace,
        shard=shard,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    return MethodStudy(manifest, records)
