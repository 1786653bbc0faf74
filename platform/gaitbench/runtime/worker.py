"""What every worker process does, whichever executor started it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from socket import gethostname
from typing import Any

import ray

from gaitbench.errors import UserError
from gaitbench.radar.grid import Floats
from gaitbench.runtime.executor import InProcessExecutor
from gaitbench.runtime.resources import WorkerConfig
from gaitbench.training import device
from gaitbench.training.fit_request import FitRequest, FitResult
from gaitbench.training.run_fit import run_fit

DRIVER_VARIABLES = ("GAITBENCH_STORAGE", "GAITBENCH_GLASGOW_URL", "GAITBENCH_DOWNLOADS")
"""These name the driver's files and servers, and may hold credentials."""


def get_worker_variables() -> dict[str, str]:
    """Return the driver's GAITBENCH_* settings. Workers of a running cluster do not inherit its environment."""
    variables = os.environ.items()
    return {name: value for name, value in variables if name.startswith("GAITBENCH_") and name not in DRIVER_VARIABLES}


class UnusableWorkerError(Exception):
    """The process must run no further fit."""

    def __init__(self, outcome: FitResult | UserError) -> None:
        super().__init__(outcome)
        self.outcome = outcome
        """The result of its last fit, or the reason why its node can run none."""

    def __str__(self) -> str:
        return str(self.outcome) if isinstance(self.outcome, UserError) else self.outcome.record.error


@dataclass(frozen=True)
class Worker:
    """It is created by the driver, and its methods are called in a worker process."""

    config: WorkerConfig
    variables: Mapping[str, str]

    @property
    def has_gpu(self) -> bool:
        return "GPU" in self.config.resources

    def prepare_process(self) -> None:
        os.environ.update(self.variables)
        device.configure_worker_process(self.config.thread_count)

    def find_cuda_fault(self) -> device.CudaFault | None:
        return device.find_cuda_fault() if self.has_gpu else None

    def measure_gpu_memory(self) -> device.GpuMemory | None:
        return device.measure_gpu_memory()

    def check_gpu(self) -> None:
        """Raise UnusableWorkerError if torch would train on the CPU although a GPU is reserved."""
        if fault := self.find_cuda_fault():
            raise UnusableWorkerError(UserError(f"On {gethostname()}: {fault}"))

    def run_request(self, request: FitRequest) -> FitResult:
        """Return the result of `request`, or raise it in an UnusableWorkerError after a CUDA error."""
        result = run_fit(request, ray.get)
        if self.has_gpu and not device.release_gpu_memory():
            raise UnusableWorkerError(result)
        return result


class ObjectStoreExecutor(InProcessExecutor):
    """Holds the arrays of requests for a WorkerActor."""

    def put_array(self, array: Floats) -> Any:
        return ray.put(array)


@ray.remote
class WorkerActor:
    """A worker outside Tune and Train, for measurements and checks."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        worker.prepare_process()

    def find_cuda_fault(self) -> device.CudaFault | None:
        return self._worker.find_cuda_fault()

    def run_request(self, request: FitRequest) -> FitResult:
        return self._worker.run_request(request)

    def measure_gpu_memory(self) -> device.GpuMemory | None:
        return self._worker.measure_gpu_memory()
