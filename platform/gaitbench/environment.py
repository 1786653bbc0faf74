"""Settings of the process. Importing gaitbench sets the variables that disable the telemetry of its libraries."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

TELEMETRY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://none",  # Ray sends one request even when reporting is disabled.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would upload the working directory to its workers.
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


def disable_telemetry() -> None:
    """Set each variable of `TELEMETRY_VARIABLES` that is not already set."""
    for name, value in TELEMETRY_VARIABLES.items():
        os.environ.setdefault(name, value)


def reduce_garbage_collection() -> None:
    """With Python's default threshold, collection takes a tenth of the time to import torch and Ray."""
    gc.set_threshold(50_000)


def _update_environment(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def set_environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables, and restore their previous values on exit.

    `mock.patch.dict` clears `os.environ` while it restores it, so other threads could see telemetry enabled.

    Args:
        variables: Values by variable name. None removes the variable.
    """
    previous_values = {name: os.environ.get(name) for name in variables}
    _update_environment(variables)
    try:
        yield
    finally:
        _update_environment(previous_values)
