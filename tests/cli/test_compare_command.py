import os
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pytest
from small_studies import build_sampler

from metareg import datasets, minimize, registry
from metareg.cli import main
from metareg.problems import LTS, IndicatorSaturation, TrimmedLikelihood
from metareg.study import load


@pytest.mark.integration
def test_compare_then_report(tmp_path, capsys):
    line = "compare hbk --problem altscm --optimizers deap-ga,pymoo-ga,sa --evals 500 --seeds 3"
    assert main([*line.split(), "--out", str(tmp_path)]) == 0
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert (len(runs), runs.n_evals.max()) == (9, 500)
    (tmp_path / "report.html").unlink()
    table = tmp_path / "table.tex"
    assert main(["report", str(tmp_path), "--latex", str(table), "--control", "sa"]) == 0
    assert "wins/ties/losses" in table.read_text()
    assert {"report.html", "convergence.png", "table.tex"} <= {
        path.name for path in tmp_path.iterdir()
    }
    printed = capsys.readouterr().out
    assert " ".join(printed.split()).count("too few") == 2
    curves = [line.split()[-1] for line in printed.splitlines() if "█" in line]
    assert len(curves) == 3
    assert all(list(curve) == sorted(curve, reverse=True) for curve in curves)


def test_no_intercept_reaches_the_problem(tmp_path):
    line = "compare wood --no-intercept --h 15 --optimizers exact --seeds 1 --quiet"
    assert main([*line.split(), "--out", str(tmp_path)]) == 0
    best = minimize(LTS(*datasets.load("wood"), 15, fit_intercept=False), "exact").objective
    assert pd.read_csv(tmp_path / "runs.csv").objective.tolist() == pytest.approx([best])


def test_runs_csv_includes_earlier_runs(tmp_path):
    for name in ("sa", "random"):
        line = f"compare wood --optimizers {name} --evals 50 --seeds 1 --quiet"
        assert main([*line.split(), "--out", str(tmp_path)]) == 0
    assert pd.read_csv(tmp_path / "runs.csv").optimizer.tolist() == ["sa", "random"]


def test_replace_repeats_one_optimizers_runs(tmp_path, capsys):
    line = [
        *["compare", "wood", "--optimizers", "mine,random", "--evals", "50", "--quiet", "--out"],
        str(tmp_path),
    ]
    registry.register("mine", build_sampler(3))
    assert main(line) == 0
    registry.register("mine", lambda run: run.evaluate(run.problem.sample(run.rng, 1)))
    assert main(line) == 1
    assert "--replace mine" in capsys.readouterr().err
    assert main([*line, "--replace", "mine"]) == 0
    assert pd.read_csv(tmp_path / "runs.csv").n_evals.tolist() == [1] * 10 + [50] * 10


def test_files_are_written_despite_a_closed_pipe(tmp_path):
    table = tmp_path / "table.tex"
    commands = {
        "report.html": [
            "compare",
            "wood",
            "--optimizers",
            "random",
            "--evals",
            "9",
            "--seeds",
            "1",
            "--quiet",
            "--out",
        ],
        table.name: ["report", "--latex", str(table)],
    }
    for name, line in commands.items():
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "w", buffering=1, encoding="utf-8") as pipe, redirect_stdout(pipe):
            main([*line, str(tmp_path)])
        assert (tmp_path / name).exists()


def test_the_command_fails_if_every_run_does(capsys):
    registry.register("always-fails", lambda run: 1 / 0)
    assert main(["compare", "wood", "--optimizers", "always-fails", "--quiet"]) == 1
    assert "Every run failed. ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.filterwarnings("default:Missing")
