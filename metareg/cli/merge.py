"""The `metareg merge` command."""

from argparse import Namespace
from pathlib import Path

from metareg.cli.report import write_report_files
from metareg.study import merge


def run(options: Namespace) -> None:
    """Merge stored studies into --out, and write the merged study's report."""
    study = merge(options.directories, options.out)
    note = write_report_files(study, Path(options.out))
    print(study.overview(), note, sep="\n\n")
