import itertools

import numpy as np
import pytest
from helpers import compute_reference_rss, prepend_ones

from metareg import datasets, minimize
from metareg.optimizers import pareto_front
from metareg.optimizers.front_selection import compute_smallest_mu
from metareg.problems import ALTSCM, LTS, MLTSCM, OutlierDetection, ParetoLTS, SubsetProblem
from metareg.problems.pareto_lts import OBJECTIVES
from metareg.support.figures import render_png

X, y = (part.to_numpy(float) for part in datasets.load("cement"))


def enumerate_masks(*sizes):
    subsets = [rows for size in sizes for rows in itertools.combinations(range(len(y)), size)]
    return np.array([np.isin(np.arange(len(y)), rows) for rows in subsets])


def get_legend_texts(figure):
    return [text.get_text() for legend in figure.legends for text in legend.get_texts()]


def test_front_matches_enumeration():
    front = pareto_front(X, y, h=10, evals=3000)
    points = np.array(
        [
            (compute_reference_rss(X, y, mask), np.linalg.cond(prepend_ones(X)[~mask]) ** 2)
            for mask in enumerate_masks(3)
        ]
    )
    expected = sorted(tuple(point) for point in points if not (points < point).all(axis=1).any())
    assert list(front.table) == ["rss", "condition_number", "mu"]
    assert front.table[["rss", "condition_number"]].to_numpy() == pytest.approx(np.array(expected))
    assert front.plot().axes[0].get_xlabel().startswith("RSS")


def test_pareto_front_searches_only_within_its_budget(monkeypatch):
    monkeypatch.setattr(LTS, "fit_pilot", lambda self: pytest.fail("An uncounted search ran."))
    data = datasets.load("hbk")
    front, result = pareto_front(*data, evals=200), minimize(ParetoLTS(*data), evals=200)
    assert result.n_evals == 200
    np.testing.assert_array_equal(front.masks, result.front.masks)


def test_pop_size_selects_nsga2():
    expected = minimize(ParetoLTS(X, y, h=9), "nsga2", 60, seed=3, pop_size=12).front
    np.testing.assert_array_equal(pareto_front(X, y, 9, 60, 12, 3).masks, expected.masks)


@pytest.mark.parametrize(
    ("objectives", "column", "problem_class"),
    [
        ("rss+psi", "mu", ALTSCM),
        ("condition_number+rss", "mu", MLTSCM),
        ("psi+rss+condition_number", "mu_altscm", ALTSCM),
        ("psi+rss+condition_number", "mu_mltscm", MLTSCM),
    ],
)
def test_mu_is_where_the_penalised_optimum_changes(objectives, column, problem_class):
    front, masks = minimize(ParetoLTS(X, y, objectives, h=9), "exact").front, enumerate_masks(4)
    mu = front.table[column].dropna().sort_values()
    assert len(mu) > 2
    assert mu.iloc[0] == 0
    for index, low, high in zip(mu.index, mu, [*mu.iloc[1:], 1e3 * mu.max()], strict=True):
        for value in low * 1.0001, high * 0.9999:
            best_mask = masks[problem_class(X, y, 9, value).objective(masks).argmin()]
            np.testing.assert_array_equal(front.masks[index], best_mask)


def test_smallest_mu_skips_infinite_tied_and_concave_points():
    rss, penalties = np.array([[0, np.inf], [1, 9], [1, 8], [4, 7], [5, 0], [6, 0]]).T
    expected = [np.nan, np.nan, 0, np.nan, 0.5, np.nan]
    np.testing.assert_array_equal(compute_smallest_mu(rss, penalties), expected)


@pytest.mark.parametrize("objectives", ["rss+outlier_count", "outlier_count+psi+rss"])
def test_criteria_select_their_enumerated_optima(objectives):
    response = y + 60 * (np.arange(len(y)) == 4)
    front = minimize(ParetoLTS(X, response, objectives, h=10), "exact").front
    table, masks = front.table, enumerate_masks(0, 1, 2, 3)
    for name in "aic", "bic", "icomp":
        problem = OutlierDetection(X, response, name)
        assert table[name].to_numpy() == pytest.approx(problem.objective(front.masks))
        (index,) = table.index[table.selected_by.str.contains(name)]
        assert index == table[name].idxmin()
        assert f"lowest {name.upper()}': point {index}" in get_legend_texts(front.plot())
        if name != "icomp":
            assert table[name][index] == pytest.approx(problem.objective(masks).min())


def test_criteria_count_only_the_selected_predictors():
    table = minimize(ParetoLTS(X, y, "rss+outlier_count+predictor_count", 11), "exact").front.table
    n, q = len(y), table.predictor_count + 1
    expected = np.log(table.rss / (n - q)) + (q + 3 * table.outlier_count) * np.log(n) / n
    assert set(table.predictor_count) == {0, 1, 2, 3, 4}
    assert table.bic.to_numpy() == pytest.approx(expected.to_numpy())


def test_ridge_front_has_no_criteria():
    front = minimize(ParetoLTS(X, y, "rss+outlier_count", ridge=1), evals=100).front
    assert list(front.table) == ["rss", "outlier_count"]


@pytest.mark.parametrize("objectives", list(itertools.combinations(OBJECTIVES, 2)))
def test_plot_draws_every_point(objectives):
    front = minimize(ParetoLTS(X, y, objectives), "random", evals=100).front
    np.testing.assert_array_equal(front.plot().axes[0].lines[0].get_xydata(), front.values)


@pytest.mark.parametrize(("count", "panel_count"), [(2, 1), (3, 3), (4, 6)])
def test_user_objectives_are_plain_text_and_unmarked(count, panel_count):
    class Extremes(SubsetProblem):
        objectives = ("rss", "psi", r"$\bad$", "_last")[:count]

        def score(self, mask):
            kept = self.y[~mask]
            return (kept.max(), -kept.min(), kept.sum(), -kept.sum())[:count]

    front = minimize(Extremes(X, y, h=10), "random", evals=30).front
    figure = front.plot()
    assert tuple(front.table) == Extremes.objectives
    assert sum(bool(axes.get_ylabel()) for axes in figure.axes) == panel_count
    assert not get_legend_texts(figure)
    assert render_png(figure, dpi=30).startswith(b"\x89PNG")
