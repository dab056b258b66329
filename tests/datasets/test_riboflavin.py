import functools
import http.server
import socket
import threading

import numpy as np
import pandas as pd
import pytest
from helpers import get_shared_file

from metareg import datasets


@pytest.fixture
def server(tmp_path):
    served_directory = tmp_path / "served"
    served_directory.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served_directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as http_server:
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        yield served_directory / "file", f"http://127.0.0.1:{http_server.server_port}/file"
        http_server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_riboflavin_is_downloaded_once(server, tmp_path):
    file, url = server
    file.write_bytes(get_shared_file("data/riboflavin.RData").read_bytes())
    X, y = datasets.fetch_riboflavin(cache=tmp_path, url=url)
    table = pd.read_csv(get_shared_file("data/riboflavin.csv.gz"))
    assert np.column_stack([X, y]) == pytest.approx(table.to_numpy())
    file.unlink()
    assert datasets.fetch_riboflavin(cache=tmp_path, url=url)[0].equals(X)


def test_checksum_mismatch_is_rejected(server, tmp_path):
    file, url = server
    file.write_bytes(b"something else")
    with pytest.raises(ValueError, match="SHA256"):
        datasets.fetch_riboflavin(cache=tmp_path / "cache", url=url)
    assert not list((tmp_path / "cache").iterdir())
    with pytest.raises(ValueError, match="SHA-256"):
        datasets.fetch_riboflavin(file)


def test_download_error_suggests_local_path(tmp_path):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_socket.getsockname()[1]}/file"
        with pytest.raises(OSError, match="pass its path"):
            datasets.fetch_riboflavin(cache=tmp_path, url=url)
