"""`fit`: from the user's arguments to a method's task, and from its estimate to a `Fit`."""

import inspect
import math
from functools import partial
from typing import Any

import numpy as np

from metareg.optimizers import Front
from metareg.optimizers.strongest import apply_strongest_settings
from metareg.problems import registry as problems
from metareg.regression.fitted import FittedModel
from metareg.regression.generalized import GeneralizedFittedModel
from metareg.regression.inference.dependence import build_dependence
from metareg.regression.inputs import RowInputs, prepare_inputs
from metareg.regression.methods import METHODS
from metareg.regression.methods.problem import fit_front, fit_problem
from metareg.regression.methods.registry import Method
from metareg.regression.result import Fit
from metareg.regression.steps.saturation import append_steps
from metareg.regression.task import build_task
from metareg.support.checks import check_choice, check_options, get_option_defaults
from metareg.support.errors import format_option
from metareg.tables import Data

FAMILY_METHOD = "trimmed-likelihood"


def fit(
    X: Any,
    y: Any = None,
    method: str | problems.Builder | Front = "auto",
    seed: int | None = 0,
    *,
    data: Any = None,
    fit_intercept: bool = True,
    family: str | None = None,
    trials: Any = None,
    steps: bool = False,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    keep: Any = None,
    drop: Any = None,
    reweight: bool = True,
    noise: str | None = None,
    cov: str | None = None,
    lags: int | None = None,
    point: int | None = None,
    **options: Any,
) -> Fit:
    """Find the outliers in a regression, and fit it without them.

    Parameters
    ----------
    X : array-like, DataFrame or str
        The predictors as an array or a pandas or polars frame, without an intercept column. Text
        and categorical columns become factors. Or a formula, such as ``"y ~ a + C(b)"``.
    y : array-like or str, optional
        The response, or the name of its column in X. Rows with missing values are left out.
    method : str, problem class or Front, default "auto"
        One of ``"auto"``, ``"lts"``, ``"mm"``, ``"altscm"``, ``"mltscm"``, ``"sparse-lts"``,
        ``"lasso"``, ``"ols"``, ``"aic"``, ``"bic"`` and ``"icomp"``. Or a subclass of
        `SubsetProblem`, a function that builds one, or a registered problem's name. It gets the
        data in its own units, and its ``coefficients(mask)`` is the estimator. Or a `Front` that
        was found on the same data, with `point`.
    seed : int or None, default 0
        The same seed gives the same fit. The default method needs none: it gives one result for
        any seed and any order of the rows, unless `optimizer` is given.
    data : DataFrame, optional
        The frame that a formula refers to.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    family : {"gaussian", "binomial", "poisson"}, optional
        Logistic regression of a binary response or of successes, or Poisson regression of counts.
        Of two labels, such as "No" and "Yes", the second in sorted or category order is 1.
    trials : int, array-like or str, optional
        For ``family="binomial"``, the number of trials of which y counts the successes. A formula
        may have ``cbind(successes, failures)`` instead.
    steps : bool, default False
        Whether to find level shifts too, in rows that are in time order. `Fit.steps` lists them,
        and the fit has a column for each. The search's options then apply to the search for steps.
    weights : array-like or str, optional
        The rows' precisions, as in R: a row of weight w has variance σ²/w. A weight of 0 leaves the
        row out. This, `trials` and the next two may name a column, which is then no predictor
        unless a formula names it too.
    offset : array-like or str, optional
        A known part of each fitted value, or with `family` of the linear predictor, such as the
        log of an exposure. A formula may have ``offset(log(t))`` instead.
    cluster : array-like or str, optional
        Each row's group. Standard errors then allow for correlation within groups.
    keep, drop : list of labels or array of bool, optional
        Known inliers, which keep their full weight; and known outliers, which are excluded
        beforehand. They are named as in `Fit.outliers`.
    reweight : bool, default True
        False gives the raw estimator: the fit to exactly the rows that the search keeps. It has no
        standard errors. ``"mm"``, ``"ols"`` and ``"lasso"`` have no raw estimator.
    noise : {"auto", "normal"}, optional
        The inliers' noise, for the methods that trim and reweight. By default, ``"auto"``, its
        scale, skew and tails, and any nonlinearity, are estimated. ``"normal"`` is for noise that
        is known to be Gaussian and homoscedastic.
    cov : {"robust", "classical", "cluster", "hac", "ar"}, optional
        Standard errors that hold under heteroscedasticity; s²(X'X)⁻¹; or those that also hold for
        correlated rows in a cluster, or in a series, by Newey-West or by an autoregression. The
        default is ``"cluster"`` with `cluster`, ``"ar"`` with `steps`,
        ``"classical"`` for ``method="ols"``, and otherwise ``"robust"``.
    lags : int, optional
        For ``cov="hac"``, how many rows apart errors may be correlated. By default
        ``int(4 * (n / 100) ** (2 / 9))``.
    point : int, optional
        For a `Front`, or a problem with several objectives, the row of `Front.table` to fit. The
        fit has exactly that point's rows and predictors, so this implies ``reweight=False``.
        ``Fit.raw.front`` is the front.
    **options
        The method's or problem's options, such as `h`, `ridge`, `mu`, `lam` and `select`, and the
        search's: `optimizer`, `evals`, `seconds` and `workers`, as for `minimize`. A built-in
        black box gets ``init="screened"`` and ``guided=True``, unless they were set.

    Returns
    -------
    Fit
        The outliers, coefficients, inference and diagnostics.

    Notes
    -----
    The default method minimises the sum of the h smallest squared residuals (least trimmed
    squares), with a lasso penalty if the data is wide. From there it fits several mixtures of
    inliers and outliers, and the best classifies the rows. The coefficients are weighted least
    squares on the inliers. The classes of `metareg.problems` give each method's objective.

    References
    ----------
    Rousseeuw (1984). Least median of squares regression. JASA 79:871-880.

    Examples
    --------
    >>> from metareg import datasets
    >>> fit(*datasets.load("wood")).outliers.tolist()
    [3, 5, 7, 18]
    """
    caller = isinstance(X, str) and inspect.currentframe().f_back  # type: ignore[union-attr]
    context = {**caller.f_globals, **caller.f_locals} if caller else {}
    by_row = {"weights": weights, "offset": offset, "cluster": cluster, "keep": keep, "drop": drop}
    table, inputs = prepare_inputs(
        X, y, data, fit_intercept, context, family, trials=trials, **by_row
    )
    options |= {"reweight": reweight, "noise": noise, "cov": cov, "lags": lags, "steps": steps}
    if point is not None:
        options["point"] = point
    return fit_data(table, method, seed, inputs=inputs, **options)


