"""What the environment's variables and limits select. Nothing here starts Ray."""

import http.server
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from gaitbench.errors import UserError
from gaitbench.reporting.tracking_uri import choose_tracking_uri
from gaitbench.runtime import address
from gaitbench.runtime.cluster import Cluster
from gaitbench.runtime.worker import get_worker_variables
from tests.support import find_free_port, invoke_cli


@pytest.fixture
def stack(monkeypatch, tmp_path):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("value", ["", " ", "local"])
def test_empty_ray_address_and_stale_address_file_mean_this_machine(stack, monkeypatch, value):
    Path("ray").mkdir()
    Path("ray/ray_current_cluster").write_text(f"127.0.0.1:{find_free_port()}")
    monkeypatch.setenv("RAY_ADDRESS", value)
    assert Cluster(None, stack).is_local


def test_stale_ray_address_is_named_with_its_cause(stack, monkeypatch):
    monkeypatch.setattr(address, "CONNECT_TIMEOUT_S", 0.5)
    monkeypatch.setattr(address, "_list_raylet_addresses", lambda **_: [])
    silent_server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    web_server = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler))
    web_server.handle_error = lambda *_: None  # The client closes the connection early.
    threading.Thread(target=web_server.handle_request, daemon=True).start()
    for value, cause in {
        f"127.0.0.1:{find_free_port()}": "Connection refused",
        f"127.0.0.1:{silent_server.getsockname()[1]}": "timed out",
        f"127.0.0.1:{web_server.server_port}": "another service",
        f"http://127.0.0.1:{web_server.server_port}": "host:port",
        "auto": "no Ray node runs",
    }.items():
        monkeypatch.setenv("RAY_ADDRESS", value)
        with pytest.raises(UserError, match=f"^RAY_ADDRESS={value} is no Ray cluster.*{cause}.*--address local"):
            Cluster(None, stack).start()
        assert Cluster("local", stack).is_local


def test_old_driver_is_refused_with_its_cause_and_remedy(stack, monkeypatch):
    def initialize_cuda():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update it.")

    monkeypatch.setattr(torch.version, "cuda", "13.2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", initialize_cuda)
    with pytest.raises(UserError, match=r"too old \(found version 12040\)\. Install .*580 .* CUDA_VISIBLE_DEVICES"):
        Cluster(None, stack).has_gpu()
    Path("file").touch()
    server = f"http://user:secret@127.0.0.1:{find_free_port()}"
    result = invoke_cli("doctor", "--storage", "file/results", "--tracking-uri", server)
    assert result.exit_code == 1 and "3 of 4 checks failed" in result.stderr and "secret" not in result.output
    for remedy in ("Install an NVIDIA driver", "Check that the directory is mounted", "Check that the server runs"):
        assert remedy in result.stdout


def test_driver_settings_are_forwarded_without_credentials(monkeypatch):
    monkeypatch.setenv("GAITBENCH_PRECISION", "fp32")
    monkeypatch.setenv("GAITBENCH_STORAGE", "s3://key:secret@bucket")
    variables = get_worker_variables()
    assert variables["GAITBENCH_PRECISION"] == "fp32" and "GAITBENCH_STORAGE" not in variables


@pytest.mark.parametrize(
    ("option", "variable", "expected", "note"),
    [
        (None, "https://me:secret@mlflow.example", "https://me:secret@mlflow.example", "=https://mlflow.example."),
        (None, "sqlite:///other/mlflow.db", None, "is not used"),
        (None, "", None, ""),
        ("local", "https://mlflow.example", None, ""),
        ("sqlite:///team.db", "https://mlflow.example", "sqlite:///team.db", ""),
    ],
)
def test_mlflow_tracking_uri_is_used_or_reported(monkeypatch, option, variable, expected, note):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", variable)
    notes = []
    assert choose_tracking_uri(option, SimpleNamespace(note=notes.append)) == expected
    assert note in "".join(notes) and bool(notes) == bool(note)


def test_cpu_quota_of_a_container_limits_the_cpu_count():
    in_private_mounts = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    set_quota = "mount -t tmpfs none /sys/fs/cgroup && echo '100000 100000' > /sys/fs/cgroup/cpu.max"
    if subprocess.run([*in_private_mounts, set_quota]).returncode:
        pytest.skip("mount namespaces are not available")
    script = "from gaitbench.parallel import count_cpus; print(count_cpus())"
    assert (
        subprocess.check_output([*in_private_mounts, f'{set_quota} && "$0" -c "$1"', sys.executable, script]) == b"1\n"
    )
