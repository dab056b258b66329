"""Best-known values are found by a problem's data and settings."""

import pytest

from metareg import compare, datasets, minimize, read_study
from metareg.problems import ALTSCM, LTS, OutlierDetection
from metareg.study.collection import STUDIES_DIRECTORY, find_best_known_values, find_lower_bounds


@pytest.mark.parametrize("name", ["alma", "classic", "hard", "roozbeh"])
def test_every_shipped_problem_is_recognised(name):
    study = read_study(STUDIES_DIRECTORY / f"{name}.toml")
    assert find_best_known_values(study["problems"]) == study["best_known"]
    assert find_lower_bounds(study["problems"]) == study["lower_bounds"]


def test_best_known_lookup_requires_same_data_and_settings():
    class Own(LTS):
        def score(self, mask):
            return 0.0

    X, y = datasets.load("wood")
    problems = {
        "renamed": LTS(X.to_numpy(), y.to_numpy()),
        "h": LTS(X, y, h=16),
        "bic": OutlierDetection(X, y, "bic"),
        "other h": LTS(X, y, h=17),
        "wood": LTS(X, y + 1e-6 * (y.index == 3)),
        "no intercept": LTS(X, y, h=13, fit_intercept=False),
        "own": Own(X, y),
        "kappa": OutlierDetection(X, y, "bic", kappa=2),
    }
    expected = {"renamed": 0.000116791242322, "h": 0.000555168550485, "bic": -7.649941230820256}
    assert find_best_known_values(problems) == pytest.approx(expected, rel=1e-10)


def test_compare_measures_against_the_known_value():
    study = compare(LTS(*datasets.load("hbk")), ["random"], evals=20, seeds=2, progress=False)
    assert (study.best, study.reference) == ({"LTS": 2.94730239589}, {"LTS": "proved"})
    assert study.summary().success_rate[0] == 0


@pytest.mark.parametrize(
    ("study_name", "name"),
    [
        ("classic", "hbk"),
        ("classic", "education"),
        ("alma", "icomp-30-10pc"),
        ("alma", "aic-100-10pc"),
    ],
)
def test_exact_reproduces_shipped_proofs(study_name, name):
    study = read_study(study_name)
    result = minimize(study["problems"][name], "exact")
    assert result.proved
    assert study["lower_bounds"][name] == study["best_known"][name]
    assert result.objective == pytest.approx(study["best_known"][name], rel=1e-10)


def test_the_first_comparison_is_measured_against_a_proved_optimum():
    problem = ALTSCM(*datasets.load("hbk"))
    study = compare(problem, ["random"], evals=20, seeds=1, progress=False)
    result = minimize(problem, "exact")
    assert "the proved optimum" in study.overview()
    assert result.proved
    assert result.objective == pytest.approx(study.best["ALTSCM"], rel=1e-10)
