"""What a cluster can run, and what the workers of a fit reserve."""

from dataclasses import dataclass

from gaitbench.errors import UserError

MAX_THREADS_PER_WORKER = 8


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """The most that the cluster has or can start."""

    cpu_count: int
    gpu_count: int

    def count_slots(self, workers_per_fit: int, trials_per_gpu: int) -> int:
        """Return the number of fits that can run at once. Raises UserError if none can."""
        unit_count, unit_name = (self.gpu_count, "GPU") if self.gpu_count else (self.cpu_count, "core")
        if workers_per_fit > unit_count:
            raise UserError(
                f"{workers_per_fit} workers need a {unit_name} each, but at most {unit_count} are available."
                " Ask for fewer."
            )
        if self.gpu_count and workers_per_fit == 1:
            return min(unit_count * trials_per_gpu, max(self.cpu_count, 1))
        return unit_count // workers_per_fit

    def get_worker_resources(self, workers_per_fit: int, trials_per_gpu: int) -> dict[str, float]:
        """Return the Ray resources that one worker reserves. Only fits of one worker share a GPU."""
        if not self.gpu_count:
            return {"CPU": 1}
        return {"CPU": 1, "GPU": int(1e4 / trials_per_gpu) / 1e4 if workers_per_fit == 1 else 1}


@dataclass(frozen=True, kw_only=True)
class WorkerConfig:
    slot_count: int
    """The number of concurrent fits."""
    workers_per_fit: int
    resources: dict[str, float]
    """Of each worker, as is `thread_count`."""
    thread_count: int
    temp_directory: str
    is_single_node: bool
