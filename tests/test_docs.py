"""The code in the README, the manual and the notebooks runs, and so does the released code."""

import re
import shlex

import pandas as pd
import pytest
from helpers import ROOT, SHARED

from metareg import datasets, registry
from metareg.cli import main
from metareg.study import load

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_code_blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def extract_programs(pages):
    """Map each page with code to its Python, its commands and the study file they may read."""
    study = extract_code_blocks(pages["comparing"], "toml")[0]
    code = {
        name: (
            "\n".join(extract_code_blocks(text, "python")),
            "".join(extract_code_blocks(text, "sh")),
        )
        for name, text in pages.items()
    }
    return {name: (*parts, study) for name, parts in code.items() if any(parts)}


def read_released_pages(path):
    text = path.read_text(encoding="utf-8")
    return dict(section.split("\n", 1) for section in text.split("\n## ")[1:])


def collect_programs():
    """Collect the current programs, and each released one that differs from all others."""
    collected = extract_programs({page.stem: page.read_text(encoding="utf-8") for page in PAGES})
    for path in sorted(ROOT.glob("tests/reference/docs-*.md")):
        version = path.stem.removeprefix("docs-")
        for name, program in extract_programs(read_released_pages(path)).items():
            if program not in collected.values():
                collected[f"{name}-{version}"] = program
    return collected


PROGRAMS = collect_programs()


@pytest.mark.integration
@pytest.mark.parametrize("name", PROGRAMS)
def test_code_runs(name, tmp_path, monkeypatch):
    python, commands, study = PROGRAMS[name]
    monkeypatch.chdir(tmp_path)
    datasets.table("wood").to_csv("data.csv", index=False)
    (tmp_path / "study.toml").write_text(study)
    exec(python, {"__name__": "__main__"})
    for command in commands.splitlines():
        assert main(shlex.split(command, comments=True)[1:]) == 0, command


def test_screened_and_guided_algorithms_reproduce_the_released_runs(tmp_path):
    labels = {name: f"{name}:guided=True:init=screened" for name in ("deap-ga", "pymoo-ga")}
    labels["sa"] = "sa"
    command = (
        f"compare hbk --problem altscm --optimizers {','.join(labels.values())} --seeds 2 --quiet"
    )
    assert main([*command.split(), "--out", str(tmp_path)]) == 0
    study = load(tmp_path)
    for run in pd.read_csv(ROOT / "tests/reference/first-comparison-0.2.0.csv").itertuples():
        record = study.record("hbk-altscm", labels[run.optimizer], run.seed)
        assert record.objective == pytest.approx(run.objective, rel=1e-9)
        # Every run ends at the optimum, so only its evaluation count detects a changed search.
        assert record.trace["evals"][-1] == run.found_at


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_relative_links_resolve(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_option_is_documented():
    page = (ROOT / "docs/optimizers.md").read_text(encoding="utf-8")
    for optimizer in map(registry.get, registry.names()):
        if optimizer.built_in and not optimizer.options:
            row = re.search(rf"^\| `{optimizer.name}`.*", page, re.MULTILINE)[0]
            assert re.findall(r"`(\w+)=", row) == [k for k in optimizer.settings if k != "init"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook(path, tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    monkeypatch.setenv("METAREG_QUICK", "1")
    monkeypatch.setenv("METAREG_DATA", str(tmp_path))
    if (riboflavin := SHARED / "data/riboflavin.RData").exists():
        (tmp_path / riboflavin.name).write_bytes(riboflavin.read_bytes())
    else:
        notebook.cells = [
            c for c in notebook.cells if "riboflavin" not in c.metadata.get("tags", [])
        ]
    nbclient.execute(notebook, cwd=str(path.parent), timeout=300)
