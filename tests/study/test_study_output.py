"""Pages, tables and exports."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from metareg import compare, datasets
from metareg.problems import LTS


def test_report_is_self_contained_and_escapes_names(study, tmp_path):
    page = study.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"<b>|<i>|<script|https?:", page)
    assert page.index("first across") < page.index("<table")
    assert all(
        fact in page for fact in (f"numpy {np.__version__}", "0 to 5", "first_rate=0.1", "auto †")
    )
    assert pd.read_csv(study.to_csv(tmp_path / "runs.csv")).problem.iloc[-1] == "'=aic"


def test_a_study_in_which_everything_fails_still_reports(tmp_path):
    result = compare(LTS(*datasets.load("wood")), [lambda run: 1 / 0], seeds=2, progress=False)
    assert "Every run failed" in result.report(tmp_path / "report.html").read_text(encoding="utf-8")


def test_iohinspector_reads_the_export(study, tmp_path):
    iohinspector = pytest.importorskip("iohinspector")
    study.to_ioh(tmp_path)
    manager = iohinspector.DataManager()
    manager.add_folder(str(tmp_path))
    data = manager.load(monotonic=True, include_meta_data=True).to_pandas()
    finals = data.groupby(["function_name", "algorithm_name", "run_id"]).raw_y.min()
    runs = study.runs.dropna(subset="objective").sort_values(["problem", "optimizer", "seed"])
    assert finals.tolist() == pytest.approx(runs.gap.tolist())
    assert json.loads(next(tmp_path.glob("*/*.json")).read_text())["suite"] == "metareg"


def test_the_ioh_export_names_its_reference(study, tmp_path):
    index = json.loads(study.to_ioh(tmp_path)[-1].read_text())
    _, kind, value = index["experiment_attributes"]
    assert kind == {"reference": "the study's own best"}
    assert float(value["reference_value"]) == study.best[index["function_name"]]
