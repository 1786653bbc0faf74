"""Slots, the dry run, a model that hangs and `doctor`, through the commands."""

from pathlib import Path

import pytest

from gaitbench import api
from gaitbench.runtime.cluster import Cluster
from gaitbench.runtime.executor import InProcessExecutor
from gaitbench.runtime.resources import Capacity
from gaitbench.workflows import slots
from tests import support
from tests.support import invoke_cli

HANGING_MODEL = """
import time, torch

class Net(torch.nn.Linear):
    def __init__(self, shape):
        super().__init__(shape.rows, shape.people)

    def forward(self, clips):
        time.sleep(1e6)
"""


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(Cluster, "capacity", Capacity(cpu_count=8, gpu_count=2))


def test_dry_run_prints_slots_trials_and_device_hours(two_gpus):
    data = support.write_dataset("data")
    options = ["--models", "tcn,cnn2d", "--budget", "3h", "--trials", 5, "--trials-per-gpu", 3]
    output = invoke_cli("search", "--data", data, "--dry-run", *options).stdout
    assert "Expected trials" in output and "Slots: 6." in output and "Device time: 6.00 GPU hours." in output
    assert api.search_plan("tcn,cnn2d", data=data, budget="3h", trials=5)["expected_trials"].to_list() == [5, 5]
    assert 1 < api.search_plan("tcn", data=data, budget="2m", trials=10_000)["expected_trials"][0] < 10_000
    assert [path.name for path in Path("gaitbench-workspace").iterdir()] == ["cache"]


@pytest.mark.parametrize(
    ("options", "expected_workers"),
    [
        ({}, [(6, 0.3333), (1, 1)]),
        ({"trials_per_gpu": 2}, [(4, 0.5), (1, 0.5)]),
        ({"budget": "4m"}, [(2, 1), (1, 1)]),
    ],
)
def test_measured_fits_per_gpu_set_the_slots_of_trials(
    two_gpus, without_mlflow, monkeypatch, options, expected_workers
):
    workers = []

    def create_executor(cluster, backend, worker):
        workers.append((worker.config.slot_count, worker.config.resources["GPU"]))
        return InProcessExecutor()

    def measure_fits_per_gpu(worker, requests, max_count):
        assert ([request.config.model for request in requests], max_count) == (["cnn2d"], 4)
        return 3, "measured"

    monkeypatch.setattr(Cluster, "start", lambda _: None)
    monkeypatch.setattr(Cluster, "create_executor", create_executor)
    monkeypatch.setattr(slots, "ObjectStoreExecutor", InProcessExecutor)
    monkeypatch.setattr(slots, "measure_fits_per_gpu", measure_fits_per_gpu)
    Path("space.yaml").write_text("all: {epochs: 1, layers: 2, learning_rate: {low: 0.001, high: 0.01}}")
    api.search("cnn2d", "space.yaml", data=support.write_dataset("data"), trials=8, **options)
    assert workers == expected_workers


@pytest.mark.cluster
def test_model_that_hangs_is_recorded_and_the_other_gets_its_row(without_mlflow):
    Path("net.py").write_text(HANGING_MODEL)
    options = {"data": support.write_dataset("data"), "space": support.write_space("."), "budget": "60s"}
    with pytest.raises(api.TrainingFailed, match="Either the model hangs"):
        api.search("net.py:Net,cnn2d", **options)
    assert api.leaderboard()["model"].to_list() == ["cnn2d"]
    killed = api.trials().filter(status="too-slow")["duration_s"]
    assert 1 <= (killed > 0).sum() <= 2


@pytest.mark.cluster
def test_doctor_passes_on_this_machine():
    result = invoke_cli("doctor", "--storage", "results")
    assert result.exit_code == 0 and "gaitnet, tcn" in result.stdout and "checks passed" in result.stdout
    assert not Path("gaitbench-workspace").exists()
