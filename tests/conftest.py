import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import gaitbench  # noqa: F401  Turns off Ray's and MLflow's telemetry before a test imports them.

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["RAY_ADDRESS"] = "local"  # Tests must not use a running cluster or a team's server.
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run in parallel.
os.environ.setdefault("RAY_worker_niceness", "0")  # Or a parallel test starves Ray's workers.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))  # Each test has its own XDG_CACHE_HOME.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolate_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAITBENCH_DOWNLOADS", str(tmp_path / "downloads"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))


@pytest.fixture
def in_process(monkeypatch):
    """Fits run in this process, without Ray."""
    from tests.support import use_in_process_executor

    use_in_process_executor(monkeypatch)


@pytest.fixture
def without_mlflow(monkeypatch):
    """Saves the seconds that a new MLflow store takes, in tests that do not read it."""
    monkeypatch.setattr("gaitbench.reporting.mlflow_sync.MlflowSync.sync_workspace", lambda *_, **__: None)


@pytest.fixture
def real_walks():
    directory = os.environ.get("GAITBENCH_REAL_DATA")
    if not directory:
        pytest.skip("GAITBENCH_REAL_DATA does not name the glasgow-walks directory")
    return Path(directory)


@pytest.fixture
def page():
    """A page in the system's Chromium, which may reach only files and loopback."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags).new_page(
            viewport={"width": 1500, "height": 900}
        )
