"""Tests against a control, and the tables and figures of a paper, on synthetic runs."""

import io
import re

import matplotlib as mpl
import numpy as np
import pytest
from scipy import stats
from synthetic_studies import RANKED_OBJECTIVES, build_ranked_study, build_synthetic_study

from metareg.study.analysis.measures import compute_quartiles
from metareg.study.analysis.statistics import compute_critical_difference
from metareg.study.output.plots.style import assign_styles


@pytest.fixture(scope="module")
def ranked_study():
    return build_ranked_study()


def test_a_control_is_corrected_for_its_own_pairs_only():
    rng = np.random.default_rng(0)
    samples = {
        k: 10 + rng.normal(shift, size=12) for k, shift in zip("abc", [0, 2, 3], strict=True)
    }
    tests = build_synthetic_study({"p": samples}).tests(control="b")
    low, high = (stats.mannwhitneyu(samples["b"], samples[k], method="exact").pvalue for k in "ac")
    assert tests.optimizer.tolist() == ["b", "b"]
    assert tests.p_holm.tolist() == pytest.approx([2 * low, high])
    assert tests.a12[0] == pytest.approx(np.less.outer(samples["b"], samples["a"]).mean())
    assert tests.verdict[0] == "worse"


def test_a_control_across_problems(ranked_study):
    pairs = ranked_study.friedman(control="mine").pairwise
    assert pairs.loc["mine", "best"] == pytest.approx(3 * 2 / 2**7)
    assert np.isnan(pairs.loc["best", "worse"])
    with pytest.raises(ValueError, match="control 'mien'"):
        ranked_study.tests(control="mien")


def test_critical_differences_match_demsars_example():
    assert compute_critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)
    assert compute_critical_difference(4, 14, with_control=True) == pytest.approx(1.168, abs=0.005)


@pytest.mark.parametrize(("control", "name"), [(None, "Nemenyi"), ("mine", "Bonferroni-Dunn")])
def test_cd_diagram_bars_follow_the_critical_difference(ranked_study, control, name):
    (axes,) = ranked_study.plot("cd", control=control).axes
    assert name in axes.get_title("left")
    assert 1 < np.ptp(axes.lines[-1].get_xdata()) < 2
    bars = {tuple(sorted(line.get_xdata())) for line in axes.lines if line.get_linewidth() == 3}
    assert bars == ({(1, 2), (2, 3)} if control else {(1, 2), (2, 3), (3, 4)})


def test_latex_table_has_medians_marks_and_win_counts(ranked_study):
    text = re.sub(r"\\makebox\[1.2em\]\[r\]", "", ranked_study.to_latex(control="mine"))
    row = r"p0 & 13.50 (4.5) & 25.50 (4.5){+} & 14.00 (4.5){$\approx$} & \textbf{5.000} (4.5){$-$}"
    assert row in text
    assert "wins/ties/losses &  & 7/0/0{} & 0/7/0{} & 0/0/7{}" in text


def test_latex_table_has_enough_digits_to_distinguish_medians():
    assert (
        r"\textbf{1.00000} (0) & 1.00002"
        in build_synthetic_study({"p": {"a": [1], "b": [1.00002]}}).to_latex()
    )


def test_vector_figures_have_no_type_3_fonts(ranked_study):
    figure, before = ranked_study.plot(problems="p0"), mpl.rcParams["pdf.fonttype"]
    for kind, type_3 in ("pdf", b"/Type3"), ("eps", b"/FontType 3 "):
        figure.savefig(file := io.BytesIO(), format=kind)
        assert type_3 not in file.getvalue()
    assert mpl.rcParams["pdf.fonttype"] == before == 3


def test_colours_are_stable_and_markers_distinct():
    few, many = assign_styles(["mine", "sa"]), assign_styles(["sa", *"abcdefghij", "mine"])
    assert all(few[name]["color"] == many[name]["color"] for name in few)
    assert len({style["marker"] for style in many.values()}) == 12


def test_plot_has_a_panel_for_each_of_13_problems():
    study = build_synthetic_study({f"p{k}": {"a": [1, 2]} for k in range(13)})
    assert [axes.get_title() for axes in study.plot("box").axes] == study.problems


def test_a_box_spans_the_quartiles(ranked_study):
    box = ranked_study.plot("box", problems="p0").axes[0].patches[0]
    low, high = np.percentile((RANKED_OBJECTIVES["worse"] - 0.5) / 0.5, [25, 75])
    assert (box.get_x(), box.get_width()) == pytest.approx((low, high - low))
    assert compute_quartiles([1, 2, 3, 4, np.inf]).tolist() == [2, 3, 4]


def test_scaling_follows_a_feature():
    study = build_synthetic_study({"p": {"a": [1, 2, 4]}, "q": {"a": [1, 1, 3]}})
    features = {"p": {"features": {"size": 100}}, "q": {"features": {"size": 10}}}
    runs = [run for cell in study.records.values() for run in cell]
    study = type(study)(study.manifest | {"problems": features}, runs)
    for value, expected in ("gap", [0, 1]), ("success_rate", [2 / 3, 1 / 3]):
        line = study.plot("scaling", by="size", value=value).axes[0].lines[0]
        assert line.get_xydata() == pytest.approx(np.column_stack([[10, 100], expected]))


def test_a_logged_value_is_the_median_of_the_runs_that_have_one():
    def logged(run):
        return {"evals": [run.seed, 50], "seconds": [0.1, 0.5], "heat": [run.seed, run.seed**2]}

    study = build_synthetic_study({"p": {"a": [1, 1, 1]}}, logged=logged)
    curve = study.plot("log").axes[0].lines[0].get_xydata()
    assert curve[[0, -2, -1], 1].tolist() == [1, 2, 4]
    with pytest.raises(ValueError, match="No run has logged"):
        build_synthetic_study({"p": {"a": [1]}}).plot("log")


def test_a_grid_has_a_short_headline():
    grid = {f"eda:rate={k},pop_size=100": [1 + k // 12] * 3 for k in range(24)}
    for problems in "p", "pqrstuv":
        assert (
            len(
                build_synthetic_study(dict.fromkeys(problems, grid))
                .overview()
                .sections[0]
                .paragraphs[0]
            )
            < 300
        )


def test_html_separates_problems_and_highlights_winners(ranked_study):
    page = ranked_study.overview().render_html().split("Results")[1]
    assert page.count("border-top") == page.count(">p0<") * 7 == 7
    winners = re.findall(r'class="winner".*?</tr>', page, re.DOTALL)
    assert [">best<" in row for row in winners] == [True] * 7
