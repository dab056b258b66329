"""Measures and statistical tests, on synthetic runs."""

import io
from contextlib import redirect_stdout

import numpy as np
import pytest
from scipy import stats
from synthetic_studies import build_synthetic_study


def test_gaps_of_negative_and_zero_objectives():
    result = build_synthetic_study(
        {"n": {"a": [-10, -9, 5]}, "z": {"a": [0, 2]}, "k": {"a": [3]}}, {"k": 2}
    )
    assert result.runs.gap.tolist() == pytest.approx([0, 0.1, 1.5, 0, 2, 0.5])


def test_median_interval_and_running_times():
    values = [1, 1, 4, 5, 6, 7, 8, 9, 10, 11]
    result = build_synthetic_study({"p": {"a": values}})
    row = result.summary().iloc[0]
    assert (row.median_low, row.median_high) == tuple(
        stats.quantile_test(values).confidence_interval()
    )
    assert (row["median"], row.success_rate) == (6.5, 0.2)
    assert result.ert().ert_evals[0] == (10 + 20 + 8 * 100) / 2
    assert result.ert(gap=3).ert_seconds[0] == pytest.approx((0.1 + 0.2 + 0.3 + 7) / 3)
    fractions = result.ecdf(targets=[0, 4]).a
    assert (fractions.iloc[-1], fractions.loc[:25].iloc[-1]) == (0.3, 0.2)


def test_pairwise_tests_are_holm_corrected():
    rng = np.random.default_rng(0)
    samples = {
        name: 10 + shift + rng.normal(size=12)
        for name, shift in zip("abc", [0, 0.8, 3], strict=True)
    }
    tests = build_synthetic_study({"p": samples}).tests()
    pairs = [
        (samples[first], samples[second])
        for first, second in zip(tests.optimizer, tests.other, strict=True)
    ]
    raw = np.sort([stats.mannwhitneyu(*pair, method="exact").pvalue for pair in pairs])
    assert np.sort(tests.p_holm) == pytest.approx(np.maximum.accumulate(raw * [3, 2, 1]))
    assert tests.a12.tolist() == pytest.approx([np.less.outer(*pair).mean() for pair in pairs])


def test_too_few_runs_or_problems_are_inconclusive():
    cells = {"a": [1, 1, 1], "b": [2, 2, 2], "c": [3, 3, 3]}
    assert "too few to conclude" in " ".join(build_synthetic_study({"p": cells}).overview().split())
    assert "too few problems to conclude" in " ".join(
        build_synthetic_study(dict.fromkeys("pq", cells)).overview().split()
    )


def test_friedman():
    table = np.random.default_rng(0).random((12, 3)) + np.array([0, 0.4, 1])
    result = build_synthetic_study(
        {str(k): dict(zip("abc", row[:, None], strict=True)) for k, row in enumerate(table)}
    )
    test = result.friedman()
    assert test.p_value == pytest.approx(stats.friedmanchisquare(*table.T).pvalue, abs=1e-3)
    assert test.ranks.tolist() == pytest.approx(stats.rankdata(table, axis=1).mean(axis=0))
    assert "a ranks first" in result.overview()
    assert result.plot("ranks").axes[0].texts


def test_rounding_error_gives_zero_gap():
    assert build_synthetic_study({"p": {"a": [1, 1 + 1e-13]}}).runs.gap.tolist() == [0, 0]


def test_the_verdict_follows_the_corrected_p_value():
    values = np.arange(1.0, 11)
    result = build_synthetic_study({"p": {"a": values, "b": values + 1.5, "c": values + 20}})
    verdicts = result.tests().set_index(["optimizer", "other"]).verdict
    assert (verdicts["a", "b"], verdicts["a", "c"]) == ("no clear difference", "better")
    assert result.summary().best.tolist() == [1, 2.5, 21]


def test_friedman_equals_sign_test_for_two_optimizers():
    result = build_synthetic_study({name: {"a": [1], "b": [2]} for name in "pqrstuv"})
    assert result.friedman().p_value == pytest.approx(2 / 2**7)
    assert result.select(["q", "s"]).runs.problem.tolist() == ["q", "q", "s", "s"]


def get_overview_text(study):
    return " ".join(study.overview(with_plot=True).split())


