"""The checks of `gaitbench doctor` that run on the cluster's nodes."""

import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gaitbench.errors import UserError
from gaitbench.runtime.cluster import Cluster
from gaitbench.runtime.nodes import count_live_slots
from gaitbench.runtime.worker import WorkerActor
from gaitbench.training.fit_record import FitRecord
from gaitbench.training.fit_request import FitRequest

NODE_TIMEOUT_S = 120
COLLECTIVE_TIMEOUT_S = 90
PACKAGES = ("gaitbench", "ray", "torch", "numpy")
INSTALL_REMEDY = "Install the same gaitbench on every node, as `ray up` does."
BUSY_REMEDY = "Wait until other jobs have ended, and run this again. A new node reads its disk slowly at first."


@dataclass(frozen=True, kw_only=True)
class Check:
    """Its fields are the public columns of `api.doctor`."""

    node: str
    check: str
    passed: bool
    detail: str
    remedy: str = ""


def _get_last_line(text: object) -> str:
    return (str(text).strip().splitlines() or [type(text).__name__])[-1][:300]


def _get_result(reference: Any, deadline: float) -> Any:
    """Return the task's value or its error. A task that is unfinished at `deadline` gives a GetTimeoutError."""
    try:
        return ray.get(reference, timeout=max(deadline - time.monotonic(), 0.01))
    except ray.exceptions.RayError as error:
        return error


def _make_error_check(node: str, check: str, error: Exception, remedy: str) -> Check:
    if isinstance(error, ray.exceptions.GetTimeoutError):
        return Check(
            node=node, check=check, passed=False, detail=f"no result in {NODE_TIMEOUT_S} s", remedy=BUSY_REMEDY
        )
    return Check(node=node, check=check, passed=False, detail=_get_last_line(error), remedy=remedy)


def _create_version_reader() -> Any:
    """Return a nested function. It is pickled by value, so it also runs on a node that has another gaitbench."""
    packages = PACKAGES

    def read_versions() -> dict[str, str]:
        import hashlib
        import importlib.metadata
        import importlib.util
        import pathlib
        import sys

        versions = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}"}
        versions |= {name: importlib.metadata.version(name) for name in packages}
        spec = importlib.util.find_spec("gaitbench")
        paths = sorted(pathlib.Path(spec.origin).parent.rglob("*.py")) if spec and spec.origin else []
        return versions | {"code": hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]}

    return read_versions


def compare_versions(node: str, versions: Mapping[str, str], expected: Mapping[str, str]) -> Check:
    """Return whether `node` has the `expected` versions, which are the driver's."""
    differences = [
        f"{name} {versions[name]}, not {value}" for name, value in expected.items() if versions[name] != value
    ]
    if differences:
        return Check(node=node, check="versions", passed=False, detail="; ".join(differences), remedy=INSTALL_REMEDY)
    return Check(node=node, check="versions", passed=True, detail=", ".join(map(" ".join, versions.items())))


def _describe_failure(request: FitRequest, record: FitRecord) -> str:
    return f"{request.config.model} ended as {record.status}: {_get_last_line(record.error)}"


def _choose_training_remedy(detail: str) -> str:
    if "out-of-memory" in detail:
        return "Find what else uses the memory, with nvidia-smi or top."
    if any(name in detail.lower() for name in ("cudnn", "cublas")):
        return "Remove other CUDA libraries from LD_LIBRARY_PATH, and restart Ray on this node."
    return "Run `gaitbench models --check MODEL` on this node for the whole error."


def _collect_device_checks(
    node: str, has_gpu: bool, requests: Sequence[FitRequest], references: Sequence[Any], deadline: float
) -> Iterator[Check]:
    fault, *results = (_get_result(reference, deadline) for reference in references)
    if isinstance(fault, Exception):
        yield _make_error_check(node, "worker", fault, INSTALL_REMEDY)
        return
    if fault:
        yield Check(node=node, check="driver", passed=False, detail=fault.cause, remedy=fault.remedy)
        return
    if has_gpu:
        yield Check(node=node, check="driver", passed=True, detail="it runs torch's CUDA build")
    for request, result in zip(requests, results, strict=True):
        if isinstance(result, Exception):
            detail = _get_last_line(result)
            yield _make_error_check(node, "training", result, _choose_training_remedy(detail))
            return
        if result.record.status != "completed":
            detail = _describe_failure(request, result.record)
            yield Check(
                node=node, check="training", passed=False, detail=detail, remedy=_choose_training_remedy(detail)
            )
            return
    models = ", ".join(str(request.config.model) for request in requests)
    yield Check(node=node, check="training", passed=True, detail=f"{models} on {results[0].record.device}")


