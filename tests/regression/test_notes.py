"""A fit's notes on violated model assumptions."""

import numpy as np
import pandas as pd
import pytest

from metareg import fit


def make_frame(response, n=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"dose": rng.uniform(1, 5, n), "age": rng.normal(size=n)})
    frame["sex"] = rng.choice(["f", "m"], n)
    return frame.assign(gain=response(frame, rng.normal(size=n)))


def compute_linear_mean(d):
    return 2 * d.dose + d.age


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (
            lambda d, e: compute_linear_mean(d) - (d.dose - 3) ** 2 + e,
            "gain follows a curve in dose.",
        ),
        (
            lambda d, e: compute_linear_mean(d) * (1 + (d.sex == "m")) + e - 20,
            "sex[T.m] follow another line",
        ),
        (lambda d, e: d.age + d.dose * e, "spread of gain grows with dose"),
        (
            lambda d, e: compute_linear_mean(d) + e * (1 + 3 * (d.sex == "m")),
            "larger in the rows of sex[T.m]",
        ),
        (lambda d, e: np.exp(0.4 * (compute_linear_mean(d) + e)), "Try the log of gain"),
        (lambda d, e: compute_linear_mean(d) - np.exp(0.6 * e), "as far below"),
        (lambda d, e: compute_linear_mean(d) + e * np.exp(0.7 * np.roll(e, 1)), "heavy tails"),
        (lambda d, e: 1.0 * (compute_linear_mean(d) + e > 6), "gain is binary"),
        (lambda d, e: np.round(d.dose + 0.7 * e).clip(1, 5), "whole numbers, from 1 to 5"),
        (lambda d, e: np.maximum(compute_linear_mean(d) + e, 5), "a floor at 5"),
        (lambda d, e: compute_linear_mean(d) + e + 30 * (d.index < 40), "The 40 outliers agree"),
    ],
)
def test_each_model_violation_has_a_note(response, expected):
    result = fit(make_frame(response), "gain")
    assert expected in " ".join(result.notes)
    assert expected in " ".join(result.summary().split()).split("Coefficients")[0]


def test_gaussian_data_and_scattered_outliers_give_no_note():
    for seed in range(10):
        frame = make_frame(lambda d, e: compute_linear_mean(d) + e, 100, seed)
        assert fit(frame, "gain").notes == []
        frame.loc[:7, "gain"] += [20, -30, 45, 90, -15, 60, -70, 25]
        assert fit(frame, "gain").notes == []


def test_significant_but_negligible_nonlinearity_gives_no_note():
    frame = make_frame(lambda d, e: compute_linear_mean(d) + 0.12 * (d.dose - 3) ** 2 + e, 3000)
    assert fit("gain ~ dose + age + I(dose**2)", frame, "ols").pvalues.iloc[-1] < 1e-6
    assert fit(frame, "gain").notes == []


def test_log_is_not_advised_for_negative_response():
    notes = " ".join(
        fit(make_frame(lambda d, e: np.exp(0.4 * (compute_linear_mean(d) + e)) - 9), "gain").notes
    )
    assert "spread" in notes
    assert "log of gain" not in notes


@pytest.mark.parametrize("method", ["auto", "ols", "bic"])
def test_singleton_level_has_a_note(method):
    frame = make_frame(lambda d, e: compute_linear_mean(d) + e, 40).rename(index={7: "lone"})
    frame.loc["lone", "sex"] = "x"
    (note,) = fit(frame, "gain", method).notes
    assert note.startswith("Nothing can check 1 row: lone.")


def test_level_with_inconsistent_rows_has_a_note():
    frame = make_frame(lambda d, e: compute_linear_mean(d) + e, 60)
    frame.loc[[3, 4], "sex"] = "x"
    frame.loc[3, "gain"] += 40
    notes = " ".join(fit(frame, "gain").notes)
    assert "sex[T.x] contradict each other" in notes
    assert "3, 4" in notes
