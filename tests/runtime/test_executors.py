"""The executors on one real Ray with two logical GPUs, and models that kill, block or corrupt their worker."""

import ast
import importlib
import os
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import pytest
import ray
import torch
from ray._private.node import Node
from ray._private.parameter import RayParams

from gaitbench.errors import UserError
from gaitbench.runtime import address, gpu_sharing
from gaitbench.runtime import runner as runner_module
from gaitbench.runtime.cluster import Cluster
from gaitbench.runtime.resources import Capacity
from gaitbench.runtime.runner import FitRunner
from gaitbench.runtime.worker import ObjectStoreExecutor, Worker
from gaitbench.training import distributed
from gaitbench.training.device import GpuMemory
from tests.runtime.fakes import FakeWorker, make_request, make_result, wait_for_all
from tests.support import ROOT, wait_until

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


@dataclass(frozen=True)
class CpuWorker(Worker):
    """It trains on the CPU. CUDA fails in its process after a fit with the fault `cuda`."""

    def find_cuda_fault(self):
        return None

    def run_request(self, request):
        def synchronize():
            if request.config.settings["fault"] == "cuda":
                raise RuntimeError("CUDA error: an illegal memory access was encountered")

        torch.cuda.synchronize = synchronize
        with Path(request.config.settings["marker"]).with_name("pids").open("a") as file:
            file.write(f"{os.getpid()}\n")
        return Worker.run_request(self, request)


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        cluster = Cluster("local", stack)
        cluster.capacity = Capacity(cpu_count=4, gpu_count=2)
        cluster.start()
        yield cluster


@contextmanager
def open_runner(cluster, backend, worker_class, slot_count, workers_per_fit=1):
    worker = cluster.create_worker(slot_count, workers_per_fit=workers_per_fit, trials_per_gpu=1)
    executor = cluster.create_executor(backend, worker_class(worker.config, worker.variables))
    try:
        yield FitRunner(executor, budget_s=4)
    finally:
        executor.shutdown()


@pytest.mark.parametrize("backend", ["tune", pytest.param("train", marks=pytest.mark.cluster)])
def test_worker_is_replaced_after_a_crash_a_cuda_error_and_a_hang(cluster, backend, monkeypatch):
    monkeypatch.setattr(runner_module, "MIN_TIMEOUT_MARGIN_S", 1)
    monkeypatch.setenv("GAITBENCH_PRECISION", "fp32")
    records = {}
    with open_runner(cluster, backend, CpuWorker, 1) as runner:
        for number, fault in enumerate(["crash once", "cuda", "hang"]):
            runner.submit(
                make_request(runner.executor, number, fault=fault, time_limit_s=1 if fault == "hang" else 1000)
            )
            records |= wait_for_all(runner)
    assert [record.status for record in records.values()] == ["completed", "completed", "too-slow"]
    crashed_pid, retry_pid, cuda_error_pid, next_pid = Path("pids").read_text().split()
    assert crashed_pid != retry_pid == cuda_error_pid != next_pid


@pytest.mark.cluster
def test_killed_fit_does_not_restart_the_others_of_its_group(cluster, monkeypatch):
    monkeypatch.setattr(runner_module, "MIN_TIMEOUT_MARGIN_S", 1)
    log = Path("log").absolute()
    with open_runner(cluster, "train", FakeWorker, 2) as runner:
        runner.submit(make_request(runner.executor, 1, sleep_s=1e6, time_limit_s=0.1, log=log))
        runner.submit(make_request(runner.executor, 2, sleep_s=5, log=log))
        records = wait_for_all(runner)
    assert (records[1].status, records[2].status) == ("too-slow", "completed")
    assert sorted(log.read_text().split()) == ["1", "2"]


@pytest.mark.cluster
def test_slow_starting_actor_is_not_discarded_while_trials_are_short(cluster, monkeypatch):
    marker = Path("first").absolute()
    monkeypatch.setenv("GAITBENCH_PRECISION", "fp32")  # Ray has started, so its workers do not inherit this.

    class SlowStartingWorker(FakeWorker):
        def prepare_process(self):
            FakeWorker.prepare_process(self)
            try:
                marker.mkdir()
            except FileExistsError:
                time.sleep(2)

        def run_request(self, request):
            assert os.environ["GAITBENCH_PRECISION"] == "fp32"
            return FakeWorker.run_request(self, request)

    pids = set()
    with open_runner(cluster, "tune", SlowStartingWorker, 2) as runner:
        runner.submit(make_request(runner.executor, 0))
        for number in range(1, 300):
            runner.submit(make_request(runner.executor, number))
            pids |= {result.record.host for _, result in runner.wait()}
            if len(pids) > 1:
                break
    assert len(pids) == 2 and "" not in pids


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPUs must be unusable")
@pytest.mark.parametrize("backend", ["tune", pytest.param("train", marks=pytest.mark.cluster)])
def test_worker_with_an_unusable_gpu_ends_the_command(cluster, backend):
    with open_runner(cluster, backend, Worker, 1) as runner:
        runner.submit(make_request(runner.executor, 1))
        with pytest.raises(UserError, match=r"^On .*: torch .* Install "):
            runner.wait()


