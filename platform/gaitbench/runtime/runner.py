"""Retries and timeouts, for any executor."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from gaitbench.errors import UserError
from gaitbench.models.custom import ModelReference
from gaitbench.models.registry import get_builtin_models
from gaitbench.runtime.executor import Executor
from gaitbench.training.fit_record import FitRecord
from gaitbench.training.fit_request import FitRequest, FitResult
from gaitbench.training.loop import FitConfig, TimeLimitError
from gaitbench.training.run_fit import classify_error

MAX_RETRIES = 3
"""For a fit that loses a worker."""
MAX_TIMEOUT_MARGIN_S = 1800
MIN_TIMEOUT_MARGIN_S = 10
BUILTIN_TIMEOUT_MARGIN_S = 600
"""A built-in model terminates unless its hardware fails, so it gets its result however small the budget."""
POLL_INTERVAL_S = 1.0


def get_timeout_s(config: FitConfig, budget_s: float | None) -> float:
    """Return the run time after which a fit is killed: its time limit, and a quarter of the command's `budget_s`.

    The training loop normally ends a fit at its limit, but cannot shorten a step, a closed-form fit or the scoring.
    """
    min_margin_s = BUILTIN_TIMEOUT_MARGIN_S if config.model in get_builtin_models() else MIN_TIMEOUT_MARGIN_S
    margin_s = min(budget_s / 4, MAX_TIMEOUT_MARGIN_S) if budget_s else MAX_TIMEOUT_MARGIN_S
    return config.time_limit_s + max(margin_s, min_margin_s, config.time_limit_s / 2)


def _make_failure(error: Exception, duration_s: float) -> FitResult:
    status, message = classify_error(error)
    started_at = time.time() - duration_s
    return FitResult(record=FitRecord(status=status, started_at=started_at, duration_s=duration_s, error=message))


@dataclass(kw_only=True)
class _Attempt:
    request: FitRequest
    retry_count: int = 0
    is_alone: bool = False
    """Whether it is the second attempt of a refit that ran out of memory."""
    start_time: float | None = None
    is_timed_out: bool = False


class FitRunner:
    """Gives each submitted request exactly one result.

    A model whose fit is killed before any of its fits has completed gets no further trial: each would add a timeout to
    the command. A refit that runs out of memory runs again when no other fit does, as they may share its GPU.

    Args:
        executor: Runs the fits.
        clock: Returns monotonic seconds.
        budget_s: The command's budget, which sets the timeouts.
        wait_for_nodes: Is called while no fit has started. It blocks while there is no node, and may raise.
    """

    def __init__(
        self,
        executor: Executor,
        clock: Callable[[], float] = time.monotonic,
        *,
        budget_s: float | None = None,
        wait_for_nodes: Callable[[], None] | None = None,
    ) -> None:
        self.executor, self._clock, self._budget_s, self._wait_for_nodes = executor, clock, budget_s, wait_for_nodes
        self._attempts: dict[str, _Attempt] = {}
        self._deferred_refits: deque[FitRequest] = deque()
        self._finished: list[tuple[FitRequest, FitResult]] = []
        self._timeout_errors: dict[ModelReference, TimeLimitError] = {}
        self._completed_models: set[ModelReference] = set()
        self._fatal_error: UserError | None = None

    @property
    def is_idle(self) -> bool:
        return not (self._attempts or self._deferred_refits or self._finished or self._fatal_error)

    def _start_attempt(self, attempt: _Attempt) -> None:
        self._attempts[attempt.request.id] = attempt
        self.executor.submit(attempt.request)

    def submit(self, request: FitRequest) -> None:
        model = request.config.model
        if request.kind == "trial" and model in self._timeout_errors and model not in self._completed_models:
            error = TimeLimitError(f"it was not started; in an earlier trial, {self._timeout_errors[model]}")
            self._finished.append((request, _make_failure(error, 0.0)))
        else:
            self._start_attempt(_Attempt(request=request))

    def _kill_overdue_fits(self) -> None:
        now = self._clock()
        for request_id in self._attempts.keys() & self.executor.list_started():
            attempt = self._attempts[request_id]
            if attempt.start_time is None:
                attempt.start_time = now
            timeout_s = get_timeout_s(attempt.request.config, self._budget_s)
            if now - attempt.start_time > timeout_s and not attempt.is_timed_out:
                attempt.is_timed_out = True
                self.executor.kill(request_id)

    def _handle_worker_loss(self, attempt: _Attempt, error: Exception) -> None:
        request = attempt.request
        duration_s = 0.0 if attempt.start_time is None else self._clock() - attempt.start_time
        if attempt.is_timed_out:
            error = self._timeout_errors[request.config.model] = TimeLimitError(
                f"it was killed after {duration_s:.0f} s, with a time limit of {request.config.time_limit_s:.0f} s."
                " Either the model hangs, or it needs a larger --budget."
            )
        elif attempt.retry_count < MAX_RETRIES:
            self._start_attempt(_Attempt(request=request, retry_count=attempt.retry_count + 1))
            return
        else:
            error = RuntimeError(f"Its worker was lost {1 + MAX_RETRIES} times. {str(error)[-1500:]}")
        self._finished.append((request, _make_failure(error, duration_s)))

    def _handle_outcome(self, attempt: _Attempt, outcome: FitResult | Exception) -> None:
        request = attempt.request
        if isinstance(outcome, UserError):
            self._fatal_error = outcome
        elif isinstance(outcome, Exception):
            self._handle_worker_loss(attempt, outcome)
        elif request.kind == "refit" and outcome.record.status == "out-of-memory" and not attempt.is_alone:
            self._deferred_refits.append(request)
        else:
            if outcome.record.status == "completed":
                self._completed_models.add(request.config.model)
            self._finished.append((request, outcome))

    def wait(self) -> list[tuple[FitRequest, FitResult]]:
        """Block until a request has its result, and return all that have. The list is empty if the runner is idle.

        Raises:
            UserError: A node's GPU is unusable, or no node is left. Earlier calls have returned every result.
        """
        while not self.is_idle and not self._finished:
            if self._fatal_error:
                raise self._fatal_error
            if not self._attempts:
                self._start_attempt(_Attempt(request=self._deferred_refits.popleft(), is_alone=True))
            completions = self.executor.wait(POLL_INTERVAL_S)
            for request_id, outcome in completions:
                self._handle_outcome(self._attempts.pop(request_id), outcome)
            self._kill_overdue_fits()
            if self._wait_for_nodes and not completions and not self.executor.list_started():
                self._wait_for_nodes()
        finished, self._finished = self._finished, []
        return finished
