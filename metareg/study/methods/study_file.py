"""Studies of methods as TOML files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from metareg import datasets
from metareg.study.file_entries import (
    Count,
    DataEntry,
    FileSchema,
    SpecEntries,
    SpecEntry,
    prefix_errors,
    resolve_spec_entries,
    validate_file,
)
from metareg.study.methods.data import DataSource, find_data_source
from metareg.study.methods.estimators import find_method
from metareg.study.specs import expand_spec
from metareg.support.checks import check_choice, check_options, get_option_defaults


class _MethodStudyFile(FileSchema):
    methods: SpecEntries
    datasets: dict[str, DataEntry] = Field(min_length=1)
    replications: Count | None = None
    folds: Annotated[int, Field(ge=2)] | None = None
    trim: Annotated[float, Field(ge=0, le=0.5)] | None = None


def read_method_study(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    """Validate a parsed file, and return the keyword arguments for `compare_methods`."""
    study = validate_file(path, content, _MethodStudyFile, methods=SpecEntry, datasets=DataEntry)
    expand = partial(expand_spec, lookup=find_method)
    methods, sources = resolve_spec_entries(path, "methods", study.methods, expand), {}
    for name, entry in study.datasets.items():
        with prefix_errors(path, f"datasets.{name}"):
            for label, source in _build_data_sources(path, name, entry):
                if label in sources:
                    raise ValueError(f"{label!r} is listed twice.")
                sources[label] = source
    settings = study.model_dump(exclude={"methods", "datasets"}, exclude_none=True)
    return {"datasets": sources, "methods": methods, **settings}


def _build_data_sources(
    path: Path, name: str, entry: DataEntry
) -> Iterator[tuple[str, DataSource]]:
    if entry.get_source_key() == "generator":
        generator, arguments = entry.parse_generator()
        check_choice("generator name", generator, datasets.GENERATORS)
        check_options(generator, arguments, get_option_defaults(datasets.GENERATORS[generator]))
        return expand_spec((generator, arguments), name, find_data_source)
    tables = entry.read_tables(path, needs_target=True)
    return ((name + suffix, find_data_source((*data, None))) for data, _, suffix in tables)
