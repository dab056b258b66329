"""Imports, including lazy ones, are layered and acyclic, and class names are unique."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import grimp
import pytest
from helpers import ROOT

# A package may import only those on later lines. Those that share a line are independent.
LAYERS = [
    {"cli", "estimators", "testing"},
    {"study"},
    {"regression"},
    {"tables", "optimizers"},
    {"datasets"},
    {"problems"},
    {"kernels"},
    {"support"},
]


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("metareg", cache_dir=None)


def test_packages_import_only_lower_layers(graph):
    assert not graph.find_illegal_dependencies_for_layers(LAYERS, containers={"metareg"})
    layered_packages = {f"metareg.{name}" for layer in LAYERS for name in layer}
    assert graph.find_children("metareg") - layered_packages == {"metareg.__main__"}


def test_modules_have_no_import_cycle(graph):
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_packages_have_no_import_cycle(graph):
    assert not graph.nominate_cycle_breakers("metareg")


def test_black_boxes_do_not_import_structured_optimizers(graph):
    for package in "blackbox", "operators", "bridges":
        assert not graph.chain_exists(
            f"metareg.optimizers.{package}", "metareg.optimizers.structured", as_packages=True
        )


def test_class_names_are_unique():
    paths_by_name = defaultdict(list)
    for path in sorted(ROOT.glob("metareg/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                paths_by_name[node.name].append(path.relative_to(ROOT).as_posix())
    assert paths_by_name["Run"] == ["metareg/optimizers/run.py"]
    assert {name: paths for name, paths in paths_by_name.items() if len(paths) > 1} == {}


def test_output_reads_no_private_member():
    for path in ROOT.glob("metareg/regression/output/*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        names = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
        assert [name for name in names if name.startswith("_")] == [], path.name
