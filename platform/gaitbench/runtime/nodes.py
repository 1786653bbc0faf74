"""Waits for the nodes of a cluster, and reports why they are missing."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from gaitbench.errors import UserError
from gaitbench.progress import Progress
from gaitbench.runtime import ray_patches
from gaitbench.runtime.autoscaler import AutoscalerStatus
from gaitbench.runtime.resources import WorkerConfig
from gaitbench.units import format_duration, parse_duration

TIMEOUT_VARIABLE, DEFAULT_TIMEOUT = "GAITBENCH_NODE_TIMEOUT", "30m"
REFUSAL_TIMEOUT_S = 60
"""While the provider refuses to launch a node. The autoscaler retries several times within it."""
STALL_TIMEOUT_S = 300
"""While no node is installing, and for the remaining nodes once one fit can run."""
AUTOSCALER_DELAY_S = 15
"""The autoscaler reports a new node within this time of the demand for it."""
POLL_INTERVAL_S = 0.5
TASK = "Waiting for nodes"


def _count_workers(config: WorkerConfig, resources: Mapping[str, float]) -> int:
    return int(min(resources.get(name, 0) / amount for name, amount in config.resources.items()))


def _count_workers_by_node(config: WorkerConfig) -> dict[str, int]:
    return {node["NodeID"]: _count_workers(config, node["Resources"]) for node in ray.nodes() if node["Alive"]}


def list_worker_nodes(config: WorkerConfig) -> list[str]:
    """Return a node ID for each worker that the live nodes can hold: free resources first, and the nodes in turn."""
    free_resources = ray_patches.read_free_resources()
    candidates = [
        (index >= _count_workers(config, free_resources.get(node_id, {})), index, node_id)
        for node_id, worker_count in _count_workers_by_node(config).items()
        for index in range(worker_count)
    ]
    return [node_id for *_, node_id in sorted(candidates)]


def count_live_slots(config: WorkerConfig) -> int:
    """Return how many fits the live nodes can hold, whether or not their resources are free."""
    return sum(_count_workers_by_node(config).values()) // config.workers_per_fit


def read_autoscaler_status() -> AutoscalerStatus:
    return AutoscalerStatus.from_report(ray_patches.read_autoscaler_report())


@contextmanager
def _reserve_slots(config: WorkerConfig, slot_count: int) -> Iterator[Callable[[], int]]:
    """Make the autoscaler add nodes, and yield a function that counts the slots which are reserved so far.

    A placement group ends with its driver. After `request_resources`, a killed driver would leave the nodes running.
    """
    groups = [placement_group([config.resources] * config.workers_per_fit) for _ in range(slot_count)]
    pending_groups = list(groups)

    def count_reserved_slots() -> int:
        pending_groups[:] = [group for group in pending_groups if not ray_patches.is_placement_group_created(group)]
        return slot_count - len(pending_groups)

    try:
        yield count_reserved_slots
    finally:
        for group in groups:
            remove_placement_group(group)


class NodeWaiter:
    """Blocks until nodes are up. The time that it takes does not count towards the budget.

    Args:
        progress: Receives the autoscaler's status while nodes are missing.
    """

    def __init__(self, progress: Progress) -> None:
        self.waited_s = 0.0
        self._progress = progress
        self._timeout_s = parse_duration(os.environ.get(TIMEOUT_VARIABLE) or DEFAULT_TIMEOUT, TIMEOUT_VARIABLE)

    def _poll_status(self) -> Iterator[tuple[float, AutoscalerStatus]]:
        """Yield the elapsed seconds and the autoscaler's status, at once and then after each interval."""
        start_time, previous_waited_s, elapsed_s = time.monotonic(), self.waited_s, 0.0
        while True:
            yield elapsed_s, read_autoscaler_status()
            time.sleep(POLL_INTERVAL_S)
            elapsed_s = time.monotonic() - start_time
            self.waited_s = previous_waited_s + elapsed_s

    def wait_for_installation(self) -> None:
        """Block while nodes are installing. A lab's configuration does not state their resources in advance."""
        for elapsed_s, status in self._poll_status():
            if not status.is_installing or elapsed_s > min(STALL_TIMEOUT_S, self._timeout_s):
                return
            self._progress.update(TASK, elapsed_s, STALL_TIMEOUT_S, str(status))

    def _wait_for_first_slot(self, config: WorkerConfig, count_slots: Callable[[], int]) -> None:
        last_progress_s = 0.0
        for elapsed_s, status in self._poll_status():
            if count_slots():
                return
            is_occupied = count_live_slots(config) > 0
            if is_occupied or status.is_installing or status.is_out_of_capacity:
                last_progress_s = elapsed_s
            reason = "other jobs hold the nodes" if is_occupied else str(status)
            stall_timeout_s = REFUSAL_TIMEOUT_S if status.is_launch_refused else STALL_TIMEOUT_S
            if elapsed_s > self._timeout_s or elapsed_s - last_progress_s > stall_timeout_s:
                raise UserError(
                    f"The cluster had no node for a fit in {format_duration(elapsed_s)}: {reason}. See `ray status -v`"
                    " and docs/clusters.md. Finished fits are stored, and the same command resumes the rest."
                )
            if elapsed_s > 2 * POLL_INTERVAL_S:
                self._progress.update(TASK, elapsed_s, self._timeout_s, reason)

    def wait_for_slots(self, config: WorkerConfig) -> int:
        """Return the number of free slots, once it is `config.slot_count` or no further node is starting.

        Raises:
            UserError: Not even one fit can run.
        """
        with _reserve_slots(config, config.slot_count) as count_slots:
            self._wait_for_first_slot(config, count_slots)
            for elapsed_s, status in self._poll_status():
                slot_count = count_slots()
                if slot_count == config.slot_count:
                    break
                detail = f"{slot_count} of {config.slot_count} slots are free: {status}"
                timeout_s = STALL_TIMEOUT_S if status.pending_nodes else AUTOSCALER_DELAY_S
                if elapsed_s > min(timeout_s, self._timeout_s):
                    self._progress.note(f"Starting although only {detail}.")
                    break
                if elapsed_s > 2 * POLL_INTERVAL_S:
                    self._progress.update(TASK, slot_count, config.slot_count, detail)
        return slot_count

    def wait_for_replacement(self, config: WorkerConfig) -> None:
        """Block while no live node can hold a fit. Raises UserError if none comes."""
        if not count_live_slots(config):
            self._progress.note("Every worker node is lost. Waiting for a replacement.")
            with _reserve_slots(config, 1):  # The executor's own demand may take the node first.
                self._wait_for_first_slot(config, lambda: count_live_slots(config))
