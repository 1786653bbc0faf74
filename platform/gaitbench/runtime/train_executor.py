"""Runs fits on Ray Train. Its workers take requests from a queue, since their start takes longer than many a fit."""

import os
import pickle
import threading
import time
import uuid
from collections import Counter, deque
from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal

import ray
import ray.train
import torch
from ray.train.backend import Backend, BackendConfig
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from torch import distributed as dist

from gaitbench.radar.grid import Floats
from gaitbench.runtime.executor import Completion
from gaitbench.runtime.nodes import count_live_slots, list_worker_nodes
from gaitbench.runtime.ray_patches import get_data_parallel_trainer
from gaitbench.runtime.worker import UnusableWorkerError, Worker
from gaitbench.training import distributed
from gaitbench.training.device import release_memory
from gaitbench.training.fit_request import FitRequest

EventKind = Literal["ready", "started", "finished", "unusable"]
SHUTDOWN_TIMEOUT_S = 30


def _create_queue() -> Queue:
    """Its actor runs on the driver's node, and holds only references and bytes, so it starts without torch."""
    on_driver_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return Queue(actor_options={"num_cpus": 0, "scheduling_strategy": on_driver_node})


def _exit_on_queue_shutdown(requests: Queue) -> None:
    """The driver ends a fit, which may have hours to go, by killing its request queue."""
    with suppress(ray.exceptions.RayActorError):
        while True:
            requests.size()
            time.sleep(0.5)
    os._exit(1)


class _SharedDevicesBackend(Backend):
    share_cuda_visible_devices = True


class _SharedDevicesConfig(BackendConfig):
    """Lets the workers of a node see each other's GPUs, as NCCL needs. Unlike TorchConfig, it opens no port."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedDevicesBackend


def _join_process_group(worker: Worker) -> None:
    """On one node. The rendezvous is a file, because PyTorch's TCP rendezvous listens on every interface."""
    if worker.has_gpu:
        torch.cuda.set_device(get_device())
    context = ray.train.get_context()
    rendezvous = f"file://{worker.config.temp_directory}/{context.get_experiment_name()}.rendezvous"
    backend = "nccl" if worker.has_gpu else "gloo"
    timeout = timedelta(minutes=30)
    dist.init_process_group(backend, rendezvous, timeout, context.get_world_size(), context.get_world_rank())


def _run_worker_loop(worker: Worker, group_name: str, requests: Queue, events: Queue) -> None:
    def send_event(kind: EventKind, request_id: str | None = None, outcome: object = None) -> None:
        if kind in ("ready", "unusable") or distributed.get_rank() == 0:
            events.put((group_name, kind, request_id, pickle.dumps(outcome)))

    watcher = threading.Thread(target=_exit_on_queue_shutdown, args=[requests], daemon=True)
    watcher.start()
    worker.prepare_process()
    request_id = None
    try:
        worker.check_gpu()
        if worker.config.workers_per_fit > 1 and not dist.is_initialized():
            _join_process_group(worker)
        send_event("ready")
        while references := requests.get():
            [request] = ray.get(references)
            request_id = request.id
            distributed.all_gather_object(None)  # A barrier: each worker of the fit has taken one copy of the request.
            send_event("started", request_id)
            send_event("finished", request_id, worker.run_request(request))
            release_memory()
    except UnusableWorkerError as error:
        send_event("unusable", request_id, error.outcome)
        watcher.join()  # An exit now would end the fits of the group's other workers.


class _WorkerGroup(threading.Thread):
    """One run of Ray Train. It ends when it is stopped, or when any of its workers dies.

    Args:
        worker: The configuration of its processes.
        slot_count: The number of its concurrent fits.
        node_id: The node of all its workers, or None for any nodes.
        events: Receives the workers' events.
    """

    def __init__(self, worker: Worker, slot_count: int, node_id: str | None, events: Queue) -> None:
        super().__init__(name=f"train-{uuid.uuid4().hex[:8]}", daemon=True)
        self.slot_count, self.node_id, self.request_ids = slot_count, node_id, set[str]()
        self.error: Exception = RuntimeError("Ray Train ended.")
        self.ready_count = 0
        self.is_draining = False
        """One of its workers is blocked or unusable, so it is killed once the other fits have ended."""
        self._worker, self._requests, self._events = worker, _create_queue(), events
        self._worker_count = slot_count * worker.config.workers_per_fit
        self.start()

    def run(self) -> None:
        config, loop_arguments = self._worker.config, (self._worker, self.name, self._requests, self._events)

        def run_loop() -> None:  # Ray Train's controller would import torch to unpickle a train_loop_config.
            _run_worker_loop(*loop_arguments)

        arguments: dict[str, Any] = {
            "scaling_config": ray.train.ScalingConfig(
                num_workers=self._worker_count,
                use_gpu=self._worker.has_gpu,
                resources_per_worker=config.resources,
                label_selector={"ray.io/node-id": self.node_id} if self.node_id else None,
            ),
            "run_config": ray.train.RunConfig(
                name=self.name,
                storage_path=config.temp_directory,
                failure_config=ray.train.FailureConfig(max_failures=0, controller_failure_limit=0),
            ),
        }
        try:
            if config.workers_per_fit > 1 and not config.is_single_node:
                TorchTrainer(run_loop, torch_config=TorchConfig(), **arguments).fit()
            else:
                backend_config = _SharedDevicesConfig() if config.workers_per_fit > 1 else BackendConfig()
                get_data_parallel_trainer()(run_loop, backend_config=backend_config, **arguments).fit()
        except Exception as error:
            self.error = error

    @property
    def is_ready(self) -> bool:
        return self.ready_count == self._worker_count

    @property
    def free_slot_count(self) -> int:
        return self.slot_count - len(self.request_ids) if self.is_ready and not self.is_draining else 0

    def submit(self, request: FitRequest) -> None:
        self.request_ids.add(request.id)
        reference = ray.put(request)
        self._requests.put_nowait_batch([[reference] for _ in range(self._worker.config.workers_per_fit)])

    def stop(self) -> None:
        if self.request_ids or self.is_draining:
            ray.kill(self._requests.actor)
        else:
            self._requests.put_nowait_batch([None] * self._worker_count)


