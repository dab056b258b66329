"""Large CSV files: reading compared with `pyarrow.csv`, and the time and memory of `metareg fit`.

python benchmarks/files.py [MEGABYTES]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import common
import numpy as np
import pyarrow as pa
import pyarrow.csv

import metareg


def generate_measurements(row_count, column_count=10):
    rng = np.random.default_rng(0)
    X = rng.normal(0, 10, (column_count, row_count))
    y = X[:10].sum(axis=0) + rng.normal(0, 10, row_count) + 120 * (rng.random(row_count) < 0.05)
    return {f"x{j}": column for j, column in enumerate(X)} | {"y": y}


def generate_rounded_measurements(row_count):
    return {name: column.round(2) for name, column in generate_measurements(row_count).items()}


def generate_mixed_columns(row_count):
    rng, table = np.random.default_rng(1), generate_measurements(row_count, 8)
    return {
        "sample": np.char.add("S", np.arange(row_count).astype(str)),
        "site": rng.choice(["north", "south", "east", "west"], row_count),
        "date": np.datetime64("2020-01-01") + rng.integers(0, 1500, row_count),
        "count": rng.poisson(20, row_count),
        **table,
        "x1": pa.array(table["x1"], mask=rng.random(row_count) < 0.01),
    }


# For each file type: its generator, separator, decimal mark, and the lines above its header
FILE_TYPES = {
    "Full precision": (generate_measurements, ",", ".", b""),
    "Two decimals": (generate_rounded_measurements, ",", ".", b""),
    "Semicolons, decimal commas": (generate_measurements, ";", ",", b""),
    "Title, id, factor, date, gaps": (generate_mixed_columns, ",", ".", b"Plant 4\n\n"),
    "Wide": (lambda column_count: generate_measurements(1000, column_count), ",", ".", b""),
}


def encode_csv(table, separator, decimal_mark):
    options = pyarrow.csv.WriteOptions(delimiter=separator, quoting_style="none")
    pyarrow.csv.write_csv(pa.table(table), text := pa.BufferOutputStream(), options)
    return text.getvalue().to_pybytes().replace(b".", decimal_mark.encode())


def measure_cpu_seconds(call):
    def measure_once():
        start = time.process_time()
        call()
        return time.process_time() - start

    return min(measure_once() for _ in range(3))


def measure_file(file_type, megabytes, directory):
    generate_table, separator, decimal_mark, title = FILE_TYPES[file_type]
    size = int(
        1000 * megabytes * 1e6 / len(encode_csv(generate_table(1000), separator, decimal_mark))
    )
    (path := directory / "table.csv").write_bytes(
        title + encode_csv(generate_table(size), separator, decimal_mark)
    )
    megabytes = path.stat().st_size / 1e6
    options = (
        # Arrow's default of 1 MB would make it slow on wide files.
        pyarrow.csv.ReadOptions(
            use_threads=False,
            skip_rows=title.count(b"\n"),
            block_size=2**26 if file_type == "Wide" else None,
        ),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(decimal_point=decimal_mark),
    )
    arrow_seconds = measure_cpu_seconds(lambda: pyarrow.csv.read_csv(path, *options))
    metareg_seconds = measure_cpu_seconds(lambda: metareg.read_table(path, "y"))
    row = {
        "File": file_type,
        "MB": megabytes,
        "pyarrow, s": arrow_seconds,
        "read_table, s": metareg_seconds,
    }
    row["Ratio"] = metareg_seconds / arrow_seconds
    command = ["-m", "metareg", "fit", path, "--target", "y"]
    for name, extra_arguments in ("fit", []), ("fit --out", ["--out", directory / "rows.csv"]):
        # A wide table's fit takes far longer than its reading; wide.py times it.
        seconds, peak = (
            (np.nan, np.nan)
            if file_type == "Wide"
            else common.measure_process(*command, *extra_arguments)
        )
        row |= {f"{name}, s": seconds, f"{name}, memory / file": peak / megabytes}
    return row


if __name__ == "__main__":
    megabytes = float(sys.argv[1]) if sys.argv[1:] else 213
    warnings.filterwarnings("ignore", ".* skipped above the header")
    with tempfile.TemporaryDirectory() as name:
        measure_file("Title, id, factor, date, gaps", 5, Path(name))  # Compile first.
        for size in megabytes / 10, megabytes:
            common.print_table(
                "One thread",
                (measure_file(file_type, size, Path(name)) for file_type in FILE_TYPES),
            )
