"""The `metareg list` command."""

import inspect
from argparse import Namespace

import pandas as pd

from metareg import datasets
from metareg.cli.inputs import load_plugins
from metareg.optimizers import registry
from metareg.problems import registry as problems
from metareg.regression.methods import METHODS
from metareg.study.collection import list_shipped_studies
from metareg.study.suites.suite import list_suites, read_suite_index
from metareg.support.pages import Document, Section


def run(options: Namespace) -> None:
    """Print the optimizers, problems, methods, data sets, generators and studies."""
    load_plugins(options.plugin)
    registered = map(registry.get, registry.names())
    optimizers = {
        each.name + " †" * each.structured + " ‡" * bool(each.multi_objective): each.description
        for each in registered
    }
    optimizers |= {name: f"BROKEN: {error}" for name, error in registry.load_plugins().items()}
    classes: dict[object, list[str]] = {}
    for name in problems.list_names():
        build = problems.get_builder(name)
        classes.setdefault(getattr(build, "func", build), []).append(name)
    summaries = {
        ", ".join(names): _get_docstring_summary(build) for build, names in classes.items()
    }
    summaries |= {name: f"BROKEN: {error}" for name, error in problems.load_plugins().items()}
    generators = {
        name: _get_docstring_summary(build) for name, build in datasets.GENERATORS.items()
    }
    headings = {
        k: path.read_text("utf-8").partition("\n")[0] for k, path in list_shipped_studies().items()
    }
    studies = {name: heading.lstrip("# ") for name, heading in headings.items()}
    studies |= {name: read_suite_index(name)["description"] for name in list_suites()}
    sections = [
        _build_section(
            "Optimizers († uses the regression's structure, ‡ needs several objectives)", optimizers
        ),
        _build_section("Problems, for metareg compare and metareg fit", summaries),
        _build_section(
            "Methods, for metareg fit", {name: each.title for name, each in METHODS.items()}
        ),
        _build_section("Data sets", datasets.CITATIONS, "source"),
        _build_section("Generators, for study files", generators),
        _build_section("Studies, for metareg compare", studies),
    ]
    print(Document("metareg", sections))


def _get_docstring_summary(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def _build_section(heading: str, entries: dict[str, str], column: str = "description") -> Section:
    return Section(heading, table=pd.DataFrame(entries.items(), columns=["name", column]))
