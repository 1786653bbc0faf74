"""Every use of Ray's private API. pyproject.toml pins the Ray release for which these hold."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._private import auto_init_hook, ray_constants, state, utils, worker
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put

HEAD_NODE_RESOURCE = "node:__internal_head__"
ENABLE_CLUSTER_VARIABLE = ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR


@contextmanager
def patch_driver() -> Iterator[None]:
    """Keep Ray's messages off standard output, and stop a late call from starting another Ray with its defaults."""
    with (
        mock.patch.object(worker, "_worker_logs_enabled", False),
        mock.patch.object(auto_init_hook, "enable_auto_connect", False),
    ):
        yield


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Ray reads ENABLE_CLUSTER_VARIABLE and the token once, so setting the environment is too late for the driver."""
    reset_token_cache = AuthenticationTokenLoader.instance().reset_cache
    reset_token_cache()
    try:
        with mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield
    finally:
        reset_token_cache()


def start_minimal_ray(temp_directory: str, **arguments: Any) -> None:
    """Call `ray.init` without the dashboard, autoscaler, log monitor and metrics, for which it has no options."""
    services = dict.fromkeys(("start_api_server", "start_monitor", "start_log_monitor"), mock.DEFAULT)
    with mock.patch.multiple(Node, **services), mock.patch.object(utils, "get_dashboard_dependency_error", ImportError):
        ray.init("local", include_dashboard=False, _temp_dir=temp_directory, **arguments)
    # Ray Train sends the token to this address, whoever listens there. If there were none, it would wait for one.
    _internal_kv_put(ray_constants.DASHBOARD_ADDRESS, b"", namespace=ray_constants.KV_NAMESPACE_DASHBOARD)


def read_current_cluster_address() -> str | None:
    """Return the address that the last `ray start` on this machine wrote. The file outlives a crashed cluster."""
    with suppress(OSError, UnicodeError):
        return utils.read_ray_address()
    return None


def read_autoscaler_report() -> dict[str, Any]:
    """Return the summary that `ray status` prints, or nothing if version 1 of the autoscaler does not run."""
    status = _internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS)
    return json.loads(status).get("autoscaler_report", {}) if status else {}


def read_free_resources() -> dict[str, dict[str, float]]:
    """Return the unreserved resources of each live node, by its ID. They may be a moment old."""
    return state.available_resources_per_node()


def is_placement_group_created(group: Any) -> bool:
    """`group.wait` blocks for whole seconds, and `group.ready` starts a worker process."""
    return ray.util.placement_group_table(group).get("state") == "CREATED"


def read_trial_error(trial: Any) -> Exception:
    """Return what a failed Tune trial raised. `get_error` reads a copy that is made only when the experiment ends."""
    if not trial.pickled_error_file:
        return RuntimeError("Ray Tune ended the trial.")
    error = pickle.loads(Path(trial.pickled_error_file).read_bytes())
    return error.cause if isinstance(error, ray.exceptions.RayTaskError) else error


def kill_trial_actor(trial: Any) -> None:
    """Kill the actor of a Tune trial. Tune's own stop waits until the running `step` returns."""
    if trial.temporary_state.ray_actor is not None:
        ray.kill(trial.temporary_state.ray_actor)


def get_data_parallel_trainer() -> Any:
    """Return the base class of TorchTrainer, which unlike it starts no process group."""
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    return DataParallelTrainer