def test_too_few_runs_follows_the_exact_test():
    verdicts = [
        build_synthetic_study({"p": {"a": [1] * n, "b": [2] * n}}).tests().verdict[0]
        for n in (3, 4)
    ]
    assert verdicts == ["too few runs", "better"]  # 2/20 and 2/70


def test_refused_problem_is_not_tested():
    study = build_synthetic_study({"p": {"a": [1] * 10, "no": [None] * 10}})
    assert study.tests().verdict.tolist() == ["refused"]
    assert "no refused p" in get_overview_text(study)
    assert "significant" not in get_overview_text(study)


def test_refusals_do_not_change_other_ranks():
    cells = {str(k): {"a": [1 + k % 3], "b": [2.5]} for k in range(9)}
    with_refusals = {k: each | {"no": [0 if k == "0" else None]} for k, each in cells.items()}
    assert build_synthetic_study(with_refusals).ranks().equals(build_synthetic_study(cells).ranks())
    two = build_synthetic_study(
        {k: {"a": [1], "no": each["no"]} for k, each in with_refusals.items()}
    )
    assert two.friedman().ranks.to_dict() == {"no": 1, "a": 2}


def test_a_curve_ends_at_the_tables_median():
    study = build_synthetic_study({"p": {"a": [1, 1, 1.14, 1.2]}})
    curve = study.plot().axes[0].lines[0].get_ydata()
    assert curve[-1] == study.summary().median_gap[0] == pytest.approx(0.07)


@pytest.mark.parametrize(
    ("known", "reason", "label"),
    [
        ({}, "evals", "the study's own best"),
        ({"p": 1}, "evals", "the best-known value"),
        ({}, "proved", "the proved optimum"),
    ],
)
def test_every_output_names_the_reference(known, reason, label):
    study = build_synthetic_study(
        {"p": {"a": [1, 2]}}, known, stop_reason=lambda run: reason if run.seed == 1 else "evals"
    )
    labels = [study.plot(kind).axes[0].get_ylabel() for kind in ("convergence", "ecdf")]
    headline = study.overview().sections[0].paragraphs[0]
    assert all(label in each for each in [*labels, headline, study.to_latex()])


def test_structured_marks_and_early_ends_are_per_problem():
    study = build_synthetic_study(
        {name: {"a": [1, 2]} for name in "pq"},
        structured=lambda run: run.key == ("p", "a", 1),
        stop_reason=lambda run: "converged" if run.problem == "q" else "evals",
        n_evals=lambda run: 50 if run.problem == "q" else 100,
    )
    assert study.runs.structured.tolist() == [True, False, False, False]
    table = study.overview().sections[-1].table
    assert (table.optimizer.tolist(), table["ended early"].tolist()) == (["a †", "a"], [0, 2])


def test_a_run_that_leaves_a_few_evaluations_did_not_end_early():
    study = build_synthetic_study(
        {"p": {"a": [1], "b": [2]}},
        stop_reason=lambda run: "converged",
        n_evals=lambda run: {"a": 96, "b": 94}[run.optimizer],
    )
    assert study.summary().ended_early.tolist() == [0, 1]
    assert "ended early" not in get_overview_text(study.select(optimizers="a")).lower()


def test_conclusion_reports_a_leader_without_successes():
    study = build_synthetic_study({"p": {"a": [2, 3], "b": [4, 5]}}, {"p": 1})
    assert "a ranks first, but did not reach the best-known value in 2 runs." in get_overview_text(
        study
    )
    assert "On p, b did not reach" in get_overview_text(study.select(optimizers="b"))


@pytest.mark.parametrize("optimizers", ["a", "ab"])
def test_the_overview_of_many_problems_is_short(optimizers):
    cells = {f"p{k}": dict.fromkeys(optimizers, (1, 2)) for k in range(70)}
    overview = build_synthetic_study(cells, dict.fromkeys(cells, 1.5)).overview()
    assert len(overview.splitlines()) < 20
    assert overview.sections[-1].table["success %"].tolist() == [50] * len(optimizers)


def test_headline_reports_masking():
    study = build_synthetic_study({"p": {"a": [1]}}, masking=lambda run: 0.97)
    assert "a misses 97%" in study.overview().sections[0].paragraphs[0]


def test_sparklines_use_ascii_on_a_legacy_encoding():
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    study = build_synthetic_study({"p": {"a": [1], "b": [2]}})
    with redirect_stdout(console):
        print(study.overview(with_plot=True), flush=True)
    assert b"____" in console.buffer.getvalue()
