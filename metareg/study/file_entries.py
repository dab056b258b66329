"""The entries that study files of optimizers and of methods share, and their validation."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from metareg import datasets
from metareg.study import grids
from metareg.support.checks import check_integer, check_number, check_options, suggest_name
from metareg.support.errors import IN_COMMAND, InvalidDataError
from metareg.tables.files.roles import read_table

Count = Annotated[int, Field(ge=1)]


class FileSchema(BaseModel):
    """The base of the strict schemas of a study file."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class SpecEntry(FileSchema):
    """An optimizer or a method, with its options."""

    name: str
    label: str | None = None
    options: dict[str, Any] = {}


def _normalise_spec_entry(entry: Any) -> Any:
    return {"name": entry} if isinstance(entry, str) else entry


SpecEntries = Annotated[
    list[Annotated[SpecEntry, BeforeValidator(_normalise_spec_entry)]], Field(min_length=1)
]


class _ReadArguments(FileSchema):
    """The keys that are parameters of `read_table`."""

    target: str | None = None
    predictors: list[str] | None = None
    factors: list[str] = []
    missing: list[str | float] = []
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header_row: Annotated[int, Field(ge=0)] | None = None


class DataEntry(_ReadArguments):
    """Built-in tables, a generator with its arguments, or a file."""

    dataset: str | list[str] | None = None
    generator: dict[str, Any] | None = None
    file: str | None = None
    outliers: list[Count] | None = None

    def get_source_key(self) -> str:
        """Return which of `dataset`, `generator` and `file` is given. Exactly one must be."""
        keys = [key for key in ("dataset", "generator", "file") if getattr(self, key) is not None]
        if len(keys) != 1:
            found = ", ".join(keys) or "none"
            raise ValueError(f"Expected one of dataset, generator and file, got {found}.")
        return keys[0]

    def parse_generator(self) -> tuple[str, dict[str, Any]]:
        """Return the generator's name and its grid of arguments."""
        for key in self.model_fields_set & {"target", "predictors", "factors", "outliers"}:
            raise ValueError(f"The key {key} cannot be combined with generator.")
        arguments = expand_ranges(self.generator or {})
        return str(arguments.pop("name", "")), arguments

    def read_tables(self, path: Path, needs_target: bool) -> Iterator[tuple[Any, Any, str]]:
        """Yield each table's X, y and outliers; its point of the grid; and its label's suffix."""
        tables = {} if self.dataset is None else {"dataset": self.dataset}
        for point in grids.iterate_points(tables):
            data = _read_entry_data(path, self.model_copy(update=point), needs_target)
            yield data, point, grids.format_label("", point, grids.list_grid_keys(tables))


def validate_file[Schema: FileSchema](
    path: Path, content: Any, schema: type[Schema], **entry_schemas: type[FileSchema]
) -> Schema:
    """Validate a file's parsed `content`. `entry_schemas` has the schema of each nested key."""
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        # An unknown key comes first, since it often is a misspelt required one.
        detail = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    location = detail["loc"]
    if len(location) > 1 and isinstance(location[1], str):
        # Drop the names of union members that pydantic appends.
        location = location[:3] + tuple(part for part in location[3:] if isinstance(part, int))
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)[1:]
    if detail["type"] != "extra_forbidden":
        raise ValueError(f"{path}: {key}: {detail['msg']}.")
    valid = (schema if len(location) == 1 else entry_schemas[str(location[0])]).model_fields
    hint = suggest_name(location[-1], valid)
    raise ValueError(f"{path}: {key}: Unknown key.{hint} Valid: {', '.join(valid)}.")


def resolve_spec_entries[T](
    path: Path, key: str, entries: list[SpecEntry], expand: Callable[..., Iterable[tuple[str, T]]]
) -> dict[str, T]:
    """Map labels to the optimizers or methods that ``expand(spec, label)`` gives for `entries`."""
    resolved: dict[str, T] = {}
    for index, entry in enumerate(entries):
        with prefix_errors(path, f"{key}[{index}]"):
            for label, each in expand((entry.name, expand_ranges(entry.options)), entry.label):
                if label in resolved:
                    raise ValueError(f"{label!r} is listed twice.")
                resolved[label] = each
    return resolved


def expand_ranges(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each ``{ from = 1, to = 9, step = 2 }`` by the list of its values."""
    return {
        name: _expand_range(name, value)
        if isinstance(value, dict) and {"from", "to"} & {*value}
        else value
        for name, value in settings.items()
    }


def _expand_range(name: str, spec: dict[str, Any]) -> list[Any]:
    bounds = {"from": None, "to": None, "step": 1}
    check_options(f"{name} range", spec, bounds)
    bounds |= spec
    for key, value in bounds.items():
        check_number(f"{name}.{key}", value, -math.inf)
    first, last, step = (Fraction(str(value)) for value in bounds.values())  # 0.1 + 0.2 is 0.3.
    if step <= 0 or not 0 <= (last - first) / step < grids.MAX_POINTS:
        raise ValueError(
            f"The range of {name} must ascend, in under {grids.MAX_POINTS:,} steps, not {spec}."
        )
    number_type = int if all(isinstance(value, int) for value in bounds.values()) else float
    return [number_type(first + k * step) for k in range((last - first) // step + 1)]


def _read_entry_data(path: Path, entry: DataEntry, needs_target: bool) -> tuple[Any, Any, Any]:
    if entry.file is None:
        datasets.table(str(entry.dataset))
    elif entry.target is None and needs_target:
        raise ValueError(f"file = {entry.file!r} requires the key target.")
    source = str(entry.dataset) if entry.file is None else path.parent / entry.file
    options = entry.model_dump(include=set(_ReadArguments.model_fields))
    data = read_table(source, needs_target=needs_target, **options).data()
    if entry.outliers is None:
        return data.X, data.y, datasets.KNOWN_OUTLIERS.get(datasets.built_in(source) or "")
    rows = [check_integer("An outlier's row", row, 1, len(data.used)) for row in entry.outliers]
    return data.X, data.y, data.labels.isin(rows)[data.used]


@contextmanager
def prefix_errors(path: Path, key: str) -> Iterator[None]:
    """Prefix any error raised in the block with the file and the key."""
    try:
        with IN_COMMAND.set(False):  # A study file has keys, and the flags do not apply to it.
            yield
    except (ValueError, TypeError, OSError) as error:
        error_type = InvalidDataError if isinstance(error, InvalidDataError) else ValueError
        raise error_type(": ".join(filter(None, [str(path), key, str(error)]))) from None
