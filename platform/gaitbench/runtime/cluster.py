"""Starts Ray on this machine or joins a cluster, and creates the executors that run on it."""

import logging
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

import ray
import torch

from gaitbench.environment import set_environment
from gaitbench.errors import UserError
from gaitbench.parallel import count_cpus
from gaitbench.progress import LOGGING_PROGRESS, Progress
from gaitbench.runtime import ray_patches
from gaitbench.runtime.address import ClusterAddress, choose_cluster, resolve_head
from gaitbench.runtime.autoscaler import read_autoscaler_limits
from gaitbench.runtime.executor import Executor
from gaitbench.runtime.local_cluster import start_local_cluster
from gaitbench.runtime.nodes import NodeWaiter
from gaitbench.runtime.resources import MAX_THREADS_PER_WORKER, Capacity, WorkerConfig
from gaitbench.runtime.worker import Worker, get_worker_variables
from gaitbench.training.device import find_cuda_fault

Backend = Literal["tune", "train"]


@contextmanager
def _connect(address: ClusterAddress) -> Iterator[None]:
    head = resolve_head(address)
    with set_environment({"RAY_ADDRESS": None}):  # Ray's state API would prefer a stale one to `head`.
        try:
            try:
                ray.init(head, logging_level=logging.CRITICAL, log_to_driver=False)
            except (OSError, RuntimeError, ValueError, ray.exceptions.AuthenticationError) as error:
                raise address.make_error(error) from error
            yield
        finally:
            ray.shutdown()


class Cluster:
    """Nothing is started or contacted until it is needed.

    Args:
        address: `auto`, `HOST:PORT` or `local`. None means RAY_ADDRESS, or else the cluster that this machine is a
            node of, or else `local`.
        stack: Shuts down whatever is started.
        progress: Is told which cluster is joined, and why nodes are missing.
    """

    def __init__(self, address: str | None, stack: ExitStack, progress: Progress = LOGGING_PROGRESS) -> None:
        self._address = None if ray.is_initialized() else choose_cluster(address)
        self.is_local = not ray.is_initialized() and self._address is None
        parent = None if len(tempfile.gettempdir()) <= 20 else "/tmp"  # A socket's path has 107 characters at most.
        self.temp_directory = Path(tempfile.mkdtemp(prefix="gaitbench-", dir=parent))
        stack.callback(shutil.rmtree, self.temp_directory, ignore_errors=True)
        self.node_waiter = NodeWaiter(progress)
        self._stack, self._progress = stack, progress

    def has_gpu(self) -> bool:
        return self.capacity.gpu_count > 0

    @cached_property
    def capacity(self) -> Capacity:
        """Raises UserError if the cluster cannot be joined, or if this machine has a GPU that torch cannot use."""
        if self.is_local:
            gpu_count = torch.cuda.device_count()  # It also counts a GPU whose driver is too old.
            if gpu_count and (fault := find_cuda_fault()):
                raise UserError(f"{fault} To train on the CPU instead, set CUDA_VISIBLE_DEVICES to an empty value.")
            return Capacity(cpu_count=count_cpus(), gpu_count=gpu_count)
        self.start()
        on_head = ray.remote(num_cpus=0, resources={ray_patches.HEAD_NODE_RESOURCE: 0.001})(read_autoscaler_limits)
        cpu_count, gpu_count = ray.get(on_head.remote())
        if not cpu_count:
            self.node_waiter.wait_for_installation()
        live = ray.cluster_resources()
        capacity = Capacity(
            cpu_count=int(max(cpu_count, live.get("CPU", 0))), gpu_count=int(max(gpu_count, live.get("GPU", 0)))
        )
        if self._address:
            self._progress.note(
                f"Using the Ray cluster at {ray.get_runtime_context().gcs_address}, with up to {capacity.cpu_count}"
                f" CPUs and {capacity.gpu_count} GPUs. For this machine alone, pass --address local."
            )
        return capacity

    def start(self) -> None:
        """Start or join Ray, unless this process is already connected to one."""
        if ray.is_initialized():
            return
        sigterm_handler = signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
        self._stack.enter_context(ray_patches.patch_driver())
        if self._address:
            self._stack.enter_context(_connect(self._address))
        else:
            self._stack.enter_context(start_local_cluster(self.temp_directory, self.capacity))
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, sigterm_handler)  # Ray's own handler prints a stack dump.

    def create_worker(self, slot_count: int, *, workers_per_fit: int, trials_per_gpu: int) -> Worker:
        """Return what each worker of `slot_count` concurrent fits reserves and runs."""
        thread_count = 1
        if self.is_local and not self.capacity.gpu_count:  # Cores that would be idle become threads.
            thread_count = min(
                MAX_THREADS_PER_WORKER, max(1, self.capacity.cpu_count // (slot_count * workers_per_fit))
            )
        config = WorkerConfig(
            slot_count=slot_count,
            workers_per_fit=workers_per_fit,
            resources=self.capacity.get_worker_resources(workers_per_fit, trials_per_gpu),
            thread_count=thread_count,
            temp_directory=str(self.temp_directory),
            is_single_node=self.is_local,
        )
        return Worker(config, get_worker_variables())

    def create_executor(self, backend: Backend, worker: Worker) -> Executor:
        """Start Ray if necessary, and return an executor whose processes are like `worker`."""
        self.start()
        if backend == "tune":
            from gaitbench.runtime.tune_executor import TuneExecutor

            return TuneExecutor(worker)
        from gaitbench.runtime.train_executor import TrainExecutor

        return TrainExecutor(worker)
