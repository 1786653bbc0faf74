"""Kills, a full disk and outages during a search on one machine, for `make test-cluster`."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import polars as pl
import pytest

from gaitbench import api
from tests import support
from tests.support import assert_one_run_per_trial, read_trial_files, run_and_signal, run_cli

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]


@pytest.fixture
def search():
    return ["search", "--data", support.write_dataset("data"), "--space", support.write_space("."), "--models", "tcn"]


def test_ten_kills_at_random_moments_and_an_extension(search):
    workspace, previous, rng = Path("gaitbench-workspace").absolute(), {}, random.Random(0)
    Path("space.yaml").write_text(support.TINY_SPACE.replace("epochs: 12", "epochs: 150"))
    # Each kill follows this many stored trials, by up to this many seconds. The last three hit the refit.
    for trials, within_s in [(0, 8), (1, 1), (4, 2), (7, 1), (10, 2), (13, 1), (17, 1), (20, 6), (20, 14), (20, 19)]:
        delay_s, reached = rng.uniform(within_s / 2, within_s), []

        def is_due(trials=trials, delay_s=delay_s, reached=reached):
            if not reached and len(read_trial_files(workspace)) >= trials:
                reached.append(time.monotonic())
            return reached and time.monotonic() > reached[0] + delay_s

        process = run_and_signal([*search, "--trials", 20], signal.SIGKILL, is_due)
        print(process.returncode, len(read_trial_files(workspace)), process.stderr.splitlines()[-1:])
        assert previous.items() <= read_trial_files(workspace).items()
        previous = read_trial_files(workspace)
    for trials in (20, 30):
        assert run_cli(*search, "--trials", trials).returncode == 0
        assert previous.items() <= read_trial_files(workspace).items() and len(read_trial_files(workspace)) == trials
        assert_one_run_per_trial(workspace)
        [row] = api.leaderboard().to_dicts()
        assert row["trials"] == trials and row["times_tested"] <= trials // 15
        previous = read_trial_files(workspace)


def test_a_full_disk_and_a_server_that_comes_late_lose_nothing(search, tmp_path):
    if os.geteuid():
        pytest.skip("mounting a small disk needs root")
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", disk], check=True)
    workspace, port, log = disk / "results", support.find_free_port(), Path("log")
    command = [*support.COMMAND, *search, "--trials", "40", "--workspace", workspace]
    try:
        with (
            log.open("w") as output,
            subprocess.Popen([*command, "--tracking-uri", f"http://127.0.0.1:{port}"], stderr=output) as process,
        ):
            support.wait_until(lambda: read_trial_files(workspace))
            with pytest.raises(OSError, match="No space"):
                (disk / "filler").write_bytes(bytes(30 * 2**20))
            support.wait_until(lambda: "The disk is full" in log.read_text())
            with support.start_tracking_server(port) as uri:
                (disk / "filler").unlink()
                assert process.wait(200) == 0 and "MLflow cannot be written" in log.read_text()
                assert len(read_trial_files(workspace)) == 40
                assert_one_run_per_trial(workspace, uri)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_ctrl_c_in_a_long_fit_exits_cleanly():
    Path("long.yaml").write_text("{network_size: micro, epochs: 100000}")
    command, start_time = (
        ["train", "--data", support.write_dataset("data"), "--model", "tcn", "--config", "long.yaml"],
        time.monotonic(),
    )
    process = run_and_signal(command, signal.SIGINT, lambda: time.monotonic() > start_time + 35)
    assert process.returncode == 130 and process.stderr.endswith("resumes the rest.\n"), process.stderr
    assert "Traceback" not in process.stderr


def test_two_workers_per_trial_score_each_test_clip_once(search):
    result = run_cli(*search, "--trials", 3, "--workers-per-trial", 2)
    assert result.returncode == 0, result.stderr
    [row] = api.leaderboard().to_dicts()
    table = pl.read_parquet(row["predictions"])
    assert row["trials"] == 3 and row["clip_accuracy"] > 0.9
    assert len(table) == table.n_unique(["recording", "start_s"]) == 4 * 5
