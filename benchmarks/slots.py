"""Slot utilisation of a search. The GPUs are logical and a trial only sleeps; everything else is real."""

import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import ray

from benchmarks.common import save_results
from benchmarks.processes import list_all_trials
from gaitbench import api
from gaitbench.config.entries import ModelEntry
from gaitbench.config.options import RunOptions
from gaitbench.progress import LOGGING_PROGRESS
from gaitbench.runtime import tune_executor
from gaitbench.runtime.cluster import Cluster
from gaitbench.runtime.resources import Capacity
from gaitbench.training.fit_record import OBJECTIVE, CurvePoint, FitRecord
from gaitbench.training.fit_request import FitResult
from gaitbench.workflows.context import open_run_context
from gaitbench.workflows.search import run_search

TRIAL_S = (5.0, 15.0)
TRIALS_PER_SLOT = 6


class FakeTrialActor(tune_executor.TrialActor):
    def setup(self, config: dict[str, Any]) -> None:
        """Skips the training imports, since all the simulated machines share this one's cores."""

    def step(self) -> dict[str, Any]:
        started_at, rng = time.time(), np.random.default_rng()
        for part in self.config["payload"].request.validation_splits[0]:
            ray.get(list(part.handles))
        duration_s = rng.uniform(*TRIAL_S)
        time.sleep(duration_s)
        metrics = dict.fromkeys(("epoch", "train_loss", "valid_loss", OBJECTIVE), rng.random())
        curve = tuple(CurvePoint(stage=stage, elapsed_s=stage, metrics=metrics) for stage in range(1, 9))
        record = FitRecord(
            status="completed", started_at=started_at, duration_s=duration_s, curve=curve, completed_fraction=1
        )
        return {"fit_result": FitResult(record=record), "done": True}


def measure_utilisation(slot_count: int, data: Path) -> dict[str, float]:
    workspace = data.parent / f"workspace{slot_count}"
    options = RunOptions(data=data, trials=slot_count * TRIALS_PER_SLOT, workspace=workspace)
    with (
        mock.patch.object(Cluster, "capacity", Capacity(cpu_count=slot_count, gpu_count=slot_count)),
        mock.patch.object(tune_executor, "TrialActor", FakeTrialActor),
        open_run_context(
            options, [ModelEntry(model="tcn", space="gpu")], LOGGING_PROGRESS, time.monotonic()
        ) as context,
    ):
        run_search(context, with_refits=False)
    fits = [trial.fit for trial in list_all_trials(workspace)]
    starts, ends = np.array([(fit.started_at, fit.started_at + fit.duration_s) for fit in fits]).T
    # All the workers start on this machine's cores, so the measurement begins once nine in ten are running.
    is_ramped_up = [((starts <= start) & (ends > start)).sum() >= 0.9 * slot_count for start in np.sort(starts)]
    first, last = np.sort(starts)[np.argmax(is_ramped_up)], starts.max()
    busy_s = (np.clip(ends, first, last) - np.clip(starts, first, last)).sum()
    return {
        "busy_share": round(float(busy_s / (slot_count * (last - first))), 3),
        "counted_s": round(last - first),
        "ramp_s": round(first - starts.min()),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        data = api.simulate_data(Path(directory, "data"), "npz", people=100, duration="4s")
        save_results(
            "slots", {"trial_s": TRIAL_S, **{str(count): measure_utilisation(count, data) for count in (8, 32)}}
        )


if __name__ == "__main__":
    main()
