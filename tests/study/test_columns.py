"""Features and options as columns, and selections by them."""

import numpy as np
import pytest
from helpers import ROOT

from metareg import compare
from metareg.problems import SubsetProblem
from metareg.study import load


class Sum(SubsetProblem):
    def score(self, mask):
        return self.y[~mask].sum()


def sample_masks(run, count=1, p=0.5, share=(1, 2)):
    run.evaluate(run.problem.sample(run.rng, count))


def build_problem(n, seed):
    problem = Sum(np.arange(n), np.random.default_rng(seed).random(n))
    problem.features |= {"seed": np.int64(seed), "share": 0.1}
    return problem


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    problems = {f"{n}/{seed}": build_problem(n, seed) for n in (12, 16) for seed in (7, 8)}
    optimizers = {
        "few": sample_masks,
        "many": (sample_masks, {"count": 50}),
        "other": lambda run: sample_masks(run, 2),
    }
    directory = tmp_path_factory.mktemp("study")
    compare(problems, optimizers, 50, 3, out=directory, progress=False)
    return load(directory)


def test_features_and_options_are_stored_without_name_collisions(study):
    assert study.features.loc["16/7"].to_dict() == {
        "n": 16,
        "p": 1,
        "instance_seed": 7,
        "share": 0.1,
    }
    run = study.runs.query("problem == '12/8' and optimizer == 'many'").iloc[2]
    names = ["seed", "instance_seed", "n", "p", "option_p", "count", "share", "option_share"]
    assert run[names].tolist() == [2, 8, 12, 1, 0.5, 50, 0.1, (1, 2)]


def test_format_1_has_n_and_p():
    features = load(ROOT / "tests/reference/study-v1").features
    assert features.to_dict("index") == {"wood": {"n": 20, "p": 5}}


def test_selection_keeps_gaps_and_recomputes_ranks(study):
    selection = study.select(["12/7", "16/8"], "few")
    expected = study.runs.query("problem in ['12/7', '16/8'] and optimizer == 'few'")
    assert selection.runs.gap.tolist() == expected.gap.tolist()
    assert (selection.runs.gap > 0).all()
    assert selection.summary()["rank"].tolist() == [1, 1]


def test_a_selection_by_values(study):
    selection = study.select(n=16, instance_seed=[8], count=50)
    assert (selection.problems, selection.optimizers) == (["16/8"], ["many", "other"])


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"optimizers": "mny"}, "Did you mean 'many'"),
        ({"size": 3}, "Unknown feature or option 'size'"),
        ({"n": 13}, "Unknown n 13.* 12, 16"),
        ({"problems": "12/7", "n": 16}, "no run"),
        ({"problems": []}, "no run"),
    ],
)
def test_invalid_selection_raises(study, choice, message):
    with pytest.raises(ValueError, match=message):
        study.select(**choice)
