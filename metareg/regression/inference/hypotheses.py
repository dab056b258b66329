"""Wald tests of linear hypotheses about the coefficients."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc
lazy from formulaic.errors import FormulaicError
lazy from formulaic.utils.constraints import LinearConstraints

from metareg.regression.inference.covariance import Covariance
from metareg.support.arrays import Floats
from metareg.support.checks import build_unknown_name_error


class WaldTest(NamedTuple):
    """An F statistic, its numerator's and denominator's degrees of freedom, and its p-value."""

    statistic: float
    df: int
    df_resid: float
    p_value: float


def _parse_hypothesis(hypothesis: Any, names: Sequence[Any]) -> tuple[Floats, Floats]:
    """Find R and r such that the hypothesis is Rβ = r."""
    # A term's name can hold operators, as "I(x - 1)" does, so each is replaced by an identifier.
    aliases = {str(name): f"b_{j}_" for j, name in enumerate(names)}
    choices = "|".join(map(re.escape, sorted(aliases, key=len, reverse=True)))
    pattern = re.compile(rf"`?(?<![\w.])({choices})(?![\w.])`?")
    if isinstance(hypothesis, list) and all(isinstance(part, str) for part in hypothesis):
        hypothesis = ", ".join(hypothesis)
    spec: Any
    variables, used = list(aliases.values()), np.arange(len(names))
    if isinstance(hypothesis, str):
        for word in re.findall(r"(?<![\w.])[^\W\d][^\s,=+*/-]*", pattern.sub(" ", hypothesis))[:1]:
            raise build_unknown_name_error("term", word, names)
        spec = pattern.sub(lambda found: aliases[found[1]], hypothesis)
        # The parser builds an identity matrix of its variables, so it gets only those named.
        used = np.unique(np.array(re.findall(r"b_(\d+)_", spec), dtype=np.intp))
        variables = [f"b_{j}_" for j in used]
    else:
        spec = hypothesis if isinstance(hypothesis, tuple) else np.atleast_2d(hypothesis)
    try:
        parsed = LinearConstraints.from_spec(spec, variables)
    except FormulaicError, RuntimeError, ValueError:
        raise ValueError(
            f"{hypothesis!r} is no linear hypothesis about {len(names)} coefficients. Write one "
            "such as 'a = b' or 'a = 0, 2 * b + c = 1'."
        ) from None
    matrix = np.zeros((parsed.n_constraints, len(names)))
    matrix[:, used] = parsed.constraint_matrix
    return matrix, np.array(parsed.constraint_values, float)


def run_wald_test(
    hypothesis: Any, terms: pd.Index, coefficients: Floats, covariance: Covariance
) -> WaldTest:
    """Test a hypothesis in any of the forms that `Fit.wald_test` takes."""
    matrix, values = _parse_hypothesis(hypothesis, list(terms))
    for name in terms[matrix.any(axis=0) & (covariance.df == 0)][:1]:
        raise ValueError(f"{name!r} was left out of the fit, so it cannot be tested.")
    return _test_restrictions(matrix, values, coefficients, covariance)


def run_term_tests(
    terms: Mapping[Any, Sequence[int]],
    slope_start: int,
    coefficients: Floats,
    covariance: Covariance,
    max_df: int,
) -> pd.DataFrame:
    """Test that the slopes of each term's columns are 0, unless they are more than `max_df`."""
    tests = []
    for columns in terms.values():
        indices = np.add(columns, slope_start)
        indices = indices[covariance.df[indices] > 0]
        if len(indices) > max_df:
            tests.append(WaldTest(np.nan, len(indices), np.nan, np.nan))
            continue
        matrix = 1.0 * (indices[:, None] == np.arange(len(coefficients)))
        tests.append(_test_restrictions(matrix, np.zeros(len(indices)), coefficients, covariance))
    index = pd.Index(list(terms), object, tupleize_cols=False)
    return pd.DataFrame(tests, index, WaldTest._fields)[["df", "statistic", "p_value"]]


def _test_restrictions(
    matrix: Floats, values: Floats, coefficients: Floats, covariance: Covariance
) -> WaldTest:
    """Test that `matrix` times the coefficients is `values`. A repeated restriction counts once."""
    root = covariance.compute_root(matrix)
    errors = np.linalg.norm(root, axis=1)
    df_resid = float(covariance.df[matrix.any(axis=0)].min(initial=covariance.df.max()))
    if not len(errors) or not (errors > 0).all():
        return WaldTest(np.nan, len(errors), df_resid, np.nan)
    axes, lengths, _ = np.linalg.svd(root / errors[:, None], full_matrices=False)
    df = int(np.count_nonzero(lengths > 1e-7 * lengths[0]))
    if df < np.linalg.matrix_rank(matrix / np.abs(matrix).max(axis=1, keepdims=True)):
        return WaldTest(np.nan, len(errors), df_resid, np.nan)  # As with fewer clusters than terms
    scores = ((matrix @ coefficients - values) / errors) @ axes[:, :df] / lengths[:df]
    statistic = float(scores @ scores / df)
    return WaldTest(statistic, df, df_resid, float(fdtrc(df, df_resid, statistic)))
