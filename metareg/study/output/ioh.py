"""Exporting a study in IOHprofiler's format."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from metareg.study.analysis.measures import GapReference, compute_gaps
from metareg.study.analysis.results import StudyResults
from metareg.study.output.references import get_reference_label
from metareg.study.records import Record
from metareg.study.storage.manifest import get_bit_count
from metareg.support.files import write_text

FRONT_GAP_FORMULA = "1 - hypervolume / reference, or with no hypervolume 1 + distance"


def export_ioh(study: StudyResults, directory: Path) -> list[Path]:
    """Write a directory for each optimizer. Values are gaps: IOHprofiler expects a minimum of 0."""
    written = []
    for (problem, optimizer), records in study.records.items():
        runs = [run for run in records if len(run.trace)]
        if not runs:
            continue
        function_id, dimension = (
            study.problems.index(problem) + 1,
            get_bit_count(study.manifest["problems"][problem]),
        )
        optimizer_directory = (
            directory / f"{study.optimizers.index(optimizer) + 1}_{_sanitise_file_name(optimizer)}"
        )
        stem = f"f{function_id}_{_sanitise_file_name(problem)}"
        reference, bound = study.gap_references[problem], study.lower_bounds.get(problem)
        data_path = f"data_{stem}/IOHprofiler_f{function_id}_DIM{dimension}.dat"
        (optimizer_directory / data_path).parent.mkdir(parents=True, exist_ok=True)
        write_text(
            optimizer_directory / data_path, "".join(_format_trace(run, reference) for run in runs)
        )
        scenario = {
            "dimension": dimension,
            "path": data_path,
            "runs": [_describe_run(run, reference, dimension) for run in runs],
        }
        index = {
            "version": "0.3.18",
            "suite": "metareg",
            "function_id": function_id,
            "function_name": problem,
            "maximization": False,
            "algorithm": {
                "name": optimizer,
                "info": json.dumps(study.manifest["optimizers"][optimizer]["settings"]),
            },
            "experiment_attributes": [
                {"raw_y_is": FRONT_GAP_FORMULA if study.fronts else _format_gap_formula(reference)},
                {"reference": get_reference_label(study, problem)},
                {"reference_value": repr(study.best[problem])},
                *[{"lower_bound": repr(bound)}] * (bound is not None),
            ],
            "attributes": ["evaluations", "raw_y"],
            "scenarios": [scenario],
        }
        written.append(
            write_text(optimizer_directory / f"IOHprofiler_{stem}.json", json.dumps(index))
        )
    return written


def _format_gap_formula(reference: GapReference) -> str:
    if reference.scale:
        return f"(objective - reference) / {reference.scale:.12g}"
    return "(objective - reference) / |reference|" if reference.best else "objective"


def _sanitise_file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "-", name)[:60]


def _format_trace(run: Record, reference: GapReference) -> str:
    points = dict(
        zip(
            run.trace["evals"].tolist(),
            compute_gaps(run.trace["objective"], reference).tolist(),
            strict=True,
        )
    )
    # IOHprofiler's readers start a new run at evaluation 1, and take its length from its last line.
    points = {1: 1e300} | points | {run.n_evals: min(points.values())}
    return "evaluations raw_y\n" + "".join(f"{evals} {gap!r}\n" for evals, gap in points.items())


def _describe_run(run: Record, reference: GapReference, dimension: int) -> dict[str, Any]:
    # A front has no best mask, and that of a truncated run may be unknown.
    has_mask = run.front is None and run.bits is not None
    bits = np.isin(np.arange(dimension), run.bits).astype(int).tolist() if has_mask else []
    best_point = {
        "evals": int(run.trace["evals"][-1]),
        "y": float(compute_gaps(run.objective, reference)),
        "x": bits,
    }
    return {"instance": 1, "evals": run.n_evals, "best": best_point}
