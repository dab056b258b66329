"""Detection of a file's format by its magic bytes, and readers for formats with typed columns."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_list_like, is_object_dtype
lazy from pyarrow import dataset

from metareg.support.errors import InvalidDataError, format_option
from metareg.tables.files.cells import check_shape
from metareg.tables.files.names import build_column_names
from metareg.tables.files.options import ReadOptions


class Content(NamedTuple):
    """A file's columns, with the findings that matter only if a column is used."""

    frame: pd.DataFrame
    errors: dict[str, str]  # By column, why it cannot be used as it is
    unused: dict[str, str]  # By column, why it is not a predictor by default
    encoding: str | None = None


def _read_arrow(format_class: str, data: bytes, _: ReadOptions) -> pd.DataFrame:
    fragment = getattr(dataset, format_class)().make_fragment(pa.BufferReader(data))
    check_shape(fragment.count_rows(), len(fragment.physical_schema))
    return fragment.to_table().to_pandas()


def _read_json(data: bytes, _: ReadOptions) -> pd.DataFrame:
    # Unlike pandas.read_json, this does not infer dates from column names or round numbers.
    if re.match(rb"[^[\n]*\{.*\}\s*\n\s*\{", data):  # JSON Lines
        return pd.DataFrame([json.loads(line) for line in data.splitlines() if line])
    return pd.DataFrame(json.loads(data))


def _read_readstat(function: str, data: bytes, options: ReadOptions) -> pd.DataFrame:
    try:
        import pyreadstat
    except ImportError:
        raise ImportError(
            "Stata, SAS and SPSS files need pyreadstat: install metareg with its [readstat] extra."
        ) from None
    read = partial(getattr(pyreadstat, function), encoding=options.encoding)
    metadata = read(io.BytesIO(data), metadataonly=True)[1]
    check_shape(metadata.number_rows or 0, metadata.number_columns)
    frame = read(io.BytesIO(data), dates_as_pandas_datetime=True)[0]
    frame = frame.mask(frame.isin(["", *options.missing_values]))  # "" is missing text.
    for name, labels in metadata.variable_value_labels.items():
        frame[name] = _apply_labels(frame[name], labels, options.missing)
    return frame


def _apply_labels(column: pd.Series, labels: dict[Any, str], missing: list[str]) -> pd.Series:
    """Mask the codes whose label is in `missing`. If all others have a label, they are levels."""
    column = column.mask(column.isin([code for code in labels if labels[code] in missing]))
    if not column.dropna().isin(labels).all():
        return column
    counts = Counter(labels.values())  # Codes that share a label remain separate levels.
    levels = column.convert_dtypes().astype("category").cat
    return levels.rename_categories(lambda k: labels[k] + f" ({k})" * (counts[labels[k]] > 1))


# For each format, the pattern of its magic bytes, which no header may match, and any reader.
_FORMATS: dict[str, tuple[bytes, Callable[[bytes, ReadOptions], pd.DataFrame] | None]] = {
    "Parquet": (rb"PAR1[\x00-\x08\x0e-\x1e]", partial(_read_arrow, "ParquetFileFormat")),
    "Feather": (rb"ARROW1\x00", partial(_read_arrow, "IpcFileFormat")),
    "JSON": (rb'(\xef\xbb\xbf)?\s*(\[\s*[{[]|\{\s*")', _read_json),
    "Stata": (rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", partial(_read_readstat, "read_dta")),
    "SAS transport": (rb"HEADER RECORD\*{7}", partial(_read_readstat, "read_xport")),
    "SAS": (rb"\x00{12}\xc2\xea\x81\x60", partial(_read_readstat, "read_sas7bdat")),
    "SPSS": (rb"\$FL[23]@\(#\)", partial(_read_readstat, "read_sav")),
    "R's RDS or RData": (rb"RD[XA]\d\n|X\n\x00\x00", None),
    "MATLAB": (rb"MATLAB \d\.\d MAT", None),
    "NumPy": (rb"\x93NUMPY", None),
    "pickle": (rb"\x80[\x02-\x05]", None),
    "HDF5": (rb"\x89HDF", None),
    "SQLite": (rb"SQLite format 3\x00", None),
    "PDF": (rb"%PDF-\d\.\d", None),
    "HTML or XML": (rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b", None),
    "bzip2, xz, Zstandard or 7z": (rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", None),
}


def read_typed_content(data: bytes, options: ReadOptions) -> Content | None:
    """Read a format that stores its columns' types. Return None for text and workbooks."""
    name = next((name for name, (magic, _) in _FORMATS.items() if re.match(magic, data)), None)
    if name is None:
        return None
    if (read := _FORMATS[name][1]) is None:
        raise InvalidDataError(f"The file is in {name} format, which is not supported. Use CSV.")
    try:
        frame = read(data, options)
    except MemoryError, ImportError:
        raise
    except Exception as error:  # Each reader raises different exceptions on a corrupt file.
        hint = f". Set {format_option('encoding')}." if isinstance(error, UnicodeError) else ""
        raise InvalidDataError(f"The {name} file cannot be read: {error}{hint}") from None
    check_shape(*frame.shape)
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame.columns = build_column_names(list(map(str, frame.columns)))
    objects = [name for name, dtype in frame.dtypes.items() if is_object_dtype(dtype)]
    nested = [name for name in objects if any(map(is_list_like, frame[name]))]
    errors = {name: f"Column {name!r} contains lists or objects. Flatten it." for name in nested}
    if nested and len(nested) == frame.shape[1]:
        raise InvalidDataError(errors[nested[0]])
    frame[nested] = float("nan")
    return Content(frame, errors, dict.fromkeys(nested, "lists or objects"))
