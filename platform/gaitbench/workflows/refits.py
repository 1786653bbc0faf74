"""Refits outside a search, for audits, ablations and reproductions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gaitbench.config.options import RunOptions
from gaitbench.errors import TrainingFailed
from gaitbench.progress import Progress
from gaitbench.runtime.cluster import Cluster
from gaitbench.runtime.runner import FitRunner
from gaitbench.store.predictions import serialize_predictions
from gaitbench.training.fit_request import FitRequest, FitResult
from gaitbench.workflows.planning import StudyPlan
from gaitbench.workflows.requests import RequestBuilder, list_test_clips
from gaitbench.workflows.slots import Slots


@dataclass(frozen=True, kw_only=True)
class Refit:
    """A fit on the refit segments of `plan`, scored on its test segments. It is not calibrated."""

    name: str
    """For error messages."""
    plan: StudyPlan
    settings: Mapping[str, Any]
    repeat: int = 0
    time_limit_s: float = math.inf

    def serialize_predictions(self, result: FitResult) -> bytes:
        """Return the predictions file of this refit's `result`."""
        assert result.test_scores
        split = self.plan.split
        return serialize_predictions(
            list_test_clips(self.plan),
            split.tested_people,
            result.test_scores.log_probabilities,
            similarities=result.test_scores.similarities if split.enrollment else None,
            distances=result.test_distances,
            fold=self.plan.study.fold,
            repeat=self.repeat,
        )


@contextmanager
def open_runner(address: str | None, fit_count: int, progress: Progress) -> Iterator[FitRunner]:
    """Start Ray, or join the cluster at `address`, and yield a runner that is sized for `fit_count` refits."""
    with ExitStack() as stack:
        cluster = Cluster(address, stack, progress)
        slots = Slots(cluster, RunOptions(trials_per_gpu=1), progress)
        slots.acquire(fit_count, plans=())
        worker = slots.create_worker(fit_count)
        executor = cluster.create_executor("train", worker)
        stack.callback(executor.shutdown)
        wait_for_nodes = partial(cluster.node_waiter.wait_for_replacement, worker.config)
        yield FitRunner(executor, wait_for_nodes=None if cluster.is_local else wait_for_nodes)


def run_refits(
    runner: FitRunner, refits: Sequence[Refit], task: str, progress: Progress
) -> Iterator[tuple[Refit, FitResult]]:
    """Yield each refit that completes, with its result, in the order of completion.

    Args:
        runner: Runs the fits.
        refits: The fits to run.
        task: The label of the progress bar.
        progress: Receives an update after each fit.

    Raises:
        TrainingFailed: A refit failed. It is raised after all the others have been yielded.
    """
    builder, errors, finished_count = RequestBuilder(progress), [], 0
    for index, refit in enumerate(refits):
        config = refit.plan.fit_config
        config = replace(
            config, settings=refit.settings, seed=config.seed + refit.repeat, time_limit_s=refit.time_limit_s
        )
        request = FitRequest(kind="refit", study_id=refit.plan.study.id, number=index, config=config)
        runner.submit(replace(builder.attach_data(request, refit.plan, runner.executor), validation_splits=()))
    while True:
        progress.update(task, finished_count, len(refits), f"{finished_count} of {len(refits)} fits")
        if runner.is_idle:
            break
        for request, result in runner.wait():
            refit, record, finished_count = refits[request.number], result.record, finished_count + 1
            if result.test_scores:
                yield refit, result
            else:
                errors.append(f"The fit for '{refit.name}' ended as {record.status}: {record.error}")
    if errors:
        raise TrainingFailed("\n".join(errors))
