import subprocess
import sys

from metareg.cli import main


def test_list(capsys):
    assert main(["list"]) == 0
    output = capsys.readouterr().out
    assert all(name in output for name in ("deap-ga", "nsga2 ‡", "altscm", "hbk", "Hawkins"))


def test_help_does_not_import_numpy():
    script = "import sys, metareg.cli; metareg.cli.build_parser(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
