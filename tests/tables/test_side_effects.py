"""The file modes and warning filters that the package must leave unchanged."""

import os
import stat
import threading
import warnings

import pytest

from metareg.support.files import write_text
from metareg.support.warning_filters import preserve_warning_filters


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_overwriting_keeps_the_mode(tmp_path, mode):
    path = write_text(tmp_path / "fit.html", "old")
    path.chmod(mode)
    write_text(path, "new")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


def test_overlapping_threads_restore_the_warning_filters():
    entered, release = threading.Event(), threading.Event()

    def hold_context():
        with preserve_warning_filters():
            entered.set()
            release.wait(60)

    expected, thread = list(warnings.filters), threading.Thread(target=hold_context)
    with preserve_warning_filters():
        warnings.filterwarnings("ignore", "temporary")
        thread.start()
        assert entered.wait(60)
    release.set()
    thread.join()
    assert warnings.filters == expected
