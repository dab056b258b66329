import json
import signal

import numpy as np
import pandas as pd
import pytest

from metareg import compare, datasets
from metareg.cli import main
from metareg.problems import LTS, OutlierDetection


@pytest.fixture(scope="session", autouse=True)
def enable_sigint():
    """Handle SIGINT, which a background job and its subprocesses would otherwise ignore."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture
def fit_file(tmp_path, capsys, monkeypatch):
    """Run `metareg fit` on a file of the given content, and return its JSON or its error."""
    monkeypatch.chdir(tmp_path)

    def run_fit(content, *arguments):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        status = main(["fit", "data", "--target", "debit", "--json", *arguments])
        stdout, stderr = capsys.readouterr()
        assert (stdout == "") == (status != 0)
        assert status == 0 or stderr.count("\n") == 1
        return stderr if status else json.loads(stdout)

    return run_fit


@pytest.fixture
def frame():
    X, y, *_ = datasets.contaminated(120, 2, share=0, seed=1)
    group = np.resize(list("uvw"), 120)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": group, "y": y + 5 * (group == "v")})
    table.loc[[4, 50], "y"] += 30
    return table.set_axis([f"r{k}" for k in range(120)])


@pytest.fixture(scope="session")
def study():
    def raise_key_error(run):
        raise KeyError("oops")

    data = datasets.alma(40, 0.1)
    problems = {
        "<b>$\\x$ 100%_&": data.problem(LTS),
        "=aic": data.problem(OutlierDetection, criterion="aic"),
    }
    optimizers = {"auto": "auto", "[sa]": "sa", "random": "random", "<i>broken": raise_key_error}
    return compare(problems, optimizers, evals=3000, seeds=6, progress=False)