def check_nodes(cluster: Cluster, requests: Sequence[FitRequest]) -> list[Check]:
    """Compare every node's versions with the driver's, and run `requests` on each GPU, or else on each node's CPU."""
    worker, read_versions = cluster.create_worker(1, workers_per_fit=1, trials_per_gpu=1), _create_version_reader()
    version_tasks, devices, checks = [], [], []
    for node in (node for node in ray.nodes() if node["Alive"]):
        name, resources = node["NodeManagerHostname"], node["Resources"]
        on_node = {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)}
        version_tasks.append((name, ray.remote(read_versions).options(**on_node).remote()))
        labels = [f"{name}, GPU {index}" for index in range(int(resources.get("GPU", 0)))]
        for label in labels if worker.has_gpu else [name] * ("CPU" in resources):
            actor_class = WorkerActor.options(num_gpus=int(worker.has_gpu), **on_node)  # type: ignore[attr-defined]
            actor = actor_class.remote(worker)
            references = [actor.find_cuda_fault.remote(), *map(actor.run_request.remote, requests)]
            devices.append((label, actor, references))
    deadline, expected_versions = time.monotonic() + NODE_TIMEOUT_S, read_versions()
    for name, reference in version_tasks:
        versions = _get_result(reference, deadline)
        if isinstance(versions, Exception):
            checks.append(_make_error_check(name, "versions", versions, INSTALL_REMEDY))
        else:
            checks.append(compare_versions(name, versions, expected_versions))
    for label, _, references in devices:
        checks += _collect_device_checks(label, worker.has_gpu, requests, references, deadline)
    for _, actor, _ in devices:  # Each holds its GPU until now, so that no two have checked the same one.
        ray.kill(actor)
    return checks


def check_collective(cluster: Cluster, request: FitRequest) -> list[Check]:
    """Run `request` on two workers with DDP, if the cluster has two GPUs, or no GPU and two nodes."""
    worker = cluster.create_worker(1, workers_per_fit=2, trials_per_gpu=1)
    if not count_live_slots(worker.config) or not (worker.has_gpu or sum(n["Alive"] for n in ray.nodes()) > 1):
        return []
    executor, deadline = cluster.create_executor("train", worker), time.monotonic() + COLLECTIVE_TIMEOUT_S
    try:
        executor.submit(request)
        while not (completions := executor.wait(1)) and time.monotonic() < deadline:
            pass
    finally:
        executor.shutdown()
    outcome = completions[0][1] if completions else TimeoutError(f"no result in {COLLECTIVE_TIMEOUT_S} s")
    if isinstance(outcome, Exception):
        detail = _get_last_line(outcome)
    elif outcome.record.status != "completed":
        detail = _describe_failure(request, outcome.record)
    else:
        detail = f"two workers trained together over {'NCCL' if worker.has_gpu else 'Gloo'}"
        return [Check(node=outcome.record.host, check="collective", passed=True, detail=detail)]
    variable = "NCCL_SOCKET_IFNAME" if worker.has_gpu else "GLOO_SOCKET_IFNAME"
    remedy = f"Set {variable} to the network's interface before `ray start`, and open all ports between the nodes."
    return [Check(node="cluster", check="collective", passed=False, detail=detail, remedy=remedy)]


def check_cluster(cluster: Cluster) -> Check:
    """Start or join Ray. If no worker node is up, as on AWS between searches, wait until one has started."""
    try:
        cluster.start()
        config = cluster.create_worker(1, workers_per_fit=1, trials_per_gpu=1).config
        if not count_live_slots(config):
            cluster.node_waiter.wait_for_slots(config)
    except UserError as error:
        cause, _, remedy = str(error).partition(". ")
        return Check(node=socket.gethostname(), check="cluster", passed=False, detail=cause, remedy=remedy)
    resources, node_count = ray.cluster_resources(), sum(node["Alive"] for node in ray.nodes())
    detail = f"nodes: {node_count}, CPUs: {resources.get('CPU', 0):.0f}, GPUs: {resources.get('GPU', 0):.0f}"
    return Check(node=socket.gethostname(), check="cluster", passed=True, detail=detail)
