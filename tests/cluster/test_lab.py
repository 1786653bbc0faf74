"""`ray up cluster/local.yaml` over real SSH, for `make test-cluster`. The tests share one cluster, in order."""

import json
import os
import shlex
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gaitbench import api
from tests import support
from tests.cluster.hosts import Lab, find_uv
from tests.support import ROOT, assert_one_run_per_trial, read_trial_files

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]
SEARCH = "gaitbench search --data data --space space.yaml --models net.py:Net"
SPACE = "all: {epochs: 10, batch_size: 16, learning_rate: {low: 0.01, high: 0.1, log: true}}"
MODEL_SOURCE = """
import os, pathlib, socket, time, torch

class Net(torch.nn.Linear):
    def __init__(self, shape):
        super().__init__(shape.rows, shape.people)
        with open("{log}", "a") as log:
            log.write(f"{{socket.gethostname()}} {{os.getpid()}} {{os.environ.get('GAITBENCH_PRECISION')}}\\n")
        if "RayTrainWorker" in pathlib.Path("/proc/self/cmdline").read_text():  # A barrier before the refits.
            pathlib.Path(f"{log}-{{socket.gethostname()}}").touch()
            while not all(os.path.exists(f"{log}-worker{{number}}") for number in (1, 2)):
                time.sleep(0.1)

    def forward(self, clips):
        time.sleep(0.02 * self.training)
        return super().forward(clips.mean(1))
"""


def run_on_head(lab, command):
    return lab.laptop.run(f"cd {shlex.quote(str(ROOT))} && ray exec ~/local.yaml {shlex.quote(command)}")


@pytest.fixture(scope="module")
def lab():
    if os.geteuid() or not all(map(shutil.which, ("ip", "rsync", "/usr/sbin/sshd"))) or not find_uv():
        pytest.skip("needs root, iproute2, rsync, an SSH server and the environment of `make`")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        lab = Lab(Path(directory))
        try:
            lab.build()
            support.write_dataset(lab.head.home / "data")
            (lab.head.home / "space.yaml").write_text(SPACE)
            (lab.head.home / "net.py").write_text(MODEL_SOURCE.format(log=lab.directory / "processes"))
            lab.laptop.run(f"cd {shlex.quote(str(ROOT))} && ray up -y --disable-usage-stats ~/local.yaml")
            support.wait_until(lambda: all((host.home / ".gaitbench/source").exists() for host in lab.workers))
            yield lab
        finally:
            lab.remove()


def list_fits(workspace):
    return [json.loads(content)["fit"] for content in read_trial_files(workspace).values()]


def read_test_files(workspace):
    return {path: path.read_bytes() for path in workspace.glob("tests/[0-9]*/test.json")}


def test_doctor_waits_for_the_workers_and_checks_every_node(lab):
    output = run_on_head(lab, "gaitbench doctor")
    rows = {tuple(line.split()[:3]) for line in output.splitlines()}
    assert {(name, "versions", "ok") for name in ("head", "worker1", "worker2")} <= rows, output
    assert {(name, "training", "ok") for name in ("worker1", "worker2")} <= rows and "over Gloo" in output, output
    for host in (lab.head, *lab.workers):
        assert [path.suffix for path in (host.home / ".gaitbench/source/platform").iterdir()] == [".whl"]
    assert run_on_head(lab, "printenv NCCL_SOCKET_IFNAME").count("=eth0") == 1


def test_a_two_worker_fit_spans_both_hosts(lab):
    (lab.head.home / "one.yaml").write_text("{network_size: micro, layers: 2, epochs: 10, batch_size: 16}")
    run_on_head(lab, "gaitbench train --address auto --data data --model tcn --config one.yaml --workers 2 --test")
    [row] = api.leaderboard(lab.head.home / "gaitbench-workspace").to_dicts()
    assert row["clip_accuracy"] > 0.9
    assert list_fits(lab.head.home / "gaitbench-workspace")[0]["host"] in ("worker1, worker2", "worker2, worker1")


def test_unsatisfiable_request_is_refused(lab):
    assert "at most 2 are available" in run_on_head(lab, f"{SEARCH} --workers-per-trial 3 || true")


def test_search_on_the_head_joins_uses_both_hosts_and_survives_losing_one_during_refits(lab):
    workspace = lab.head.home / "night"
    options = f"--trials 12 --folds 1,2 --repeats 6 --workspace night --storage {lab.directory}/nfs"
    with ThreadPoolExecutor(1) as pool:
        search = pool.submit(run_on_head, lab, f"GAITBENCH_PRECISION=fp32 {SEARCH} {options}")

        def has_refit_on_each_host():
            return len({json.loads(text)["fit"]["host"] for text in read_test_files(workspace).values()}) == 2

        support.wait_until(lambda: search.done() or has_refit_on_each_host(), 600)
        finished_tests = read_test_files(workspace)
        lab.workers[1].kill_host()
        assert f"Using the Ray cluster at {lab.head.address}:6379" in search.result()
    fits, tests = list_fits(workspace), read_test_files(workspace)
    assert len(fits) == 24 and {fit["status"] for fit in fits} <= {"completed", "stopped"}
    assert {fit["host"] for fit in fits} == {"worker1", "worker2"}
    assert len(finished_tests) < len(tests) == 12 and finished_tests.items() <= tests.items()
    survivors = {line for line in (lab.directory / "processes").read_text().splitlines() if "worker1" in line}
    assert len(survivors) <= 2, "The surviving host restarted a process, besides one for trials and one for refits."
    assert all(line.endswith("fp32") for line in survivors)
    assert_one_run_per_trial(workspace)
    assert [row["trials"] for row in api.pull(f"{lab.directory}/nfs", "night").to_dicts()] == [24]


def test_submitted_search_ends_with_a_clear_error_when_the_last_worker_is_lost(lab):
    job = f"GAITBENCH_NODE_TIMEOUT=15s {SEARCH} --trials 500 --workspace last"
    run_on_head(lab, f"ray job submit --no-wait --submission-id last -- env {job}")  # The connection ends here.
    support.wait_until(lambda: list_fits(lab.head.home / "last"))
    lab.workers[0].kill_host()
    output = run_on_head(lab, "ray job logs --follow last || true")
    assert "Every worker node is lost" in output and "Error: The cluster had no node for a fit in" in output, output
    assert "Traceback" not in output, output
    assert {fit["status"] for fit in list_fits(lab.head.home / "last")} <= {"completed", "stopped"}
