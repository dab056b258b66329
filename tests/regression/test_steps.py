"""`fit(steps=True)`, its standard errors, and the note on a shift in an ordinary fit."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from statsmodels.datasets import nile as statsmodels_nile

from metareg import InvalidDataError, datasets, fit
from metareg.cli import main
from metareg.kernels.steps import whiten_series
from metareg.regression.inference.autoregression import estimate_innovations

TIME = np.arange(200)


def find_steps(y):
    return fit(np.empty((len(y), 0)), y, steps=True).steps.index.tolist()


def has_note(result):
    return any("steps=True" in note for note in result.notes)


def make_frame(slope=0.0):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=200), "z": rng.normal(size=200), "g": rng.choice(list("abc"), 200)},
        pd.date_range("2020", periods=200),
    )
    levels = 7 * (TIME >= 60) - 6 * (TIME >= 140) + slope * TIME
    frame["y"] = frame.x + 2 * (frame.g == "a") + levels + rng.normal(size=200)
    frame.iloc[[20, 100, 101], -1] += 15
    frame.iloc[5, 0] = np.nan
    return frame


@pytest.mark.parametrize("formula", ["flow ~ 1", "flow ~ year"])
def test_nile_has_one_step(formula):
    nile = statsmodels_nile.load().data.rename(columns={"volume": "flow"}).astype({"year": int})
    nile = nile.set_index("year", drop=False)
    result = fit(formula, data=nile, steps=True)
    step = result.steps.loc[1899]
    assert len(result.steps) == 1
    assert step.lower < nile.flow.loc[1899:].mean() - nile.flow.loc[:1898].mean() < step.upper < 0
    assert 1890 < step.earliest <= 1899 <= step.latest < 1910
    assert np.isnan(result.pvalues["step[1899]"])
    assert "1 step in the level" in result.summary().splitlines()[2]
    ordinary = fit(formula, data=nile)
    assert has_note(ordinary)
    assert len(ordinary.notes) == 1
    assert ordinary.steps.empty


@pytest.mark.parametrize(
    "options",
    [{}, {"select": True}, {"weights": 1 + TIME % 2}, {"optimizer": "sa", "evals": 4000}],
)
def test_fit_equals_that_of_the_true_dummies(options):
    frame = make_frame()
    result = fit("y ~ x + z + g", data=frame, steps=True, **options)
    assert result.steps.index.equals(frame.index[[60, 140]])
    assert result.outliers.equals(frame.index[[20, 100, 101]])
    frame = frame.assign(first=1.0 * (TIME >= 60), second=1.0 * (TIME >= 140))
    options = {key: options[key] for key in options.keys() & {"select", "weights"}}
    expected = fit("y ~ x + z + g + first + second", data=frame, **options)
    assert result.steps["size"].tolist() == pytest.approx(expected.params[["first", "second"]])
    new = frame.iloc[:3]
    assert result.predict(new).tolist() == pytest.approx(
        expected.predict(new.assign(first=1, second=1))
    )


def test_unmodelled_trend_does_not_bias_the_sizes(tmp_path):
    frame = make_frame(slope=0.05)
    result = pickle.loads(pickle.dumps(fit(frame, "y", steps=True)))
    assert result.steps["size"].tolist() == pytest.approx([7, -6], abs=0.7)
    assert result.params["trend"] == pytest.approx(0.05, abs=0.01)
    assert result.predict(frame.tail(1)).item() == pytest.approx(result.fittedvalues.iloc[-1])
    assert "The series and its levels" in result.report(tmp_path / "report.html").read_text()


def test_plot_shows_text_labels():
    y = pd.Series(np.random.default_rng(0).normal(size=51), [f"week {k}" for k in range(51)])
    axes = fit("y ~ 1", data=y.to_frame("y"), steps=True).plot("steps").axes[0]
    assert [tick.get_text() for tick in axes.get_xticklabels()][:2] == ["week 0", "week 10"]


def test_plot_draws_the_levels():
    y = 1.0 * (TIME >= 50)
    line = fit(np.empty((200, 0)), y, steps=True).plot("steps").axes[0].lines[0].get_ydata()
    assert line == pytest.approx(np.insert(y, 50, np.nan), nan_ok=True, abs=1e-9)


NULL_SERIES = {
    "random walk": lambda noise: noise.cumsum(),
    "persistent": lambda noise: lfilter([1], [1, -0.9], noise),
    "trend": lambda noise: noise + TIME / 40,
    "curve": lambda noise: noise + ((TIME - 80) / 30) ** 2,
    "sine": lambda noise: noise + 3 * np.sin(TIME / 5),
    "square wave": lambda noise: noise + 6 * (TIME % 24 < 12),
    "heavy tails": lambda noise: noise**3,
    "patch": lambda noise: noise + 6 * (abs(TIME - 90) < 2),
    "change of scale": lambda noise: noise * (1 + 4 * (TIME > 140)),
    "binary": lambda noise: 1.0 * (noise > 0.5),
}


@pytest.mark.parametrize("name", NULL_SERIES)
def test_other_structure_rarely_gives_a_step(name):
    noises = np.random.default_rng(1).normal(size=(10, 200))
    assert sum(bool(find_steps(NULL_SERIES[name](noise))) for noise in noises) <= 1


@pytest.mark.parametrize("name", ["trend", "sine", "square wave", "patch"])
def test_step_is_found_beside_other_structure(name):
    y = NULL_SERIES[name](np.random.default_rng(2).normal(size=200)) + 6 * (TIME >= 125)
    assert find_steps(y) == pytest.approx([125], abs=1)


def test_long_random_walk_under_noise_has_no_step():
    walk, noise = np.random.default_rng(0).normal(size=(2, 10_000))
    assert find_steps(0.3 * walk.cumsum() + noise) == []


def test_steps_do_not_depend_on_units():
    X, y, outliers, _ = datasets.level_shifts(size=6, rho=0.5)
    result, rescaled = fit(X, y, steps=True), fit(1e-6 * X, 1e9 - 1e4 * y, steps=True)
    assert result.steps.index.tolist() == rescaled.steps.index.tolist() == [66, 133]
    assert np.array_equal(result.outlier_mask, outliers)


def test_ar_errors_match_the_sampling_deviation():
    design = np.column_stack([np.ones(4000), np.arange(4000) >= 1500])
    y = lfilter([1], [1, -0.5, -0.2], np.random.default_rng(0).normal(size=4000))
    effects = lfilter([1], [1, -0.5, -0.2], np.linalg.pinv(design)[:, ::-1])
    result = fit(design[:, 1], y, "ols", cov="ar")
    assert result.bse.tolist() == pytest.approx(np.linalg.norm(effects, axis=1), rel=0.12)


def test_innovations_preserve_linear_combinations():
    noise, *effects = np.random.default_rng(0).normal(size=(3, 200))
    errors = lfilter([1], [1, -1.2, 0.6], noise)
    innovations = estimate_innovations(errors, np.full(200, True), 0, 202)
    assert innovations.propagate(effects) @ innovations.values == pytest.approx(effects @ errors)


def test_kalman_filter_matches_cholesky():
    times, columns = np.array([0, 1, 2, 5, 6, 9]), np.random.default_rng(0).normal(size=(6, 2))
    factor = np.linalg.cholesky((0.7 * 0.9 ** abs(times - times[:, None]) + 0.3 * np.eye(6)) / 2)
    log_det = whiten_series(columns, times, np.full(6, 2.0), 0.9, 0.3, out := np.empty((6, 2)))
    assert out == pytest.approx(np.linalg.solve(factor, columns))
    assert log_det == pytest.approx(2 * np.log(factor.diagonal()).sum())


def test_note_needs_a_shift_in_unsorted_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    assert has_note(fit(x, x + noise + 20 * (TIME >= 170)))
    assert not has_note(fit(x, x + noise))
    assert not has_note(fit(*datasets.load("hbk")))
    assert not has_note(fit(x, x + noise.cumsum()))
    assert not has_note(fit(x, np.sort(noise + 8 * (noise > 0))))
    assert not has_note(fit(np.sort(x), noise + 8 * (np.sort(x) > 0)))


def test_invalid_requests_are_named():
    with pytest.raises(InvalidDataError, match="steps=True with 1 predictor needs at least 14"):
        fit(TIME[:10], TIME[:10] ** 2, steps=True)
    with pytest.raises(ValueError, match="steps=True"):
        fit(TIME, TIME**2).plot("steps")


def test_command_finds_the_step_in_a_file_of_one_column(tmp_path, capsys):
    y = np.random.default_rng(0).normal(size=80) + 6 * (np.arange(80) >= 40)
    pd.Series(y, name="flow").to_csv(path := tmp_path / "series.csv", index=False)
    main(["fit", str(path), "--target", "flow", "--steps", "--json"])
    assert [step["row"] for step in json.loads(capsys.readouterr().out)["steps"]] == [41]
