import hashlib
import threading
import tomllib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import xsky
from xsky.core.catalog import catalog_path
from xsky.io import datasets


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A catalog of one set, whose one file is on a loopback server."""
    (public := tmp_path / "public").mkdir()
    (public / "12:00 a.csv").write_bytes(b"fog")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=public))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    (tmp_path / "fog.toml").write_text(
        f'[[sources]]\naddress = "http://127.0.0.1:{server.server_port}/"\n'
        f'files."day/a.csv" = ["12:00 a.csv", "{hashlib.sha256(b"fog").hexdigest()}"]'
    )
    monkeypatch.setattr(datasets, "catalog_path", lambda _: tmp_path)
    monkeypatch.setattr(datasets.pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.delenv("XSKY_DATA", raising=False)
    yield public / "12:00 a.csv"
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once(served):
    assert (xsky.fetch_dataset("fog") / "day/a.csv").read_bytes() == b"fog"
    served.unlink()
    assert (xsky.fetch_dataset("fog") / "day/a.csv").exists()


@pytest.mark.parametrize("fault", ["SHA256", "404"])
def test_a_changed_or_missing_file_is_refused(served, tmp_path, fault):
    served.unlink() if fault == "404" else served.write_bytes(b"mist")
    with pytest.raises(xsky.XskyError, match=fault):
        xsky.fetch_dataset("fog")
    assert not list(tmp_path.glob("cache/**/*.csv"))


def test_a_local_copy_comes_first(served, tmp_path, monkeypatch):
    (tmp_path / "own/fog").mkdir(parents=True)
    monkeypatch.setenv("XSKY_DATA", str(tmp_path / "own"))
    assert xsky.fetch_dataset("fog") == tmp_path / "own/fog"
    with pytest.raises(xsky.FileError, match="cannot be downloaded"):
        xsky.fetch_dataset("fog", needs=("labels.csv",))


@pytest.mark.parametrize("entry", sorted(catalog_path("datasets").iterdir()), ids=lambda e: e.stem)
def test_the_catalogs_hashes_are_the_real_files(data, entry):
    table = tomllib.loads(entry.read_text("utf-8"))
    assert table["citation"]
    for source in table["sources"]:
        assert source["licence"]
        for name, (_, digest) in source["files"].items():
            assert hashlib.sha256((data / entry.stem / name).read_bytes()).hexdigest() == digest
