"""Measures how many fits one GPU should run at once. A small network leaves most of it idle."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from gaitbench.runtime.worker import Worker, WorkerActor
from gaitbench.training.device import GpuMemory
from gaitbench.training.fit_record import FitRecord
from gaitbench.training.fit_request import FitRequest

MAX_FITS_PER_GPU = 8
MIN_SPEEDUP = 1.2
"""Twice as many fits must raise the throughput by this factor."""
MEMORY_MARGIN = 4
"""A search tries batches and inputs that need several times the memory of its initial settings."""
PROBE_TIME_LIMIT_S = 1.0
MAX_PROBE_DURATION_S = 4.0
"""A fit that cannot be shortened to this, such as a closed-form one, is not run concurrently."""
PROBE_TIMEOUT_S = 60


def count_fits_by_memory(memory: GpuMemory) -> int:
    """Return how many processes like the measured one fit in the GPU's memory."""
    return max(1, memory.total_bytes // (memory.context_bytes + MEMORY_MARGIN * memory.peak_bytes))


def choose_concurrency(measure_speedup: Callable[[int], float], max_count: int) -> tuple[int, float]:
    """Double the number of concurrent fits while that pays. Return it, and its throughput relative to one fit."""
    count, speedup = 1, 1.0
    while count < max_count:
        next_count = min(2 * count, max_count)
        next_speedup = measure_speedup(next_count)
        if next_speedup < MIN_SPEEDUP * speedup:
            break
        count, speedup = next_count, next_speedup
    return count, speedup


def _run_request(request: FitRequest, actors: Sequence[Any]) -> list[FitRecord]:
    request = replace(request, config=replace(request.config, time_limit_s=PROBE_TIME_LIMIT_S))
    results = ray.get([actor.run_request.remote(request) for actor in actors], timeout=PROBE_TIMEOUT_S)
    return [result.record for result in results]


def _sum_rates(records: Sequence[FitRecord]) -> float:
    """Return the whole fits per second of all `records` together."""
    return sum(record.completed_fraction / record.duration_s for record in records if record.status == "completed")


class _Probe:
    """Worker processes on the GPU of one placement group."""

    def __init__(self, worker: Worker, group: Any) -> None:
        self._worker, self._group = worker, group
        self.actors: list[Any] = []

    def run_concurrently(self, requests: Sequence[FitRequest], concurrency: int) -> list[list[FitRecord]]:
        """Run each of `requests` in `concurrency` processes at once, and return their records."""
        strategy = PlacementGroupSchedulingStrategy(self._group)
        actor_class = WorkerActor.options(  # type: ignore[attr-defined]
            num_cpus=0, num_gpus=1 / MAX_FITS_PER_GPU, scheduling_strategy=strategy
        )
        new_actors = [actor_class.remote(self._worker) for _ in range(concurrency - len(self.actors))]
        self.actors += new_actors
        for request in requests:  # A process loads each kernel at its first use.
            _run_request(request, new_actors)
        return [_run_request(request, self.actors) for request in requests]


def measure_fits_per_gpu(worker: Worker, requests: Sequence[FitRequest], max_count: int) -> tuple[int, str]:
    """Run `requests` briefly on one GPU, alone and concurrently.

    Args:
        worker: The configuration of the processes.
        requests: A trial of each model, with its data.
        max_count: The most fits per GPU that the CPUs and the work allow.

    Returns:
        The number of fits per GPU, and its reason as a phrase.
    """
    group = placement_group([{"GPU": 1}])
    probe = _Probe(worker, group)
    try:
        records = [record for [record] in probe.run_concurrently(requests, 1)]
        memory = ray.get(probe.actors[0].measure_gpu_memory.remote(), timeout=PROBE_TIMEOUT_S)
        indices = [index for index, record in enumerate(records) if record.duration_s <= MAX_PROBE_DURATION_S]
        if memory is None or not indices or any(record.status != "completed" for record in records):
            return 1, "a model could not be measured on it"

        def measure_speedup(concurrency: int) -> float:
            shared = probe.run_concurrently([requests[index] for index in indices], concurrency)
            return fmean(_sum_rates(a) / _sum_rates([records[i]]) for i, a in zip(indices, shared, strict=True))

        count, speedup = choose_concurrency(measure_speedup, min(max_count, count_fits_by_memory(memory)))
        usage = f"{memory.peak_bytes / 2**30:.1f} of {memory.total_bytes / 2**30:.0f} GiB"
        return count, f"{speedup:.1f} times the throughput of one, which needs {usage}"
    except ray.exceptions.RayError as error:  # The search itself reports a model that hangs or crashes.
        return 1, f"the measurement ended with {type(error).__name__}"
    finally:
        remove_placement_group(group)  # This ends its actors.
