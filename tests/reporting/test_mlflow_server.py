import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from tests.evaluation.workspaces import create_workspace, make_experiment, save_experiment_results
from tests.support import find_free_port

# File modes do not apply to root, so a root process drops the capability that overrides them.
WITHOUT_WRITE_OVERRIDE = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def read_files(directory):
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


def test_ui_serves_a_read_only_workspace_and_writes_only_to_the_user_cache(tmp_path):
    workspace = create_workspace("archive/results")
    save_experiment_results(workspace, make_experiment())
    expected_files, port = read_files(Path("archive")), find_free_port()
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache%20? #1")}
    command = [
        *WITHOUT_WRITE_OVERRIDE,
        sys.executable,
        "-m",
        "gaitbench",
        "ui",
        "--workspace=results",
        f"--port={port}",
    ]
    url, opener = f"http://127.0.0.1:{port}", build_opener(ProxyHandler({}))
    subprocess.run(["chmod", "-R", "a-w", "archive"], check=True)
    with subprocess.Popen(command, cwd="archive", env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any(line.startswith(url) for line in server.stderr)
            body, headers = b'{"experiment_ids": ["1"]}', {"Content-Type": "application/json"}
            [run] = json.load(opener.open(Request(f"{url}/api/2.0/mlflow/runs/search", body, headers)))["runs"]
            image = opener.open(f"{url}/get-artifact?path=confusion.png&run_id={run['info']['run_id']}").read()
        finally:
            server.terminate()
            subprocess.run(["chmod", "-R", "u+w", "archive"], check=True)
    assert run["info"]["run_name"] == "tcn" and image[1:4] == b"PNG"
    assert read_files(Path("archive")) == expected_files
    assert sorted(path.name for path in tmp_path.iterdir()) == ["archive", "cache%20? #1"]