def fit_data(
    data: Data,
    method: str | problems.Builder | Front = "auto",
    seed: int | None = 0,
    optimizer: Any = None,
    evals: int | None = None,
    seconds: float | None = None,
    workers: int | None = None,
    inputs: RowInputs | None = None,
    reweight: bool = True,
    noise: str | None = None,
    cov: str | None = None,
    lags: int | None = None,
    steps: bool = False,
    **options: Any,
) -> Fit:
    """Do the work of `fit` on a table that has already been converted to numbers."""
    n, inputs = len(data.y), inputs or RowInputs()
    name, resolved = _resolve_method(_select_family_method(method, inputs), options)
    reweight = reweight if options.get("point") is None else False
    _check_reweight(reweight, name, resolved, inputs)
    check_choice("noise", "auto" if noise is None else noise, ["auto", "normal"])
    _check_steps(steps, inputs)
    default_cov = "ar" if steps else "classical" if method == "ols" else "robust"
    dependence = build_dependence(cov, lags, inputs.clusters, default_cov, n)
    options = {k: v.item() if isinstance(v, np.generic) else v for k, v in options.items()}
    if isinstance(options.get("h"), float) and 0 < options["h"] <= 1:
        options["h"] = math.ceil(options["h"] * n - 1e-9)  # A fraction of the rows
    if steps:
        data = append_steps(data, inputs, optimizer, evals, seconds, seed, workers)
        optimizer = evals = seconds = None
    # A ridge would shrink the levels' effects too, and a named optimizer needs their columns.
    absorbs = resolved.absorbs and optimizer is None and not options.get("ridge")
    task = build_task(
        data,
        absorbs,
        optimizer=None if optimizer is None else apply_strongest_settings(optimizer),
        evals=evals,
        seconds=seconds,
        seed=seed,
        workers=workers,
        noise=noise or "auto",
        reweight=bool(reweight),
        verified=inputs.verified,
        dependence=dependence,
        **inputs.task_fields,
    )
    estimate = resolved.function(task, **options)
    if noise is not None and estimate.classification.noise is None:
        raise ValueError(
            f"{format_option('noise', noise)} applies only where rows are trimmed and reweighted "
            f"under a linear model, which this {name} fit does not do. Leave it out."
        )
    fitted_class = FittedModel if inputs.family is None else GeneralizedFittedModel
    return Fit(fitted_class(data, estimate, inputs, dependence, name, is_raw=not reweight))