def test_shards_are_merged_and_a_selection_is_reported(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = "compare wood --optimizers sa,random,eda --evals 50 --seeds 2 --quiet --shard"
    assert main(f"{line} 1/2".split()) == 1
    for k in (1, 2):
        assert main(f"{line} {k}/2 --out part{k}".split()) == 0
        assert main(["merge", f"part{k}", "--out", "whole"]) == 0
        assert ("3 of 6 runs, from shard 2 of 2" in capsys.readouterr().err) == (k == 1)
    assert main(["report", "whole", "--optimizers", "sa,eda"]) == 0
    assert "random" not in capsys.readouterr().out
    selection = ["--problems", "wood-lts", "--optimizers", "sa", "--out", "sa"]
    assert main(["report", "whole", *selection]) == 0
    assert [len(pd.read_csv(f"{name}/runs.csv")) for name in ("whole", "sa")] == [6, 2]
    assert main(["report", "whole", "--optimizers", "sa,edda"]) == 1
    assert "'edda'" in capsys.readouterr().err


@pytest.mark.integration
def test_objectives_select_the_pareto_problem_and_its_optimizers(tmp_path, capsys):
    options = ["--evals", "200", "--seeds", "2", "--quiet", "--out", str(tmp_path)]
    assert main(["compare", "wood", "--objectives", "rss,psi", *options]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("wood-pareto-lts", "nsga2", "spea2", "IGD+"))
    assert "failed" not in printed
    assert "hypervolume,igd_plus" in (tmp_path / "runs.csv").read_text()
    assert main(["compare", "wood", "--problem", "lts", "--objectives", "rss,psi"]) != 0
    assert "objectives" in capsys.readouterr().err


def assert_command_scores_problem(tmp_path, table, flags, expected_problem):
    table.to_csv(tmp_path / "table.csv", index=False)
    line = f"--target y --optimizers random --evals 20 --seeds 1 --quiet {flags}"
    paths = [str(tmp_path / "table.csv"), "--out", str(tmp_path / "study")]
    assert main(["compare", *paths, *line.split()]) == 0
    expected = minimize(expected_problem, "random", evals=20).objective
    assert load(tmp_path / "study").runs.objective.tolist() == pytest.approx([expected])


def test_binomial_response_may_have_two_labels(tmp_path):
    X, y, *_ = datasets.generalized(40, 1, "binomial")
    table = pd.DataFrame({"x": X[:, 0], "y": np.where(y, "yes", "no")})
    flags = "--problem trimmed-likelihood --family binomial"
    assert_command_scores_problem(tmp_path, table, flags, TrimmedLikelihood(X, y, "binomial"))


def test_trials_offset_and_weights_reach_the_problem(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"trials": rng.integers(3, 9, 30), "offset": rng.normal(size=30)}
    columns["weights"] = rng.uniform(2, 5, 30)
    X, y = rng.normal(size=(30, 1)), rng.binomial(columns["trials"], 0.4)
    table = pd.DataFrame({"x": X[:, 0], "y": y, **columns})
    flags = "--family binomial --trials trials --offset offset --weights weights"
    problem = TrimmedLikelihood(X, y, "binomial", **columns)
    assert_command_scores_problem(tmp_path, table, flags, problem)


def test_series_needs_no_predictor_and_takes_options_after_colons(tmp_path):
    X, y = np.empty((40, 0)), datasets.level_shifts(40)[1]
    table = pd.DataFrame({"label": np.arange(40), "y": y})
    flags = "--ignore label --problem indicator-saturation:rho=0.5:max_steps=2"
    problem = IndicatorSaturation(X, y, rho=0.5, max_steps=2)
    assert_command_scores_problem(tmp_path, table, flags, problem)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--problem trimmed-likelihood", "needs --family binomial or --family poisson"),
        ("--problem lts:h=15 --h 16", "h is set twice"),
        ("--problem lts:15", "expected option=value"),
        ("--methods mm --family poisson", "--family cannot be combined"),
    ],
)
def test_invalid_model_options_are_refused(flags, message, capsys):
    assert main(["compare", "wood", *flags.split()]) == 1
    assert message in capsys.readouterr().err
