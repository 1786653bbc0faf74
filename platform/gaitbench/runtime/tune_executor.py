"""Runs trials on Ray Tune. One Tune experiment serves every study, so that its actors are reused throughout."""

import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from gaitbench.environment import set_environment
from gaitbench.radar.grid import Floats
from gaitbench.runtime.executor import Completion
from gaitbench.runtime.ray_patches import kill_trial_actor, read_trial_error
from gaitbench.runtime.worker import UnusableWorkerError, Worker
from gaitbench.training.fit_request import FitRequest

SHUTDOWN_TIMEOUT_S = 30
# The workspace is the record, so Tune needs no files, snapshots or messages of its own.
TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",
}


@dataclass(frozen=True)
class _Opaque:
    """Tune copies and prints a trial's configuration. This wrapper keeps both cheap."""

    request: FitRequest
    worker: Worker

    def __deepcopy__(self, memo: Any) -> _Opaque:
        return self

    def __repr__(self) -> str:
        return "request"


class TrialActor(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        config["payload"].worker.prepare_process()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        """Tune replaces an actor that raises, and reuses any other."""
        payload = self.config["payload"]
        payload.worker.check_gpu()
        return {"fit_result": payload.worker.run_request(payload.request), "done": True}


class _NewestFirstScheduler(FIFOScheduler):
    """Gives a free actor to the newest pending trial.

    Tune would give it to the oldest, and discard the actor that is starting for that one. No further actor would then
    start while trials end more often than a process takes to import torch.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        return next((trial for trial in reversed(tune_controller.get_trials()) if trial.status == "PENDING"), None)


class _QueueSearcher(Searcher):
    """Suggests the submitted requests. Tune's thread and the driver's share its fields, under `condition`."""

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self.condition = threading.Condition()
        self.pending: deque[FitRequest] = deque()
        self.completions: list[Completion] = []
        self.request_ids: dict[str, str] = {}
        """By Tune's trial ID, as is `started_trials`."""
        self.started_trials: dict[str, Any] = {}
        self.is_driver_waiting = self.is_closing = False
        self._worker = worker

    def _is_up_to_date(self) -> bool:
        return bool(self.pending) or self.is_closing or (self.is_driver_waiting and not self.completions)

    def suggest(self, trial_id: str) -> Any:
        with self.condition:
            # Tune discards a free actor that no trial needs, so it must not proceed while the driver chooses the next.
            self.condition.wait_for(self._is_up_to_date)
            if self.is_closing:
                return Searcher.FINISHED
            if not self.pending:
                return None
            request = self.pending.popleft()
            self.request_ids[trial_id] = request.id
            return {"payload": _Opaque(request, self._worker)}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        with self.condition:
            trial = self.started_trials.pop(trial_id, None)
            if result and not error:
                outcome = result["fit_result"]
            else:
                cause = read_trial_error(trial) if trial else RuntimeError("The actor died before the trial began.")
                outcome = cause.outcome if isinstance(cause, UnusableWorkerError) else cause
            self.completions.append((self.request_ids.pop(trial_id), outcome))
            self.condition.notify_all()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune snapshots its searcher. There is nothing to restore from it.


class _TrialTracker(tune.Callback):
    def __init__(self, searcher: _QueueSearcher) -> None:
        self._searcher = searcher

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        with self._searcher.condition:
            self._searcher.started_trials[trial.trial_id] = trial

    def on_step_begin(self, iteration: int, trials: Any, **info: Any) -> None:
        if self._searcher.is_closing:  # Tune would wait for a running trial to return.
            for trial in list(self._searcher.started_trials.values()):
                kill_trial_actor(trial)


class _ClosingStopper(tune.Stopper):
    """Also ends the trials that are still waiting for a node."""

    def __init__(self, searcher: _QueueSearcher) -> None:
        self._searcher = searcher

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return getattr(self._searcher, "is_closing", False) and not self._searcher.started_trials


class TuneExecutor:
    """An Executor for fits of one worker. `Tuner.fit` blocks, so it runs in a thread."""

    def __init__(self, worker: Worker) -> None:
        self._config, self._searcher = worker.config, _QueueSearcher(worker)
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run_tuner, name="ray-tune", daemon=True)
        self._thread.start()

    def _run_tuner(self) -> None:
        config = self._config
        try:
            tuner = tune.Tuner(
                tune.with_resources(TrialActor, tune.PlacementGroupFactory([config.resources])),
                tune_config=tune.TuneConfig(
                    search_alg=self._searcher,
                    scheduler=_NewestFirstScheduler(),
                    num_samples=-1,
                    max_concurrent_trials=config.slot_count,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    name="trials",
                    storage_path=config.temp_directory,
                    verbose=0,
                    callbacks=[_TrialTracker(self._searcher)],
                    stop=_ClosingStopper(self._searcher),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            )
            with set_environment(TUNE_ENVIRONMENT | {"TUNE_MAX_PENDING_TRIALS_PG": str(config.slot_count)}):
                tuner.fit()
        except Exception as error:
            # Tune wraps an error in writing its own files, such as a full disk.
            self._error = error.__context__ if isinstance(error.__context__, OSError) else error

    def put_array(self, array: Floats) -> Any:
        return ray.put(array)

    def submit(self, request: FitRequest) -> None:
        with self._searcher.condition:
            self._searcher.pending.append(request)
            self._searcher.condition.notify_all()

    def wait(self, timeout_s: float) -> list[Completion]:
        searcher = self._searcher
        with searcher.condition:
            searcher.is_driver_waiting = True
            searcher.condition.notify_all()
            searcher.condition.wait_for(lambda: searcher.completions, timeout_s)
            completions, searcher.completions = searcher.completions, []
            searcher.is_driver_waiting = not completions
        if not completions and not self._thread.is_alive():
            raise self._error or RuntimeError("Ray Tune ended with trials outstanding.")
        return completions

    def _get_started_trials(self) -> dict[str, Any]:
        searcher = self._searcher
        with searcher.condition:
            return {searcher.request_ids[trial_id]: trial for trial_id, trial in searcher.started_trials.items()}

    def list_started(self) -> list[str]:
        return list(self._get_started_trials())

    def kill(self, request_id: str) -> None:
        if trial := self._get_started_trials().get(request_id):
            kill_trial_actor(trial)

    def shutdown(self) -> None:
        with self._searcher.condition:
            self._searcher.is_closing = True
            self._searcher.condition.notify_all()
        self._thread.join(SHUTDOWN_TIMEOUT_S)