@pytest.mark.cluster
def test_workers_of_one_fit_see_both_gpus_and_select_their_own(cluster):
    class RecordingWorker(FakeWorker):
        def prepare_process(self):
            def init_with_gloo(backend, *arguments, init=torch.distributed.init_process_group):
                os.environ["REQUESTED_BACKEND"] = backend
                init("gloo", *arguments)

            torch.cuda.set_device = lambda device: os.environ.update(SELECTED_DEVICE=str(device))
            torch.distributed.init_process_group = init_with_gloo

        def run_request(self, request):
            names = ("SELECTED_DEVICE", "CUDA_VISIBLE_DEVICES", "REQUESTED_BACKEND", "NCCL_SOCKET_IFNAME")
            return make_result(host=sorted(distributed.all_gather_object([os.environ[name] for name in names])))

    with open_runner(cluster, "train", RecordingWorker, 1, workers_per_fit=2) as runner:
        runner.submit(make_request(runner.executor, 1))
        assert wait_for_all(runner)[1].host == [[f"cuda:{index}", "0,1", "nccl", "=lo"] for index in range(2)]


@pytest.mark.cluster
def test_lost_node_restarts_only_its_own_fits(cluster):
    head, log = ray.get_runtime_context().gcs_address, Path("log").absolute()
    parameters = RayParams(
        gcs_address=head, node_ip_address="127.0.0.1", num_cpus=1, num_gpus=1, include_log_monitor=False
    )
    with mock.patch.object(ray._private.utils, "get_dashboard_dependency_error", ImportError):
        node = Node(parameters, shutdown_at_exit=False, spawn_reaper=False)
    release = Path("release").absolute()

    class BlockingWorker(FakeWorker):
        def run_request(self, request):
            result = FakeWorker.run_request(self, request)
            while not release.exists():
                time.sleep(0.1)
            return result

    try:
        wait_until(lambda: len(ray.nodes()) == 2)
        with open_runner(cluster, "train", BlockingWorker, 2) as runner:
            for number in (1, 2):
                runner.submit(make_request(runner.executor, number, log=log))
            wait_until(lambda: runner.executor.wait(0.5) or len(runner.executor.list_started()) == 2)
            wait_until(lambda: len(log.read_text().split()) == 2)
            node.kill_all_processes(check_alive=False)
            wait_until(lambda: not all(node["Alive"] for node in ray.nodes()))
            release.touch()
            assert [record.status for record in wait_for_all(runner).values()] == ["completed"] * 2
    finally:
        node.kill_all_processes(check_alive=False)
    assert sorted(Counter(log.read_text().split()).values()) == [1, 2]


def test_fits_per_gpu_follow_memory_and_throughput():
    speedups = {2: 1.9, 3: 2.5, 4: 3.0, 8: 3.2}
    assert [gpu_sharing.choose_concurrency(speedups.get, limit)[0] for limit in (1, 2, 3, 8)] == [1, 2, 3, 4]
    assert gpu_sharing.choose_concurrency(lambda _: 1.05, 8) == (1, 1.0)
    memory = GpuMemory(total_bytes=24_000, peak_bytes=1_000, context_bytes=500)
    assert gpu_sharing.count_fits_by_memory(memory) == 5
    assert gpu_sharing.count_fits_by_memory(replace(memory, peak_bytes=20_000)) == 1


@pytest.mark.cluster
def test_fits_that_do_not_contend_share_a_gpu(cluster):
    worker = FakeWorker(cluster.create_worker(1, workers_per_fit=1, trials_per_gpu=1).config, {})
    count, reason = gpu_sharing.measure_fits_per_gpu(worker, [make_request(ObjectStoreExecutor(), 1, sleep_s=1)], 2)
    assert count == 2 and "1.0 of 24 GiB" in reason


def test_node_of_a_running_cluster_joins_it_unless_another_account_owns_it(cluster, monkeypatch, tmp_path):
    head = ray.get_runtime_context().gcs_address
    Path("ray").mkdir()
    Path("ray/ray_current_cluster").write_text(head)  # As `ray start` does.
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert (
        address.resolve_head(address.choose_cluster(None))
        == head
        == address.resolve_head(address.choose_cluster("auto"))
    )
    other_uid = os.getuid() + 1
    monkeypatch.setattr(os, "getuid", lambda: other_uid)
    assert address.choose_cluster(None) is None


def test_private_ray_names_are_used_in_one_module_and_exist():
    def list_private_imports(path):
        imports = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom))
        names = (f"{node.module}.{alias.name}" for node in imports for alias in node.names)
        return [name for name in names if name.startswith("ray.") and "._" in name]

    assert [path.name for path in ROOT.glob("platform/**/*.py") if list_private_imports(path)] == ["ray_patches.py"]
    patches = importlib.import_module("gaitbench.runtime.ray_patches")
    with patches.patch_driver(), patches.restrict_to_loopback():  # mock.patch raises for a missing attribute.
        assert patches.get_data_parallel_trainer().__name__ == "DataParallelTrainer"
