"""Any input gives a finite fit or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from helpers import LINEAR_METHODS, make_example_data

from metareg import fit


def make_degenerate_column(rng, n):
    candidates = [
        rng.normal(size=n),
        rng.normal(size=n) * 10.0 ** rng.integers(-60, 60),
        rng.standard_cauchy(n) ** 3,
        rng.integers(0, 2, n),
        rng.poisson(0.2, n),
        np.full(n, rng.integers(2)),
        1e9 + np.arange(n),
        np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
    ]
    return candidates[rng.integers(len(candidates))].astype(float)


def has_insufficient_data(method, X):
    """Whether the complete rows `X` are insufficient for `method`."""
    n, p = X.shape
    if method == "lasso":  # Cross-validation needs 3 rows and a non-constant predictor.
        return n < 3 or not np.ptp(X, axis=0).any()
    if method in ("altscm", "sparse-lts"):  # A penalised fit accepts any p.
        return n < 2
    return n < p + 3


@pytest.mark.parametrize("method", LINEAR_METHODS)
def test_any_input_gives_finite_fit_or_too_few_rows_error(method):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        n, p = rng.choice([1, 2, 3, 5, 8, 15, 40]), rng.choice([1, 2, 3, 6, 20])
        table = np.column_stack([make_degenerate_column(rng, n) for _ in range(p + 1)])
        try:
            result = fit(table[:, 1:], table[:, 0], method, fit_intercept=seed % 4 > 0)
        except ValueError as error:
            assert "Too few rows" in str(error), seed
            assert has_insufficient_data(method, table[~np.isnan(table).any(axis=1), 1:]), seed
        else:
            assert np.isfinite([*result.coefficients, result.scale]).all(), seed
            assert "Coefficients" in result.summary()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: fit(np.where(X[7, 1] == X, np.inf, X), y), "row 7, column 'x2' is infinite"),
        (lambda X, y: fit(X[:4], y[:4]), "Too few rows"),
        (lambda X, y: fit(X, y, h=101), "h must be an integer from 5 to 100"),
        (lambda X, y: fit(X, y, h=2), "Too few rows|h must be"),
        (lambda X, y: fit(X, y, "altcsm"), "Did you mean 'altscm'"),
        (lambda X, y: fit(X, y, mu=1), "Valid: h, ridge"),
        (lambda X, y: fit(np.broadcast_to(0.0, (10**6, 10**4)), y), "the limit is"),
        (lambda X, y: fit(*np.broadcast_to(0.0, (2, 6 * 10**7))), "rows, and the limit is"),
        (lambda X, y: fit(pd.DataFrame({"a": [*X[1:, 0], "n.d."]}), y), "Row 99, column 'a'"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(*make_example_data()[:2])


def test_selection_rejects_too_many_predictors():
    table = np.random.default_rng(0).normal(size=(1100, 502))
    with pytest.raises(ValueError, match="at most 500 predictors"):
        fit(table[:, 1:], table[:, 0], "bic", select=True)