def _select_family_method(method: Any, inputs: RowInputs) -> Any:
    """Return the method of a binomial or count response, which no other method fits."""
    if inputs.family is None and method != FAMILY_METHOD:
        return method
    if inputs.family is None:
        raise ValueError(f"{format_option('method', method)} needs {format_option('family')}.")
    if method not in ("auto", FAMILY_METHOD, problems.BY_NAME[FAMILY_METHOD]):
        raise ValueError(
            f"{format_option('method', method)} fits a linear model, so it cannot be combined with "
            f"{format_option('family', inputs.family.name)}. Leave it out; "
            f"{format_option('h', 1.0)} gives maximum likelihood on all rows."
        )
    return FAMILY_METHOD


def _resolve_method(method: Any, options: dict[str, Any]) -> tuple[str, Method]:
    """Find a method and check its `options`, or else wrap a problem, which checks its own."""
    if isinstance(method, str) and method in METHODS:
        function = METHODS[method].function
        check_options(method, options, get_option_defaults(function, skip=1) if options else ())
        return method, METHODS[method]
    if isinstance(method, Front):
        name = type(method.problem).__name__
        check_options("Front", options, ["point"])
        return name, Method(partial(fit_front, name, method), name, absorbs=False)
    if isinstance(method, str):
        if method not in problems.load_plugins():  # A broken plugin has an error of its own.
            check_choice("method", method, dict.fromkeys([*METHODS, *problems.list_names()]))
        name, method = method, problems.get_builder(method)
    elif callable(method):
        name = getattr(getattr(method, "func", method), "__name__", type(method).__name__)
    else:
        raise ValueError(
            f"method must be a name or a problem class, not a {type(method).__name__} instance."
        )
    return name, Method(partial(fit_problem, name, method), name, absorbs=False)


def _check_steps(steps: Any, inputs: RowInputs) -> None:
    if not isinstance(steps, bool | np.bool):
        raise ValueError(f"steps must be True or False, not {steps!r}.")
    if steps and inputs.family is not None:
        raise ValueError(
            f"{format_option('steps', True)} fits a linear model, so it cannot be combined with "
            f"{format_option('family', inputs.family.name)}."
        )


def _check_reweight(reweight: Any, name: str, method: Method, inputs: RowInputs) -> None:
    if not isinstance(reweight, bool | np.bool):
        raise ValueError(f"reweight must be True or False, not {reweight!r}.")
    if reweight:
        return
    option = format_option("reweight", False)
    if not method.has_raw_estimator:
        raise ValueError(
            f"{option} gives the fit to the rows that a search keeps, and "
            f"{format_option('method', name)} has no such raw estimator. Leave it out."
        )
    if inputs.verified is not None:
        raise ValueError(
            f"{format_option('keep')} readmits rows after the search, so it cannot be combined "
            f"with {option}."
        )
