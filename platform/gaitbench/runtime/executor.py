"""The interface of everything that runs fits, and its implementation without Ray."""

from collections import deque
from typing import Any, Protocol

from gaitbench.radar.grid import Floats
from gaitbench.training.fit_request import FitRequest, FitResult
from gaitbench.training.run_fit import run_fit

Completion = tuple[str, FitResult | Exception]
"""A request's ID, and its result, the error with which its worker was lost, or a UserError that ends the command."""


class Executor(Protocol):
    """Runs each submitted request once. FitRunner adds retries and timeouts."""

    def put_array(self, array: Floats) -> Any:
        """Return a handle by which workers can fetch `array`. It stays valid after `shutdown`."""

    def submit(self, request: FitRequest) -> None:
        """Queue `request`, without blocking."""

    def wait(self, timeout_s: float) -> list[Completion]:
        """Return the completions since the last call, waiting up to `timeout_s` for the first."""

    def list_started(self) -> list[str]:
        """Return the IDs of the unfinished requests that have reached a worker."""

    def kill(self, request_id: str) -> None:
        """End the workers of a started request. It then completes with an error."""

    def shutdown(self) -> None:
        """End all workers, even in the middle of a fit."""


class InProcessExecutor:
    """Runs one fit in each call of `wait`, in the calling thread."""

    def __init__(self) -> None:
        self._pending: deque[FitRequest] = deque()

    def put_array(self, array: Floats) -> Any:
        return array

    def submit(self, request: FitRequest) -> None:
        self._pending.append(request)

    def wait(self, timeout_s: float) -> list[Completion]:
        request = self._pending.popleft()
        return [(request.id, run_fit(request, list))]

    def list_started(self) -> list[str]:
        return []  # A fit has finished whenever the caller has control.

    def kill(self, request_id: str) -> None:
        raise KeyError(request_id)

    def shutdown(self) -> None:
        self._pending.clear()
