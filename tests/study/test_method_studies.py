"""A study of methods on workers, in storage, in files, in the command, and as output."""

import itertools
import shutil
import subprocess
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn.linear_model import RANSACRegressor, Ridge

import metareg
from metareg.cli import main
from metareg.problems import LTS
from metareg.study import load, merge

SOURCES = {"sim": ("alma", {"n": [30, 40]}), "$wood_": "wood"}
METHODS = {"ols": "ols", "ransac": RANSACRegressor(max_trials=5), "λ": ("Ridge", {"alpha": [1, 9]})}
run_study = partial(metareg.compare_methods, replications=4, folds=2, progress=False)


@pytest.fixture(scope="module")
def study():
    return run_study(SOURCES, METHODS)


def assert_same_runs(one, other):
    pd.testing.assert_frame_equal(
        one.runs.drop(columns="seconds"), other.runs.drop(columns="seconds"), check_exact=True
    )


@pytest.mark.integration
def test_workers_give_the_same_numbers(study):
    assert_same_runs(run_study(SOURCES, METHODS, jobs=2), study)


def test_shards_merge_and_resume_to_the_whole_study(study, tmp_path):
    for k in (1, 2):
        run_study(SOURCES, METHODS, replications=2, shard=(k, 2), out=tmp_path / str(k))
    with pytest.warns(UserWarning, match="Missing: 12 of 24 runs.* with replication"):
        load([tmp_path / "1"])
    seconds = merge([tmp_path / "1", tmp_path / "2"], tmp_path / "all").runs.seconds
    resumed = run_study(SOURCES, METHODS, out=tmp_path / "all")
    assert resumed.runs.seconds[resumed.runs.replication < 2].tolist() == seconds.tolist()
    assert_same_runs(resumed, study)
    assert_same_runs(load(tmp_path / "all"), study)
    pd.testing.assert_frame_equal(load(tmp_path / "all").bias(), study.bias())


def test_a_changed_method_or_dataset_is_not_resumed(tmp_path):
    class Shifted(Ridge):
        shift = 0

        def predict(self, X):
            return super().predict(X) + self.shift

    run_study({"d": "alma"}, {"m": Shifted()}, out=tmp_path)
    Shifted.shift = 1
    with pytest.raises(ValueError, match=r"replaying method='m', dataset='d', replication=3 gave"):
        run_study({"d": "alma"}, {"m": Shifted()}, out=tmp_path)
    with pytest.raises(ValueError, match=r"method 'm' was stored with alpha = 1.0, not 2"):
        run_study({"d": "alma"}, {"m": Shifted(2)}, out=tmp_path)
    with pytest.raises(ValueError, match="dataset 'd' with different data"):
        run_study({"d": "alma:share=0.2"}, {"m": Shifted()}, out=tmp_path)
    with pytest.raises(ValueError, match="dataset 'd' with folds = 2, not 3"):
        run_study({"d": "alma"}, {"m": Shifted()}, folds=3, out=tmp_path)
    replaced = run_study({"d": "alma"}, {"m": Shifted()}, out=tmp_path, replace="m")
    assert_same_runs(replaced, run_study({"d": "alma"}, {"m": Shifted()}))


def test_the_two_kinds_of_study_do_not_mix(tmp_path):
    run_study("wood", "ols", out=tmp_path / "methods")
    compare = partial(metareg.compare, LTS(*metareg.datasets.load("wood")), "random", 5, 1)
    compare(out=tmp_path / "optimizers", progress=False)
    with pytest.raises(ValueError, match="holds a study of methods, not of optimizers"):
        compare(out=tmp_path / "methods")
    with pytest.raises(ValueError, match="they compare methods and optimizers"):
        merge([tmp_path / "methods", tmp_path / "optimizers"], tmp_path / "both")


def test_latex_has_each_mean_with_its_error(study):
    text = study.to_latex(control="ols", width=200)
    errors = study.runs.query("dataset == 'sim:n=30' and method == 'ols'").coefficient_error
    mean, error = text.split("sim:n=30 & ")[1].split(" & ")[0].split()
    assert [float(mean), float(error.strip("()"))] == pytest.approx(
        [errors.mean(), errors.sem()], 0.05
    )
    assert r"\$wood\_" in text
    assert text.isascii()
    for table in "accuracy", "detection", "tests":
        assert "ransac" in study.to_latex(table=table)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_table_compiles_within_the_page(study, tmp_path):
    kinds = itertools.product(["results", "accuracy", "detection", "tests"], [None, "ols"])
    sources = [study.to_latex(table=table, control=control) for table, control in kinds]
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "tables.tex").write_text("\n".join([preamble, *sources, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "tables.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert "Overfull" not in process.stdout


def test_only_real_tables_get_the_note_on_resampling(study):
    for selection, expected in (study, True), (study.select("sim:n=30"), False):
        for text in selection.overview(), selection.to_latex():
            assert ("that of the random folds" in " ".join(text.split())) == expected


def test_mean_plot_labels_fit_their_panels():
    X, y = metareg.datasets.load("wood")
    data = {"first": "alma", "second": (X, y), "third": "contaminated"}
    figure = run_study(data, ["mm", "lts"], replications=8, folds=5).plot("mean")
    FigureCanvasAgg(figure).draw()
    for axes in figure.axes:
        assert axes.xaxis.label.get_window_extent().width <= axes.bbox.width
        extents = [label.get_window_extent() for label in axes.get_xticklabels()]
        assert not any(left.overlaps(right) for left, right in itertools.pairwise(extents))


def test_scaling_plots_show_the_means(study):
    summary = study.summary().set_index(["dataset", "method"]).coefficient_error
    (axes,) = study.plot("scaling", by="n").axes
    expected = [summary["sim:n=30", "ols"], summary["sim:n=40", "ols"]]
    assert any(np.allclose(line.get_ydata(), expected) for line in axes.lines)
    axes = study.plot("scaling", by="alpha").axes[0]
    expected = [summary["sim:n=30", "λ:alpha=1"], summary["sim:n=30", "λ:alpha=9"]]
    assert any(np.allclose(line.get_ydata(), expected) for line in axes.lines)


def test_a_study_file_runs_and_is_reported_by_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    metareg.datasets.table("stackloss").to_csv("plant.csv", index=False)
    (tmp_path / "study.toml").write_text("""
        methods = ["ols", { name = "Ridge", label = "r", options = { alpha = [1, 9] } }]
        replications = 3
        datasets.sim.generator = { name = "alma", n = 30 }
        datasets.plant = { file = "plant.csv", target = "stack.loss" }
    """)
    assert main(["compare", "study.toml", "--out", "out", "--quiet"]) == 0
    assert "3 methods on 2 data sets, 3 replications" in capsys.readouterr().out
    sources = {"sim": "alma", "plant": "stackloss"}
    expected = run_study(sources, {"ols": "ols", "r": "Ridge:alpha=1|9"}, replications=3, folds=5)
    assert_same_runs(load("out"), expected)
    assert main(["report", "out", "--methods", "ols", "--latex", "table.tex"]) == 0
    assert "alpha" not in (tmp_path / "table.tex").read_text()
    assert main(["compare", "study.toml", "--seeds", "2"]) != 0
    assert "--seeds cannot be combined with a study of methods" in capsys.readouterr().err


@pytest.mark.parametrize("source", ["wood", "alma:n=40"])
def test_the_command_compares_methods_on_a_table_or_a_generator(source, capsys):
    assert main(["compare", source, "--methods", "ols,Ridge", "--replications", "2"]) == 0
    assert f"2 methods on {source}, 2 replications" in capsys.readouterr().out
