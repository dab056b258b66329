"""Families of instances, from Python and from study files, and summaries over them."""

import numpy as np
import pytest

from metareg import compare, datasets, family, read_study
from metareg.cli import main
from metareg.problems import LTS
from metareg.study.storage.manifest import _describe_problem

STUDY_TOML = """
optimizers = [{ name = "eda", options = { rate = { from = 0.1, to = 0.3, step = 0.1 } } }]
[problems.sim]
problem = "lts"
options = { h = [15, 18] }
generator = { name = "contaminated", n = [20, 24], p = 2, seed = { from = 1, to = 3 } }
"""


def read_study_text(tmp_path, text):
    (tmp_path / "study.toml").write_text(text)
    return read_study(tmp_path / "study.toml")


def test_instances_equal_the_generator_output():
    problems = family(datasets.alma, LTS, {"h": 25}, n=(30, 40), share=0.1, seed=np.arange(3))
    assert len(problems) == 6
    problem, data = problems["alma:n=40:seed=2"], datasets.alma(40, 0.1, seed=2)
    np.testing.assert_equal([problem.y, problem.true_outliers], [data.y, data.outliers])
    assert problem.h == 25
    assert problem.features == {"family": "alma", "problem_type": "LTS", "h": 25} | {
        "n": 40,
        "p": 5,
        "share": 0.1,
        "collinear": True,
        "seed": 2,
    }


def test_a_file_gives_the_same_family_as_python(tmp_path):
    study = read_study_text(tmp_path, STUDY_TOML)
    expected = family(
        "contaminated", "lts", {"h": [15, 18]}, label="sim", n=[20, 24], p=2, seed=[1, 2, 3]
    )
    assert len(expected) == 12
    assert {k: _describe_problem(v) for k, v in study["problems"].items()} == {
        k: _describe_problem(v) for k, v in expected.items()
    }
    assert list(study["optimizers"]) == ["eda:rate=0.1", "eda:rate=0.2", "eda:rate=0.3"]


def test_tables_and_problems_make_a_family(tmp_path):
    text = 'optimizers = ["sa"]\n[problems.t]\ndataset = ["wood", "hbk"]\nproblem = ["lts", "bic"]'
    problems = read_study_text(tmp_path, text)["problems"]
    last = problems["t:dataset=hbk:problem=bic"]
    assert (len(problems), last.n, last.true_outliers) == (4, 75, list(range(10)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[20, 24]", "[]", "generator: The grid for 'n' is empty"),
        ("[20, 24]", "[20, 20]", "listed twice"),
        ("[20, 24]", "[20, -1]", "generator: n must be"),
        ("to = 3 ", "to = 0 ", "range of seed must ascend"),
        ("to = 3 ", "to = 3_000_000_000_000 ", "under 100,000 steps"),
        ("to = 3 ", "to = 60_000 ", "over 100,000 points"),
        ("to = 3 ", "too = 3 ", "Did you mean 'to'"),
        (", to = 3 ", " ", "seed.to must be a number"),
        ('"lts"', '["lts", "lst"]', "sim.problem: Unknown problem 'lst'"),
        ('"lts"', "3", "sim.problem: Input should be"),
        ('"lts"', '"lts"\nbest_known = 1.0', "best_known: One value"),
    ],
)
def test_family_errors_name_the_key(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        read_study_text(tmp_path, STUDY_TOML.replace(old, new))


@pytest.fixture(scope="module")
def study():
    problems = family("contaminated", n=[20, 30], p=2, share=0.3, shift=3, seed=range(4))
    return compare(problems, ["random", ("eda", {"rate": [0.2, 0.6]})], 60, 3, progress=False)


def test_a_summary_over_a_family(study):
    table = study.summary(by="n")
    assert table.n.tolist() == [20, 20, 20, 30, 30, 30]
    assert table.mean_rank[:3].is_monotonic_increasing
    assert table.mean_rank.sum() == pytest.approx(12)
    row = table.set_index(["n", "optimizer"]).loc[30, "random"]
    runs = study.runs.query("n == 30 and optimizer == 'random'")
    assert (row.problems, row.runs, row.median_gap) == (4, 12, np.median(runs.gap))
    for name in "masking", "swamping":
        means = runs[name].to_numpy().reshape(4, 3).mean(axis=1)
        assert [row[name], row[f"{name}_se"]] == pytest.approx(
            [means.mean(), means.std(ddof=1) / 2]
        )
    assert row.masking_se > 0


def test_summary_by_option_keeps_optimizers_without_the_option(study):
    table = study.summary(by="rate")
    assert table.optimizer.tolist() == ["eda:rate=0.2", "eda:rate=0.6", "random"]
    pooled = study.summary(by="optimizer").set_index("optimizer").mean_rank.to_dict()
    assert pooled == dict(zip(table.optimizer, table.mean_rank, strict=True))
    assert pooled == pytest.approx(study.friedman().ranks.to_dict())
    assert len(study.summary(by=["problem", "n"])) == 24
    with pytest.raises(ValueError, match=r"Unknown column 'seed'.*instance_seed"):
        study.summary(by="seed")


def test_almas_table_is_one_shipped_file():
    problems = read_study("alma-table-4")["problems"]
    assert len(problems) == 4 * 2 * 3 * 100
    problem = problems["alma:n=300:share=0.1:seed=99:problem=bic"]
    np.testing.assert_equal(problem.y, datasets.alma(300, 0.1, seed=99).y)


def test_a_shipped_study_runs_by_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hard").mkdir()  # As after --out hard
    arguments = read_study("hard")
    assert arguments["best_known"].keys() == arguments["problems"].keys()
    with pytest.raises(ValueError, match="Did you mean 'hard'"):
        read_study("hrad")
    line = "compare classic --optimizers random --evals 2 --seeds 1 --quiet"
    assert main(line.split()) == 0
    assert "hbk" in capsys.readouterr().out
