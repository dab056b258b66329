"""The `metareg report` command."""

from argparse import Namespace
from pathlib import Path

from metareg.cli.inputs import check_output_paths
from metareg.study import Study, load
from metareg.study.storage import store
from metareg.support.figures import render_png
from metareg.support.files import write_bytes
lazy from metareg.study import MethodStudy

REPORT_FILES = ("runs.csv", "report.html", "convergence.png", "errors.png")


def run(options: Namespace) -> None:
    """Print a stored study's overview, and write its report and exports."""
    directory = Path(options.directory)
    out = Path(options.out or directory)
    outputs = [options.latex, *(out / name for name in REPORT_FILES)]
    check_output_paths([directory / store.MANIFEST, directory / store.RUNS], outputs)
    full_study = load([directory])  # With a list, `load` warns of missing shards.
    study = full_study.select(
        _parse_known_names(options.problems, list(full_study.manifest["problems"])),
        _parse_known_names(options.optimizers, list(full_study.manifest["optimizers"])),
    )
    overview = study.overview(control=options.control)
    if options.ioh:
        if not isinstance(study, Study):
            raise ValueError(
                f"--ioh needs a study of optimizers, but {directory} compares methods."
            )
        study.to_ioh(options.ioh)
    # Files are written before anything is printed, since a closed pipe ends the command.
    if options.out or len(study.runs) == len(full_study.runs):
        out.mkdir(parents=True, exist_ok=True)
        note = write_report_files(study, out, len(full_study.runs), options.control)
    else:  # A selection must not overwrite the report of the whole study.
        note = "Add --out DIR for a report and plots of this selection."
    if options.latex:
        study.to_latex(options.latex, control=options.control)
    print(overview, note, sep="\n\n")


def _parse_known_names(texts: list[str] | None, known_names: list[str]) -> list[str] | None:
    """Split lists of names at their commas, except at those within a known name."""
    if texts is None:
        return None
    names, tokens = [], ",".join(texts).split(",")
    while tokens:
        sizes = range(len(tokens), 0, -1)
        size = next((k for k in sizes if ",".join(tokens[:k]).strip() in known_names), 1)
        names.append(",".join(tokens[:size]).strip())
        del tokens[:size]
    return names


def write_report_files(
    study: Study | MethodStudy, directory: Path, stored_count: int = 0, control: str | None = None
) -> str:
    """Write the table of runs, the report and the plot, and return a status message."""
    csv_path, report_path, *plot_paths = (directory / name for name in REPORT_FILES)
    plot_path = plot_paths[0 if isinstance(study, Study) else 1]
    study.to_csv(csv_path)
    study.report(report_path, control)
    write_bytes(plot_path, render_png(study.plot()))
    count = len(study.runs)
    count_text = f"{count:,} of {stored_count:,}" if count < stored_count else f"all {count:,}"
    return f"Wrote {csv_path}, {report_path} and {plot_path} from {count_text} stored runs."
