"""Decides how many fits run at once: it waits for the nodes, and measures how many fits share a GPU."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gaitbench.config.distributions import deserialize_space, get_initial_settings
from gaitbench.config.options import RunOptions
from gaitbench.progress import Progress
from gaitbench.runtime.cluster import Cluster
from gaitbench.runtime.gpu_sharing import MAX_FITS_PER_GPU, measure_fits_per_gpu
from gaitbench.runtime.worker import ObjectStoreExecutor, Worker
from gaitbench.training.fit_request import FitRequest
from gaitbench.workflows.planning import StudyPlan
from gaitbench.workflows.requests import RequestBuilder

MIN_MEASURED_BUDGET_S = 300
"""Under a smaller budget, measuring the GPU would cost more time than sharing it saves."""


def _build_initial_trials(plans: Sequence[StudyPlan]) -> list[FitRequest]:
    """Return a trial of each model's initial settings, on its largest cohort."""
    largest_plans = {plan.model: plan for plan in sorted(plans, key=lambda plan: len(plan.split.refit))}
    builder, requests = RequestBuilder(), []
    for plan in largest_plans.values():
        config = replace(plan.fit_config, settings=get_initial_settings(deserialize_space(plan.experiment.space)))
        request = FitRequest(kind="trial", study_id=plan.study.id, number=0, config=config)
        request = builder.attach_data(request, plan, ObjectStoreExecutor())
        requests.append(replace(request, validation_splits=request.validation_splits[:1]))
    return requests


class Slots:
    """The slots of one command. Until `acquire` is called, they are those that the cluster could have."""

    def __init__(self, cluster: Cluster, options: RunOptions, progress: Progress) -> None:
        self._cluster, self._options, self._progress = cluster, options, progress
        self.trials_per_gpu = options.trials_per_gpu or 1
        self.count = cluster.capacity.count_slots(options.workers, self.trials_per_gpu)
        self._is_acquired = False

    def create_worker(self, fit_count: float) -> Worker:
        """Return the worker of an executor that has `fit_count` fits to run."""
        slot_count = int(min(self.count, fit_count))
        trials_per_gpu = self.trials_per_gpu
        if self._options.trials_per_gpu is None and self._cluster.has_gpu():  # Ray would pack few fits on one GPU.
            trials_per_gpu = math.ceil(trials_per_gpu * slot_count / self.count)
        return self._cluster.create_worker(
            slot_count, workers_per_fit=self._options.workers, trials_per_gpu=trials_per_gpu
        )

    def get_max_fits_per_gpu(self, fit_count: float) -> int:
        """Return the most fits per GPU that a measurement could choose. It is 1 if none will be made."""
        options, capacity = self._options, self._cluster.capacity
        is_budget_short = (options.budget_s or math.inf) < MIN_MEASURED_BUDGET_S
        if options.trials_per_gpu or options.workers > 1 or not capacity.gpu_count or is_budget_short:
            return 1
        return max(1, int(min(MAX_FITS_PER_GPU, capacity.cpu_count // capacity.gpu_count, fit_count / self.count)))

    def acquire(self, fit_count: float, plans: Sequence[StudyPlan]) -> None:
        """Wait for the nodes that `fit_count` fits can use, and set `count`. Only the first call has an effect."""
        if self._is_acquired:
            return
        self._is_acquired = True
        if not self._cluster.is_local:
            config = self.create_worker(fit_count).config
            free_count = self._cluster.node_waiter.wait_for_slots(config)
            if free_count < config.slot_count:
                self.count = free_count
        max_count = self.get_max_fits_per_gpu(fit_count)
        if max_count > 1:
            self._cluster.start()
            self._progress.update("Measuring the GPU", 0, 1, f"with up to {max_count} fits at once")
            count, reason = measure_fits_per_gpu(self.create_worker(1), _build_initial_trials(plans), max_count)
            self._progress.update("Measuring the GPU", 1, 1, "done")
            self._progress.note(f"Fits per GPU: {count} ({reason}). --trials-per-gpu sets it without measuring.")
            self.trials_per_gpu, self.count = count, self.count * count
