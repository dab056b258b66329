import os
import subprocess
import sys

import pytest
from helpers import ROOT, run_command

PLUGIN_SOURCE = """
import metareg

@metareg.register("mine")
def mine(run):
    print("plugin output")
    while not run.done:
        run.evaluate(run.problem.sample(run.rng, 64))
"""


@pytest.mark.integration
def test_plugins_reach_workers_and_a_broken_one_only_warns(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN_SOURCE)
    (tmp_path / "bad.py").write_text("import no_such_module")
    plugins = ["--plugin", "bad.py", "--plugin", "mine.py"]
    process = run_command(
        "compare", "wood", "--optimizers", "mine,sa", "--jobs", 2, *plugins, cwd=tmp_path
    )
    assert (process.returncode, "failed" in process.stdout) == (0, False)
    assert "bad.py is broken: ModuleNotFoundError" in process.stderr
    process = run_command("fit", "wood", "--optimizer", "mine", "--json", *plugins, cwd=tmp_path)
    assert process.stdout.startswith("{")


@pytest.mark.integration
def test_an_installed_package_is_found(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-build-isolation", "--no-index"]
    subprocess.run([*install, "--target", tmp_path, ROOT / "examples/plugin"], check=True)
    broken = tmp_path / "broken-1.dist-info"
    broken.mkdir()
    (broken / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (broken / "entry_points.txt").write_text("[metareg.optimizers]\nlost = no_such_module:lost\n")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    process = run_command(
        "compare", "wood", "--optimizers", "threshold,sa", "--jobs", 2, env=environment
    )
    assert (process.returncode, "failed" in process.stdout) == (0, False)
    assert "'lost' is broken" in process.stderr
    rows = "".join(f"{x + 0.5},{int((x > 9) != (x == 0))}\n" for x in range(20))
    (tmp_path / "doses.csv").write_text("dose,dead\n" + rows)
    arguments = ["--target=dead", "--problem=trimmed-logistic", "--optimizers=sa", "--evals=99"]
    process = run_command(
        "compare", tmp_path / "doses.csv", *arguments, "--seeds", 1, env=environment
    )
    assert (process.returncode, "failed" in process.stdout) == (0, False)
    script = "from metareg.testing import check_optimizer; check_optimizer('threshold')"
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
