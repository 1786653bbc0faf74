"""The resources of one training command: its workspace, its cluster and the copies of its results."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

from gaitbench.config.entries import ModelEntry, resolve_space
from gaitbench.config.options import RunOptions
from gaitbench.data.cache import SpectrogramCache
from gaitbench.data.loading import open_dataset
from gaitbench.progress import Progress
from gaitbench.reporting.mlflow_sync import MlflowSync
from gaitbench.reporting.tracking_uri import choose_tracking_uri
from gaitbench.runtime.cluster import Backend, Cluster
from gaitbench.runtime.runner import FitRunner
from gaitbench.search.budget import Budget
from gaitbench.search.scheduler import Scheduler
from gaitbench.search.study_state import StudyHistory
from gaitbench.store.background_sync import sync_in_background
from gaitbench.store.workspace import Workspace
from gaitbench.units import format_duration
from gaitbench.workflows.planning import StudyPlan, plan_studies
from gaitbench.workflows.slots import Slots


@dataclass(kw_only=True)
class RunContext:
    options: RunOptions
    plans: list[StudyPlan]
    workspace: Workspace
    cluster: Cluster
    slots: Slots
    mlflow: MlflowSync
    progress: Progress
    start_time: float
    """When the command began, on the monotonic clock."""
    is_dry_run: bool = False
    _sync_triggers: list[Callable[[], None]] = field(default_factory=list)
    _runner: tuple[Backend, FitRunner] | None = None

    @property
    def slot_count(self) -> int:
        """The number of concurrent fits. It is final once a scheduler or a runner has been created."""
        return self.slots.count

    def get_elapsed_s(self) -> float:
        """Return the time that counts towards the budget."""
        return time.monotonic() - self.start_time - self.cluster.node_waiter.waited_s

    def trigger_sync(self) -> None:
        """Tell the background copies that the workspace has changed."""
        for trigger in self._sync_triggers:
            trigger()

    def get_runner(self, backend: Backend, fit_count: float) -> FitRunner:
        """Return the runner on `backend`. A new one replaces that of another backend, and is sized for `fit_count`."""
        if self._runner is None or self._runner[0] != backend:
            self.shut_down_runner()
            self.slots.acquire(fit_count, self.plans)
            cluster, worker = self.cluster, self.slots.create_worker(fit_count)
            runner = FitRunner(
                cluster.create_executor(backend, worker),
                budget_s=self.options.budget_s,
                wait_for_nodes=None
                if cluster.is_local
                else partial(cluster.node_waiter.wait_for_replacement, worker.config),
            )
            self._runner = backend, runner
        return self._runner[1]

    def shut_down_runner(self) -> None:
        if self._runner:
            self._runner[1].executor.shutdown()
            self._runner = None

    def create_scheduler(self, *, with_refits: bool = True, clock: Callable[[], float] | None = None) -> Scheduler:
        """Return a scheduler that continues from what the workspace holds. If a fit is due, first acquire the slots.

        Args:
            with_refits: False for a command that only validates.
            clock: Replaces `get_elapsed_s`, for a simulation.
        """
        scheduler = self._build_scheduler(with_refits, clock or self.get_elapsed_s)
        statuses = [scheduler.get_status(plan.study.id) for plan in self.plans]
        fit_count = sum(status.remaining_trial_count for status in statuses)
        if with_refits:
            refit_counts = (
                self.options.repeats if s.remaining_trial_count else s.pending_refit_count for s in statuses
            )
            fit_count = max(fit_count, sum(refit_counts))
        if self.is_dry_run or not fit_count:
            return scheduler
        self.slots.acquire(fit_count, self.plans)
        return self._build_scheduler(with_refits, clock or self.get_elapsed_s)

    def _build_scheduler(self, with_refits: bool, clock: Callable[[], float]) -> Scheduler:
        results, options = self.workspace.list_test_results(), self.options
        studies = [
            StudyHistory(
                study=plan.study,
                fit_config=plan.fit_config,
                refit_data_ratio=plan.split.refit_data_ratio,
                trials=self.workspace.list_trials(plan.study),
                test_results=[result for result in results if result.study_id == plan.study.id],
            )
            for plan in self.plans
        ]
        budget = Budget(total_s=options.budget_s, trials_per_study=options.trials, repeat_count=options.repeats)
        return Scheduler(studies, budget, self.slot_count, clock, with_refits=with_refits)


@contextmanager
def open_run_context(
    options: RunOptions, entries: Sequence[ModelEntry], progress: Progress, start_time: float, *, dry_run: bool = False
) -> Iterator[RunContext]:
    """Plan a command, and hold its resources. Ray starts only when a fit is due.

    Args:
        options: The command's options.
        entries: The models.
        progress: Receives progress updates and notes.
        start_time: When the command began, on the monotonic clock.
        dry_run: Neither lock the workspace nor update its copies.
    """
    workspace = Workspace.open(options.workspace)
    # Ray ends first, which frees the cores for MLflow's last writes.
    with ExitStack() as stack, ExitStack() as ray_stack:
        cluster = Cluster(options.address, ray_stack, progress)
        spaces = [resolve_space(entry, cluster.has_gpu) for entry in entries]
        storage = None
        if options.storage and not dry_run:
            from gaitbench.store.remote import RemoteStorage

            storage = RemoteStorage(options.storage, workspace)
            storage.check_writable()
        dataset = open_dataset(options.data, SpectrogramCache(workspace.cache_directory), options.read, progress)
        if not dry_run:
            stack.enter_context(workspace.acquire_write_lock())
        if storage:
            storage.pull_records()
        context = RunContext(
            options=options,
            plans=plan_studies(dataset, options, list(zip(entries, spaces, strict=True)), workspace, progress),
            workspace=workspace,
            cluster=cluster,
            slots=Slots(cluster, options, progress),
            mlflow=MlflowSync(workspace, choose_tracking_uri(options.tracking_uri, progress)),
            progress=progress,
            start_time=start_time,
            is_dry_run=dry_run,
        )
        copies: dict[str, Callable[[], None]] = {} if dry_run else {"MLflow": context.mlflow.sync_workspace}
        if storage:
            copies[f"--storage {options.storage}"] = storage.push_records
        for name, sync in copies.items():
            context._sync_triggers.append(stack.enter_context(sync_in_background(name, sync, progress)))
        try:
            yield context
        finally:
            context.shut_down_runner()
    if options.budget_s and not dry_run and context.get_elapsed_s() > 1.1 * options.budget_s:
        overrun = format_duration(context.get_elapsed_s() - options.budget_s)
        progress.note(f"This took {overrun} more than --budget, which is too short to train and test each model once.")
