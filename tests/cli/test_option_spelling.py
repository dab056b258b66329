import pytest

from metareg import registry
from metareg.cli import list as list_command
from metareg.cli import main
from metareg.study import load
from metareg.support.errors import format_option


def test_options_are_spelled_as_flags_only_during_a_command(monkeypatch, capsys):
    def raise_error(options):
        raise ValueError(f"Pass {format_option('retry_failed', True)}.")

    monkeypatch.setattr(list_command, "run", raise_error)
    assert main(["list"]) == 1
    assert capsys.readouterr().err == "metareg: error: Pass --retry-failed.\n"
    assert format_option("retry_failed", True) == "retry_failed=True"


@pytest.mark.parametrize("jobs", [1, 2])
def test_stored_errors_do_not_depend_on_the_process(tmp_path, jobs):
    def raise_error(run):
        raise RuntimeError(format_option("h", 3))

    registry.register("names-an-option", raise_error)
    line = f"compare wood --optimizers names-an-option --seeds 1 --quiet --jobs {jobs} --out"
    assert main([*line.split(), str(tmp_path)]) == 1
    assert load(tmp_path).runs.error.tolist() == ["RuntimeError: h=3"]
