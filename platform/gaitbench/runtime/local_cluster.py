"""Starts a private Ray on this machine, which listens on loopback alone."""

import logging
import secrets
import site
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import ray

from gaitbench.environment import set_environment
from gaitbench.runtime import ray_patches
from gaitbench.runtime.autoscaler import BOOTSTRAP_FILE
from gaitbench.runtime.cleanup_process import start_cleanup_process
from gaitbench.runtime.resources import Capacity

RAY_ENVIRONMENT = {
    "RAY_ADDRESS": None,  # Ray's state API would contact it.
    ray_patches.ENABLE_CLUSTER_VARIABLE: "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # Train's start and shutdown each take several of these.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # One more process, which serves spot instances.
    "RAY_prestart_worker_first_driver": "0",  # Tune and Train cannot use such workers.
    "RAY_preload_python_modules": "gaitbench.runtime.worker_preload",
    # The node often connects to its object store too early, and would then wait a second.
    "RAY_raylet_client_connect_timeout_milliseconds": "20",
    "RAY_raylet_client_num_connect_attempts": "500",
}


def _get_loopback_interface() -> str:
    interfaces = psutil.net_if_addrs().items()
    return next(name for name, addresses in interfaces if any(a.address == "127.0.0.1" for a in addresses))


def _is_ray_process(process: psutil.Process, temp_directory: Path) -> bool:
    """A notebook may have other child processes."""
    try:
        return str(temp_directory) in " ".join(process.cmdline())
    except psutil.Error:
        return False


@contextmanager
def start_local_cluster(temp_directory: Path, capacity: Capacity) -> Iterator[None]:
    """Run Ray with the resources in `capacity`, and with its files and its HOME in `temp_directory`."""
    # Without this file in its HOME, Ray's head queries the clouds' metadata addresses.
    (temp_directory / BOOTSTRAP_FILE).write_text("{}")
    environment = RAY_ENVIRONMENT | {
        "GLOO_SOCKET_IFNAME": _get_loopback_interface(),
        "NCCL_SOCKET_IFNAME": f"={_get_loopback_interface()}",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Keeps this machine's other users out.
    }
    with ExitStack() as stack, ray_patches.restrict_to_loopback(), set_environment(environment):
        try:
            with set_environment({"HOME": str(temp_directory), "PYTHONUSERBASE": site.getuserbase()}):
                ray_patches.start_minimal_ray(
                    str(temp_directory),
                    num_cpus=capacity.cpu_count,
                    num_gpus=capacity.gpu_count,
                    logging_level=logging.CRITICAL,
                    log_to_driver=False,
                )
            ray_processes = [child for child in psutil.Process().children() if _is_ray_process(child, temp_directory)]
            stack.enter_context(start_cleanup_process(temp_directory, ray_processes))
            yield
        finally:
            ray.shutdown()
