"""Ctrl-C ends the command, even if it arrives in a finaliser."""

import time

from metareg.cli import EXIT_INTERRUPTED, main


def test_ctrl_c_in_a_finaliser_is_not_lost(monkeypatch, capsys):
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def run(options):
        Interrupted()
        for _ in range(1000):
            time.sleep(0.01)

    monkeypatch.setattr("metareg.cli.list.run", run)
    assert main(["list"]) == EXIT_INTERRUPTED
    assert "interrupted" in capsys.readouterr().err
