"""Design matrices of formulas, compared with R's, with formulaic's and with NumPy references."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from metareg import InvalidDataError, fit
from metareg.regression.inputs import prepare_inputs
from metareg.tables.data import prepare_listed_columns
from metareg.tables.formula import prepare_formula


def make_table(n=60, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.integers(8, 72, n) / 8,
            "k": rng.integers(1, 120, n),
            "m": rng.permutation(np.resize([1, 2, 3], n)),
            "g": pd.Series(rng.permutation(np.resize(["east", "north", "west"], n)), dtype=object),
            "flag": rng.random(n) < 0.5,
            "day": rng.integers(0, 400, n),
            "y": rng.uniform(1, 9, n),
        }
    )


@pytest.fixture
def table():
    return make_table()


def build_design(formula, table, **context):
    return prepare_formula(formula, table, context, True)


INTEGER_DTYPES = ["int8", "uint8", "int64", "UInt8", "int8[pyarrow]", "float32"]
TEXT_DTYPES = [object, "string", "string[pyarrow]", pd.ArrowDtype(pa.string()), "category"]
DTYPES = {
    "x": ["float32", "float64", "Float64", "double[pyarrow]", object, "string"],
    "k": INTEGER_DTYPES,
    "m": [*INTEGER_DTYPES, "category"],
    "g": [
        *TEXT_DTYPES,
        pd.CategoricalDtype(["absent", "east", "north", "west"]),
        pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())),
    ],
    "flag": [bool, "boolean", "bool[pyarrow]", object],
    "day": ["datetime64[s]", "datetime64[ns]", "timestamp[us][pyarrow]", "date32[pyarrow]"],
}
NUMERIC_TERMS = (
    "{0} log({0}) np.sqrt({0}) poly({0},2) scale({0}) center({0}) bs({0},df=4) I({0}**2)"
)
TERMS = [
    NUMERIC_TERMS.format("{x}").split(),
    [*NUMERIC_TERMS.format("{k}").split(), "I({k}*{k})", "{k}:{x}"],
    ["C({m})", "C({m},contr.sum)", "C({m},Treatment(2))", "C({m}):{x}"],
    ["{g}", "C({g})", "{g}*{flag}", "I({g}=='west')", "({g}+{day})**2"],
    ["{flag}", "{day}"],
]
NAMES = ["Air.Flow", "exp", "scale", "C", "np", "yield", "x", "x2", "`a b`", "`it's (1)`", "y"]


@pytest.mark.parametrize("seed", range(30))
def test_ols_equals_formulaic_with_least_squares(seed):
    rng, table = np.random.default_rng(seed), make_table(90, seed)
    chosen = [rng.choice(TERMS[j]) for j in rng.permutation(5)[: rng.integers(1, 6)]]
    formula = f"{rng.choice(['{y}', 'log({y})'])} ~ {' + '.join(chosen)}{rng.choice(['', ' - 1'])}"
    new = table[:8].assign(x=table.x[8:16].to_numpy(), k=table.k[16:24].to_numpy())
    reference_dtypes = {"k": float, "flag": "category", "day": float}
    y, X = formulaic.model_matrix(
        formula.format(**{name: name for name in table}), table.astype(reference_dtypes), context={}
    )
    inverse = np.linalg.pinv(X.to_numpy(dtype=float))
    slopes = inverse @ y.to_numpy()[:, 0]
    rows = X.model_spec.get_model_matrix(new.astype(reference_dtypes)).to_numpy(dtype=float)

    names = dict(zip(table, rng.permutation(NAMES).tolist(), strict=False))

    def recast_and_rename(frame):
        frame = frame.assign(day=pd.to_datetime(frame.day, unit="D")).sort_values("g")
        frame = frame.astype(
            {name: dtypes[rng.integers(len(dtypes))] for name, dtypes in DTYPES.items()}
        )
        return frame.rename(columns={old: name.strip("`") for old, name in names.items()})

    result = fit(formula.format(**names), recast_and_rename(table), "ols")
    assert len(result.params) == X.shape[1]
    assert result.fittedvalues.sort_index().to_numpy() == pytest.approx(X.to_numpy() @ slopes)
    assert result.predict(recast_and_rename(new)).sort_index().to_numpy() == pytest.approx(
        rows @ slopes
    )
    if np.linalg.matrix_rank(X) == X.shape[1]:
        assert result.coefficients == pytest.approx(slopes, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("I(2 * x^2 + 1)", lambda t: [2 * t.x**2 + 1]),
        ("I(k^-1) + I(k^12)", lambda t: [1 / t.k, t.k**12.0]),
        ("(x + k)^2", lambda t: [t.x, t.k, t.x * t.k]),
        ("sqrt(x) + exp(x) + log10(x)", lambda t: [t.x**0.5, np.exp(t.x), np.log10(t.x)]),
        ("log(x, 2) + log(k, base = 10)", lambda t: [np.log2(t.x), np.log10(t.k)]),
        ("poly(x, 2, raw=TRUE)", lambda t: [t.x, t.x**2]),
        ("m + as.factor(m)", lambda t: [t.m, t.m == 2, t.m == 3]),
        ("m.astype('string')", lambda t: [t.m == 2, t.m == 3]),
        ("np.where(x > 3, 'high', 'low')", lambda t: [t.x <= 3]),
        ("factor(m, c(3, 2, 1))", lambda t: [t.m == 2, t.m == 1]),
        ("relevel(factor(g), ref = 'west')", lambda t: [t.g == "east", t.g == "north"]),
        ("factor(m, c(0, 3, 2, 1))", lambda t: [t.m == 2, t.m == 1]),
        ("I(~flag & (x > 3))", lambda t: [~t.flag & (t.x > 3)]),
        (". - g - day - m", lambda t: [t.x, t.k, t.flag]),
        ("I(flag + flag) + x.clip(2, 5)", lambda t: [2 * t.flag, t.x.clip(2, 5)]),
    ],
)
def test_r_syntax_gives_expected_columns(table, right, expected):
    data, columns = (
        build_design(f"y ~ {right}", table),
        np.column_stack(expected(table)).astype(float),
    )
    assert pytest.approx(columns) == data.X
    assert data.encode(table[7:8]) == pytest.approx(columns[7:8])


def test_left_side_is_arithmetic(table):
    data = build_design("(y - x)^2 / 10 ~ . - g", table)
    assert data.y == pytest.approx((table.y - table.x) ** 2 / 10)
    assert data.names == ["k", "m", "flag", "day"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ k + offset(x)", "offset="),
        ("y ~ . - id", "Unknown column 'id'"),
        ("y ~ log(xx)", "Unknown column 'xx'"),
        ("y ~ Air.Flow", "Unknown column 'Air.Flow'"),
        ("y ~ ns(x, 3)", "calls 'ns'"),
        ("y ~ x | g", "one part"),
        ("y ~ x + (1 | g)", "cannot be applied"),
        ("y ~ as.numeric(g)", r"as.numeric\(g\) is not valid"),
        ("y ~ log(g)", r"log\(g\)"),
        ("y ~ log(-x)", r"Row 0: log\(-x\) is undefined for -7.75"),
        ("y ~ lag(x, 59)", "Too few rows"),
        ("y ~ x.mean()", "one value for each"),
        ("y ~ I((x > 3) + (k > 9))", "arithmetic on true and false"),
        ("y ~ I(x > 3 & k > 9)", r"\(a > 1\) & \(b > 1\)"),
        ("y ~ I(m == '1')", "compares text"),
        ("y ~ x.2", "Unknown column 'x.2'"),
        ("y ~ factor(m, c(1, 2))", "3 is not among the levels"),
        ("~ x", "needs a response"),
        ("g ~ x", "column 'g'.*not a number"),
    ],
)
def test_invalid_formula_is_rejected(table, formula, message):
    with pytest.raises(ValueError, match=message):
        build_design(formula, table)


def test_unknown_level_raises_invalid_data_error(table):
    with pytest.raises(InvalidDataError, match="3 is not among the levels"):
        build_design("y ~ factor(m, c(1, 2))", table)
    data = build_design("y ~ g.str.upper()", table)
    with pytest.raises(InvalidDataError, match="SOUTH"):
        data.encode(table.assign(g="south"))


def test_factor_with_many_levels_has_sparse_design():
    table = make_table(1800).assign(g=[f"level{k % 900}" for k in range(1800)])
    data = build_design("y ~ sqrt(x) + g", table)
    for matrix in data.design, data.encode(table):
        assert (matrix.shape, matrix.nnz) == ((1800, 900), 1800 + 1798)


def test_names_terms_and_references(table):
    table = table.rename(columns={"x": "a b", "k": "Air.Flow", "y": "the y"})
    formula = "`the y` ~ `a b`:g + g + log(`a b`) + log(Air.Flow) + relevel(m, 2)"
    data = build_design(formula, table)
    assert (data.formula, data.target) == (formula, "the y")
    assert list(data.terms) == ["g", "log(`a b`)", "log(Air.Flow)", "relevel(m, 2)", "a b:g"]
    assert [data.names[j] for j in data.terms["g"]] == ["g[T.north]", "g[T.west]"]
    assert data.references == {"g": "east", "relevel(m, 2)": 2}
    assert set(data.encode.columns) == {"a b", "g", "Air.Flow", "m"}


@pytest.mark.parametrize("intercept", [True, False])
def test_column_name_is_never_evaluated(intercept):
    names = ["1/0", "print(1/0)", "a`b", "{1/0}", "a:b", "", "1", 7, "x\n~ y", "_column0_", "y"]
    values = np.random.default_rng(0).normal(size=(30, len(names)))
    table = pd.DataFrame(values, columns=names)
    data = prepare_formula("y ~ .", table, {}, intercept)
    assert data.names == [str(name) for name in names[:-1]]
    assert np.array_equal(data.X, values[:, :-1])
    assert np.array_equal(data.encode(table), data.X)


def test_level_without_fitted_rows_is_not_reference(table):
    table = table.astype({"g": "category"}).assign(y=table.y.where(table.g != "east", -1))
    data = build_design("y.where(y > 0) ~ g", table)
    assert (data.names, len(data.y)) == (["g[T.west]"], 40)


def test_lag_of_incomplete_row_is_missing(table):
    table.loc[5, "x"] = np.nan
    data = build_design("y ~ lag(x)", table)
    assert data.X[:, 0] == pytest.approx(table.x.shift()[data.used])
    assert data.encode(table[:3])[1:, 0] == pytest.approx(table.x[:2])


def subtract_previous(values):
    return values - np.append(np.nan, values[:-1])


@pytest.mark.parametrize(
    ("term", "compute_column"),
    [
        ("lag(x)", lambda t: t.x.shift()),
        ("x.shift(-2)", lambda t: t.x.shift(-2)),
        ("log(lag(x))", lambda t: np.log(t.x.shift())),
        ("x.diff()", lambda t: t.x.diff()),
        ("I(x.diff() > 0)", lambda t: np.sign(t.x.diff()).clip(0)),
        ("subtract_previous(x)", lambda t: t.x.diff()),
        ("I(x.rolling(3).mean())", lambda t: t.x.rolling(3).mean()),
        ("I(x.groupby(g).shift(1))", lambda t: t.x.groupby(t.g).shift()),
        ("I(lag(x) > 4)", lambda t: (t.x > 4).where(t.x.notna()).shift().astype(float)),
        ("lag(x > 4)", lambda t: (t.x > 4).where(t.x.notna()).shift().astype(float)),
        ("center(lag(x))", lambda t: t.x.shift() - t.x.shift().drop([12, 20, 27, 40]).mean()),
    ],
)
def test_term_that_depends_on_row_order_reads_excluded_rows(table, term, compute_column):
    table.loc[5, "x"] = table.loc[12, "y"] = table.loc[20, "k"] = np.nan
    weights = np.where(table.index == 40, 0, 1)
    context, options = {"subtract_previous": subtract_previous}, {"drop": [27], "weights": weights}
    actual, _ = prepare_inputs(f"y ~ k + {term}", None, table, True, context, **options)
    table["z"] = compute_column(table)
    expected, _ = prepare_inputs("y ~ k + z", None, table, True, {}, **options)
    assert actual.used.tolist() == expected.used.tolist()
    assert pytest.approx(expected.X) == actual.X


@pytest.mark.parametrize(
    "term",
    ["I(x > np.median(x))", "scale(x - x.mean())", "bs(x, df=4)", "x.astype(int)", "log(x) + g"],
)
def test_other_terms_ignore_excluded_rows(table, term):
    table = table.astype({"x": object})
    table.loc[5, "x"], table.loc[12, "y"], table.loc[20, ["x", "g"]] = None, np.nan, [-1e6, "a"]
    table.loc[27, "x"] = "illegible"
    actual, _ = prepare_inputs(f"y ~ {term}", None, table, True, {}, drop=[20, 27])
    expected = build_design(f"y ~ {term}", table.drop([5, 12, 20, 27]))
    assert actual.names == expected.names
    assert pytest.approx(expected.X) == actual.X


@pytest.mark.parametrize(
    "term",
    ["log(x)", "sqrt(x):g", "I(x^0.5)", "np.log1p(x)", "scale(log(x))", "lag(log(x))", "root(x)"],
)
def test_value_outside_the_domain_is_rejected(table, term):
    table.loc[3, "x"], table.loc[1, "y"] = -2, np.nan
    with pytest.raises(InvalidDataError, match=r"Row 103: .* is undefined for -2\.0"):
        build_design(f"y ~ {term}", table.set_axis(table.index + 100), root=lambda v: np.sqrt(v))


def test_infinity_in_an_interaction_is_rejected(table):
    table.loc[3, "x"] = 0
    with pytest.raises(InvalidDataError, match=r"log\(x\)"):
        build_design("y ~ log(x):g", table)


def test_boolean_names(table):
    data = build_design("y ~ x * flag + I(k > 9)", table)
    assert (data.names, data.references) == (["x", "flag", "I(k > 9)", "x:flag"], {})
    assert data.encode(table.astype({"flag": int})) == pytest.approx(data.X)
    data, _ = prepare_inputs("y ~ flag + x", None, table, False, {})
    assert data.names == ["flag[False]", "flag[True]", "x"]


R_REFERENCE = json.loads((Path(__file__).parents[1] / "reference/model_matrices.json").read_text())


@pytest.mark.parametrize("formula", R_REFERENCE["models"])
def test_design_matches_r(formula):
    expected = R_REFERENCE["models"][formula]
    data, _ = prepare_inputs(formula, None, pd.DataFrame(R_REFERENCE["data"]), True, {})
    X = np.column_stack([np.ones((len(data.y), int(data.fit_intercept))), data.X])
    assert X.shape[1] == np.linalg.matrix_rank(X) == expected["rank"]
    assert X @ np.linalg.lstsq(X, data.y)[0] == pytest.approx(expected["fitted"], abs=1e-5)
    if "column_sums" in expected:
        sums = np.sort(np.flatnonzero(data.used) @ X + X.sum(axis=0))
        assert sums == pytest.approx(expected["column_sums"], abs=1e-5)


def test_columns_shadow_context_and_context_vectors_become_columns(table):
    table.loc[3, "x"] = np.nan
    z = np.arange(60.0)
    for vector in z, pd.Series(z)[::-1]:
        data = build_design("y ~ center(x) + I(x * z)", table, x=z, z=vector, center=3)
        expected = np.column_stack([table.x - table.x.mean(), table.x * z])
        assert pytest.approx(np.delete(expected, 3, axis=0)) == data.X
    with pytest.raises(ValueError, match="no column 'z'"):
        data.encode(table)
    with pytest.raises(ValueError, match="row labels"):
        build_design("y ~ z", table, z=pd.Series(z, range(1, 61)))


@pytest.mark.parametrize("term", ["I(x - x.mean())", "I(m / m.max())", "x.cumsum()"])
def test_term_that_depends_on_other_rows_rejects_new_rows(table, term):
    data = build_design(f"y ~ {term}", table.sort_values("m", ascending=False))
    with pytest.raises(ValueError, match=r"center\(x\)"):
        data.encode(table[:5])


def test_mutating_transform_does_not_modify_frame(table):
    def clip_in_place(values):
        values[values > 3] = 3
        return values

    before = table.copy()
    data = build_design("y ~ clip_in_place(x)", table, clip_in_place=clip_in_place)
    assert data.X[:, 0] == pytest.approx(before.x.clip(upper=3))
    assert table.equals(before)


@pytest.mark.parametrize("term", ["g", "factor(g)", "factor(m)", "g.astype('category')"])
def test_new_rows_with_subset_of_levels_use_fitted_encoding(table, term):
    data = build_design(f"y ~ log(x) * {term}", table)
    rows = ((table.g != "east") & (table.m != 1)).to_numpy()
    assert data.encode(table[rows]) == pytest.approx(data.X[rows])


def test_fit_pickles_only_used_variables_and_loads_in_subprocess(table):
    powers, unused = [2], np.zeros(10**6)

    def apply_power(values):
        return values ** powers[0]

    result = fit("y ~ apply_power(x) + np.log(k) + poly(day, 2) + C(g)", table, "ols")
    expected = result.fittedvalues.to_numpy()
    powers[0] = 3
    assert result.predict(table).to_numpy() == pytest.approx(expected)
    stored = pickle.dumps((result, table))
    assert len(stored) < unused.nbytes / 10
    code = "import pickle, sys; f, t = pickle.load(sys.stdin.buffer); print(f.predict(t).iloc[0])"
    process = subprocess.run(
        [sys.executable, "-c", code], input=stored, capture_output=True, check=True
    )
    assert float(process.stdout) == pytest.approx(expected[0])


@pytest.mark.parametrize("formula", ["y ~ g + x + flag", "k~.", "y ~ m"])
@pytest.mark.parametrize("intercept", [True, False])
def test_column_list_fast_path_matches_formulaic(table, formula, intercept):
    table.loc[4, "x"] = np.nan
    table = table if intercept else table.astype({"flag": int})
    listed = prepare_listed_columns(formula, table, intercept)
    parsed = prepare_formula(formula, table, {}, intercept)
    for name in "names", "target", "terms", "references":
        assert getattr(listed, name) == getattr(parsed, name)
    for name in "X", "y", "used":
        assert np.array_equal(getattr(listed, name), getattr(parsed, name))


@pytest.mark.parametrize("formula", ["y ~ x + x", "y ~ y + x", "y ~ x - 1", "y ~ x:g", "-y ~ x"])
def test_other_formulas_skip_fast_path(table, formula):
    assert prepare_listed_columns(formula, table, True) is None
