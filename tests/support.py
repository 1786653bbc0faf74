"""Small data sets and ways to run the product, for all tests."""

import csv
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from click.testing import CliRunner

from gaitbench.cli.main import main
from gaitbench.data.cache import SpectrogramCache
from gaitbench.data.loading import open_dataset
from gaitbench.store.keys import BenchmarkKey, ExperimentKey

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "gaitbench"]
SPECIAL_CHARACTERS = "<b>&_%"
ROWS, FRAMES, RATE_HZ = 16, 100, 20
TINY_SPACE = """
all: {epochs: 12, batch_size: 16, learning_rate: {low: 0.002, high: 0.02, log: true}, window_size: [64, 128]}
tcn: {network_size: micro, layers: [2, 3]}
dsda: {width: 0.125}
cnn2d: {layers: 2, dropout: 0}
"""


def make_spectrogram(signature, rng, frames=FRAMES):
    """[frames, rows], recognisable by its `signature`."""
    profile = np.random.default_rng(signature).normal(size=ROWS)
    return (-20 + 3 * profile + 2 * rng.normal(size=(frames, ROWS))).astype(np.float32)


def write_manifest(directory, rows):
    with Path(directory, "recordings.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)


def write_dataset(directory, people=("a", "b", "c", "d"), walks=3, people_differ=True):
    """Ready-made spectrograms. Unless `people_differ`, each recording has its own signature, and people have none."""
    directory, rng, rows = Path(directory), np.random.default_rng(0), []
    directory.mkdir(parents=True)
    for i, person in enumerate(people):
        for n in range(walks):
            np.save(directory / f"p{i}-{n}.npy", make_spectrogram([i, 0 if people_differ else n], rng).T)
            rows.append(
                {"file": f"p{i}-{n}.npy", "person": person, "frame_rate_hz": RATE_HZ, "velocity_step_mps": 0.25}
            )
    write_manifest(directory, rows)
    return directory


def make_experiment(**fields):
    benchmark = BenchmarkKey(
        split_ids={1: "0123"},
        clip_s=3.0,
        hop_s=0.5,
        preprocessing_version=1,
        protocol="held-out-recording",
        train_share=1.0,
        simulated=False,
        dataset="walks",
        data_id="4567",
        leaky=False,
        people=("a", "b"),
    )
    defaults = {"model": "tcn", "model_version": "1", "training_version": 1, "label": "tcn", "seed": 0, "cv": None}
    return ExperimentKey(**{"benchmark": benchmark, "space": {"layers": [2]}} | defaults | fields)


def use_in_process_executor(monkeypatch):
    from gaitbench.runtime.executor import InProcessExecutor

    monkeypatch.setattr("gaitbench.runtime.cluster.Cluster.create_executor", lambda *_, **__: InProcessExecutor())


def write_space(directory):
    Path(directory, "space.yaml").write_text(TINY_SPACE)
    return Path(directory, "space.yaml")


def open_test_dataset(directory, **options):
    return open_dataset(directory, SpectrogramCache(Path("cache").absolute()), **options)


def invoke_cli(*arguments):
    """In this process, for commands that start no Ray."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"The condition did not hold within {timeout_s} s"
        time.sleep(0.1)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def list_mlflow_runs(store, experiment):
    """`store` is a workspace's directory or a tracking URI."""
    from mlflow import MlflowClient

    client = MlflowClient(store if isinstance(store, str) else f"sqlite:///{store / 'mlflow.db'}")
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def assert_one_run_per_trial(workspace, store=None):
    runs = list_mlflow_runs(store or workspace, "searches")
    searches = {run.info.run_id: run.data.tags["gaitbench.key"] for run in runs}
    logged = [
        (searches[run.data.tags["mlflow.parentRunId"]], int(run.data.tags["gaitbench.key"]))
        for run in runs
        if run.data.tags["gaitbench.kind"] == "trial"
    ]
    stored = [(path.parent.name, int(path.stem[6:])) for path in workspace.glob("studies/*/trial-*.json")]
    assert stored and sorted(logged) == sorted(stored)
    assert all(run.info.status != "RUNNING" for run in runs + list_mlflow_runs(store or workspace, "leaderboard"))


def read_trial_files(workspace):
    return {path.relative_to(workspace): path.read_bytes() for path in workspace.glob("studies/*/trial-*.json")}


def _restore_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job ignores it.


def run_and_signal(arguments, signal_number, condition):
    """Run a command, signal it alone once `condition()` holds, and check that all its processes end."""
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(
            [*COMMAND, *map(str, arguments)], stdout=output, stderr=output, preexec_fn=_restore_sigint
        )
        try:
            wait_until(lambda: condition() or process.poll() is not None)
            descendants = process.children(recursive=True) if process.poll() is None else []
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)
            status = process.wait(90)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        alive = psutil.wait_procs(descendants, 30)[1]
        assert not [child.cmdline() for child in alive if child.status() != psutil.STATUS_ZOMBIE]
        output.seek(0)
        return subprocess.CompletedProcess(arguments, status, "", output.read())


@contextmanager
def start_tracking_server(port):
    """A team's MLflow server, whose store is in the current directory."""
    command = [sys.executable, "-m", "mlflow", "server", f"--port={port}", "--workers=1"]
    command.append("--backend-store-uri=sqlite:///team.db")
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)
