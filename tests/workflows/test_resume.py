"""A search survives its driver, its tracking server and its disk. tests/cluster/test_fault_injection.py has more."""

import errno
import os
import shutil
import signal
from pathlib import Path

import pytest

from gaitbench import api, file_io
from gaitbench.errors import UserError
from gaitbench.workflows.doctor import _query_tracking_server
from tests import support
from tests.support import assert_one_run_per_trial, list_mlflow_runs, read_trial_files, run_and_signal, run_cli


@pytest.fixture(scope="module")
def resumed_search(tmp_path_factory):
    """A search that was killed, then terminated, then finished, with its tracking server down throughout."""
    directory, port = tmp_path_factory.mktemp("resume"), support.find_free_port()
    workspace, stored_trials = directory / "results", {}
    command = ["search", "--data", support.write_dataset(directory / "data"), "--space", support.write_space(directory)]
    command += ["--models", "tcn", "--trials", 14, "--workspace", workspace, "--storage", directory / "nfs"]
    command += ["--tracking-uri", f"http://127.0.0.1:{port}"]
    for signal_number, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 130)):
        trial_count = len(stored_trials) + 2
        process = run_and_signal(command, signal_number, lambda n=trial_count: len(read_trial_files(workspace)) >= n)
        assert process.returncode == status and "Traceback" not in process.stderr, process.stderr
        assert stored_trials.items() < read_trial_files(workspace).items()
        stored_trials = read_trial_files(workspace)
    process = run_cli(*command)
    assert process.returncode == 0 and "MLflow cannot be written, but nothing is lost" in process.stderr, process.stderr
    return workspace, stored_trials, command, port


def test_no_finished_trial_is_lost_or_repeated(resumed_search):
    workspace, stored_trials, *_ = resumed_search
    assert stored_trials.items() < read_trial_files(workspace).items()
    assert [(row["trials"], row["times_tested"]) for row in api.leaderboard(workspace).to_dicts()] == [(14, 1)]
    assert len(list(workspace.glob("tests/**/weights.safetensors"))) == 1 and not list(
        workspace.glob("studies/**/*.safetensors")
    )


def test_a_tracking_server_is_updated_after_an_outage(resumed_search):
    workspace, _, command, port = resumed_search
    with support.start_tracking_server(port) as uri:
        assert run_cli(*command).returncode == 0
        assert_one_run_per_trial(workspace, uri)
        assert len(list_mlflow_runs(uri, "leaderboard")) == 1
        _query_tracking_server(uri)  # Doctor's check raises unless it reaches the server.


def test_results_are_pulled_from_storage_intact_and_can_be_moved(resumed_search):
    def read_facts(workspace):
        [row] = api.leaderboard(workspace).to_dicts()
        content = Path(row["predictions"]).read_bytes(), Path(row["bundle"], "weights.safetensors").read_bytes()
        return (
            {k: v for k, v in row.items() if k not in ("predictions", "bundle", "bundles")},
            content,
            read_trial_files(workspace),
        )

    workspace = resumed_search[0]
    api.pull(str(workspace.parent / "nfs"), "results")
    assert read_facts(Path("results")) == read_facts(workspace)
    api.report("results")
    moved = Path(shutil.move("results", "moved")).absolute()
    api.report(moved)
    assert_one_run_per_trial(moved)
    assert list_mlflow_runs(moved, "leaderboard")[0].info.artifact_uri.startswith(moved.as_uri())


def test_storage_never_mixes_two_workspaces(resumed_search):
    shutil.copytree(resumed_search[0], "results")
    Path("results/workspace.json").write_text('{"format": 2, "id": "another"}')
    with pytest.raises(UserError, match="hold different results"):
        api.pull(str(resumed_search[0].parent / "nfs"), "results")


def test_a_result_is_retried_on_a_full_disk(monkeypatch):
    fsync, failures, notes = os.fsync, [OSError(errno.ENOSPC, "full")] * 2, []

    def fsync_unless_full(descriptor):
        if failures:
            raise failures.pop()
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync_unless_full)
    file_io.retry_on_disk_full(lambda: file_io.write_json(Path("trial.json"), [1]), notes.append)
    assert os.listdir() == ["trial.json"] and file_io.read_json(Path("trial.json")) == [1] and len(notes) == 1
