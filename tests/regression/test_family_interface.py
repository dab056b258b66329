"""Binomial and Poisson fits as users call them: inputs, predictions, summaries and plots."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import metareg
from metareg import InvalidDataError, cli, fit


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(3), 150
    x, years, total = rng.normal(size=n), rng.uniform(1, 4, n), rng.integers(5, 20, n)
    successes = rng.binomial(total, expit(0.8 * x))
    return pd.DataFrame(
        {
            "x": x,
            "g": rng.choice(list("abc"), n),
            "years": years,
            "claims": rng.poisson(years * np.exp(0.5 + 0.4 * x)),
            "total": total,
            "successes": successes,
            "failures": total - successes,
            "answer": np.where(rng.random(n) < expit(x), "yes", "no"),
        }
    )


def fit_reference(frame, result, response, family, **options):
    weights = result.rows.weight.to_numpy()
    model = sm.GLM(response, sm.add_constant(frame.x), family, var_weights=weights, **options)
    return model.fit(tol=1e-12)


def test_offset_in_a_formula_equals_the_argument(frame):
    result = fit("claims ~ x + offset(log(years))", data=frame, family="poisson", h=1.0)
    offset = np.log(frame.years)
    expected = fit_reference(frame, result, frame.claims, sm.families.Poisson(), offset=offset)
    by_argument = fit(frame[["x"]], frame.claims, family="poisson", offset=offset, h=1.0)
    assert result.coefficients == pytest.approx(expected.params.to_numpy())
    assert by_argument.coefficients == pytest.approx(result.coefficients)
    assert result.fittedvalues.to_numpy() == pytest.approx(expected.fittedvalues.to_numpy())
    assert result.rsquared == pytest.approx(1 - expected.deviance / expected.null_deviance)
    restored = pickle.loads(pickle.dumps(result))
    assert restored.predict(frame[:4]).to_numpy() == pytest.approx(result.fittedvalues[:4])
    with pytest.raises(ValueError, match="offset"):
        result.predict(frame[["x"]])


@pytest.mark.parametrize(
    "formula", ["claims ~ offset(years) + x", "claims ~ x + offset(years / 2) + offset(years / 2)"]
)
def test_offset_in_a_linear_formula(frame, formula):
    expected = fit("claims ~ x", data=frame, offset="years")
    assert fit(formula, data=frame).coefficients == pytest.approx(expected.coefficients)


def test_cbind_equals_trials(frame):
    result = fit("cbind(successes, failures) ~ x", data=frame, family="binomial", h=1.0)
    response = frame[["successes", "failures"]]
    expected = fit_reference(frame, result, response, sm.families.Binomial())
    by_name = fit(frame[["x", "total"]], frame.successes, family="binomial", trials="total", h=1.0)
    assert result.coefficients == pytest.approx(expected.params.to_numpy())
    assert by_name.coefficients == pytest.approx(result.coefficients)
    assert result.resid.to_numpy() == pytest.approx(
        frame.successes / frame.total - expected.fittedvalues
    )


def test_two_labels_are_coded_in_sorted_order(frame):
    expected = fit(frame[["x"]], frame.answer == "yes", family="binomial").coefficients
    for result in (
        fit("answer ~ x", data=frame, family="binomial"),
        fit(frame[["x", "answer"]], "answer", family="binomial"),
        fit(frame.x.to_numpy(), frame.answer.tolist(), family="binomial"),
        fit(frame[["x"]], frame.answer.astype("category"), family="binomial"),
    ):
        assert result.coefficients == pytest.approx(expected)
        assert "= yes on" in result.summary()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("claims ~ x", {"family": "binomial"}, r"Row \d+, column 'claims'.*trials="),
        ("years ~ x", {"family": "poisson"}, "Row 0, column 'years'.*not a count"),
        ("I(-1 - claims) ~ x", {"family": "poisson"}, "Row 0.*not a count"),
        ("total ~ x", {"family": "binomial", "trials": 12}, r"Row \d+, column 'total'"),
        ("answer ~ x", {}, "Row 0, column 'answer'.*family='binomial'"),
        ("g ~ x", {"family": "binomial"}, "two labels.*has 3"),
    ],
)
def test_response_outside_the_range_is_refused(frame, formula, options, message):
    with pytest.raises(InvalidDataError, match=message):
        fit(formula, data=frame, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poison"}, "poisson"),
        ({"family": "poisson", "trials": "total"}, "family='binomial'"),
        ({"family": "poisson", "method": "mm"}, "linear model"),
        ({"family": "poisson", "steps": True}, "steps"),
        ({"method": "trimmed-likelihood"}, "family="),
    ],
)
def test_incompatible_options_are_refused(frame, options, message):
    with pytest.raises(ValueError, match=message):
        fit("claims ~ x", data=frame, **options)


def test_predictions_on_both_scales(frame):
    result, new = fit("answer ~ x + g", data=frame, family="binomial"), frame[:5]
    linear = result.predict(new, "confidence", which="linear")
    design = np.c_[np.ones(5), new.x, new.g == "b", new.g == "c"]
    design = pd.DataFrame(design, columns=["Intercept", "x", "g[T.b]", "g[T.c]"])
    assert linear.prediction.to_numpy() == pytest.approx(design @ result.params[design.columns])
    assert result.predict(new, "confidence").to_numpy() == pytest.approx(expit(linear.to_numpy()))


def test_prediction_intervals_cover_overdispersed_counts():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    y = rng.poisson(np.exp(3 + 0.5 * x) * rng.gamma(3, 1 / 3, 4000))
    bounds = fit(x[:500], y[:500], family="poisson").predict(x[500:], "prediction", 0.9)
    assert 0.87 < np.mean((bounds.lower <= y[500:]) & (y[500:] <= bounds.upper)) < 0.95


def test_outlier_has_its_cell_and_every_plot_draws(frame, tmp_path):
    frame = frame.assign(claims=frame.claims.mask(frame.index == 7, 900))
    result = fit("claims ~ x + g + offset(log(years))", data=frame, family="poisson")
    row = result.rows.loc[7]
    assert (row.status, row.column, row.value) == ("outlier", "claims", 900)
    assert row.expected == pytest.approx(result.fittedvalues[7])
    assert result.influence.cooks_d.idxmax() == 7
    assert "rate ratio" in result.summary()
    assert [len(result.plot(kind).axes) for kind in (None, "qq", "residuals")] == [4, 1, 2]
    assert result.report(tmp_path / "report.html").read_text().count("<img") == 2


def test_linear_notes_name_the_families(frame):
    assert "family='binomial'" in fit(frame[["x"]], frame.answer == "yes").notes[0]
    assert "family='poisson'" in fit("claims ~ x", data=frame).notes[0]


def test_command_reads_labels_and_trials(frame, tmp_path, capsys):
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    common = ["fit", str(path), "--json", "--family", "binomial", "--predictors", "x"]
    for arguments, formula in [
        (["--target", "answer"], "answer ~ x"),
        (["--target", "successes", "--trials", "total"], "cbind(successes, failures) ~ x"),
    ]:
        cli.main([*common, *arguments])
        coefficients = json.loads(capsys.readouterr().out)["coefficients"]
        assert coefficients == pytest.approx(dict(fit(formula, frame, family="binomial").params))


def test_compare_methods_predicts_the_mean(frame):
    methods = {"poisson": ("auto", {"family": "poisson"}), "linear": "ols"}
    table = {"claims": (frame[["x", "years"]], frame.claims)}
    errors = metareg.compare_methods(table, methods, replications=2).runs
    errors = errors.groupby("method").prediction_error.mean()
    assert errors["poisson"] == pytest.approx(errors["linear"], rel=0.2)
