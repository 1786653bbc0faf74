import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import py7zr
import pytest

from gaitbench import api
from gaitbench.errors import UserError
from tests.support import invoke_cli, open_test_dataset

WALK_PATH = "1 December 2017 Dataset/1P36A01R01.dat"


def write_archive(members):
    with py7zr.SevenZipFile("archive.7z", "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 0}]) as archive:
        for name, content in members.items():
            archive.writestr(content, "placeholder")
            archive.header.files_info.files[-1]["filename"] = name  # py7zr would refuse to write a hostile name.
    return Path("archive.7z")


@pytest.fixture
def serve_archive(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def set_archive_url(archive):
        monkeypatch.setenv("GAITBENCH_GLASGOW_URL", f"http://127.0.0.1:{server.server_port}/{archive}")
        monkeypatch.setenv("GAITBENCH_GLASGOW_SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
        monkeypatch.setenv("no_proxy", "127.0.0.1")

    yield set_archive_url
    server.shutdown()


def test_only_walks_are_kept_and_a_truncated_download_is_rejected(serve_archive):
    archive = write_archive(
        {WALK_PATH: b"walk", WALK_PATH.replace("1P36A01", "2P36A02"): b"sitting", "sheet.pdf": b"text"}
    )
    serve_archive(archive)
    complete_content = archive.read_bytes()
    archive.write_bytes(complete_content[:-20])
    with pytest.raises(UserError, match="SHA256"):
        api.fetch_data()
    archive.write_bytes(complete_content)
    directory = api.fetch_data()
    assert [path.relative_to(directory).as_posix() for path in directory.rglob("*.*")] == [WALK_PATH]
    archive.unlink()
    assert api.fetch_data() == directory


@pytest.mark.parametrize("prefix", ["../../", "a/../../../"])
def test_an_archive_cannot_write_outside_its_output_directory(tmp_path, prefix):
    with pytest.raises(UserError, match="leads outside"):
        open_test_dataset(write_archive({prefix + WALK_PATH: b"walk"}))
    assert not list(tmp_path.rglob("*.dat"))


def test_a_damaged_archive_leaves_no_files():
    archive = write_archive({WALK_PATH: bytes(range(256)) * 99})
    archive.write_bytes(archive.read_bytes()[:60] + b"damage" + archive.read_bytes()[66:])
    with pytest.raises(UserError, match="cannot be unpacked"):
        open_test_dataset(archive)
    assert not list(Path("downloads").iterdir())


def test_a_search_runs_from_an_archive_on_loopback(serve_archive, in_process, without_mlflow):
    directory = api.simulate_data("simulated-walks", "glasgow", people=3, duration="2s")
    serve_archive(
        write_archive({path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*.dat")})
    )
    Path("space.yaml").write_text("all: {window_size: [64, 256]}")
    arguments = ["--data", "glasgow", "--models", "pca-svm", "--space", "space.yaml", "--trials", 2, "--clip", "1s"]
    result = invoke_cli("search", *arguments)
    assert result.exit_code == 0, result.stderr
    [row] = api.leaderboard().to_dicts()
    assert (row["dataset"], row["people"], row["trials"]) == ("glasgow", ["c1-p01", "c2-p02", "c3-p03"], 2)
    # A raw format makes the window size searchable, so the trials must differ in it.
    assert {json.loads(settings)["window_size"] for settings in api.trials()["settings"]} == {64, 256}