class TrainExecutor:
    """An Executor for fits of any number of workers.

    The death of a worker ends its whole group. So fits of one worker have a group per node, and a lost node costs only
    its own fits. A fit of several workers is a process group, and has a group to itself.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker, self._events = worker, _create_queue()
        self._groups: dict[str, _WorkerGroup] = {}
        self._pending: deque[FitRequest] = deque()
        self._completions: list[Completion] = []
        self._started_ids: set[str] = set()

    def put_array(self, array: Floats) -> Any:
        return ray.put(array)

    def _plan_missing_groups(self) -> list[tuple[str | None, int]]:
        """Return the node and the slot count of each group to start."""
        config, groups = self._worker.config, self._groups.values()
        slot_count = sum(group.slot_count for group in groups)
        if config.workers_per_fit > 1:
            fit_count = len(self._pending) + sum(len(group.request_ids) for group in groups)
            return [(None, 1)] * (min(config.slot_count, fit_count, count_live_slots(config)) - slot_count)
        used_node_ids = {group.node_id for group in groups}
        node_ids = [node_id for node_id in list_worker_nodes(config) if node_id not in used_node_ids]
        return list(Counter(node_ids[: config.slot_count - slot_count]).items())

    def _dispatch_requests(self) -> None:
        while self._pending and any(group.free_slot_count for group in self._groups.values()):
            max(self._groups.values(), key=lambda group: group.free_slot_count).submit(self._pending.popleft())
        for node_id, slot_count in self._plan_missing_groups() if self._pending else ():
            group = _WorkerGroup(self._worker, slot_count, node_id, self._events)
            self._groups[group.name] = group

    def submit(self, request: FitRequest) -> None:
        self._pending.append(request)
        self._dispatch_requests()

    def _complete_request(self, group: _WorkerGroup, completion: Completion) -> None:
        request_id, _ = completion
        if request_id in group.request_ids:
            group.request_ids.remove(request_id)
            self._started_ids.discard(request_id)
            self._completions.append(completion)
        if group.is_draining and not group.request_ids:
            group.stop()

    def _fail_pending_requests(self, error: Exception) -> None:
        self._completions += [(request.id, error) for request in self._pending]
        self._pending.clear()

    def _handle_event(self, group: _WorkerGroup, kind: EventKind, request_id: str | None, outcome: Any) -> None:
        group.is_draining |= kind == "unusable"
        if kind == "ready":
            group.ready_count += 1
        elif request_id is None:
            group.stop()
            self._fail_pending_requests(outcome)
        elif kind == "started":
            self._started_ids |= {request_id} & group.request_ids
        else:
            self._complete_request(group, (request_id, outcome))

    def _receive_events(self, timeout_s: float) -> None:
        try:
            events = [self._events.get(timeout=timeout_s), *self._events.get_nowait_batch(self._events.size())]
        except Empty:
            return
        for group_name, kind, request_id, pickled_outcome in events:
            if group_name in self._groups:
                self._handle_event(self._groups[group_name], kind, request_id, pickle.loads(pickled_outcome))

    def wait(self, timeout_s: float) -> list[Completion]:
        # These are listed first, so that the results which they sent before they ended are received.
        ended_groups = [group for group in self._groups.values() if not group.is_alive()]
        self._receive_events(timeout_s)
        for group in ended_groups:
            del self._groups[group.name]
            for request_id in sorted(group.request_ids):
                self._complete_request(group, (request_id, group.error))
            if not group.is_ready and not any(other.is_ready for other in self._groups.values()):
                self._fail_pending_requests(group.error)  # Otherwise workers that cannot start would do so forever.
        self._dispatch_requests()
        completions, self._completions = self._completions, []
        return completions

    def list_started(self) -> list[str]:
        return list(self._started_ids)

    def kill(self, request_id: str) -> None:
        for group in self._groups.values():
            if request_id in group.request_ids:
                group.is_draining = True
                self._complete_request(group, (request_id, RuntimeError("The fit was killed.")))

    def shutdown(self) -> None:
        live_groups = [group for group in self._groups.values() if group.is_alive()]
        for group in live_groups:
            group.stop()
        for group in live_groups:  # A trainer's thread would crash the process if it outlived Ray.
            group.join(SHUTDOWN_TIMEOUT_S)
