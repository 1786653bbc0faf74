"""`search`, `benchmark` and `train`: the scheduler's requests are run, and their results stored."""

from dataclasses import replace
from functools import partial
from importlib.metadata import version

from gaitbench.errors import TrainingFailed
from gaitbench.evaluation.leaderboard import build_leaderboard
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.file_io import retry_on_disk_full
from gaitbench.models.registry import get_model
from gaitbench.runtime.cluster import Backend
from gaitbench.search.scheduler import Scheduler
from gaitbench.store import member_scores
from gaitbench.store.predictions import serialize_predictions
from gaitbench.store.records import TestResult, rank_completed_trials
from gaitbench.training.fit_request import FitRequest, FitResult
from gaitbench.units import format_duration
from gaitbench.workflows.context import RunContext
from gaitbench.workflows.ensemble import add_ensembles
from gaitbench.workflows.planning import StudyPlan
from gaitbench.workflows.requests import RequestBuilder, list_test_clips


def _report_study(context: RunContext, scheduler: Scheduler, plan: StudyPlan) -> None:
    status = scheduler.get_status(plan.study.id)
    detail = "1 trial" if len(status.trials) == 1 else f"{len(status.trials)} trials"
    if status.best_trial:
        detail += f", best {status.best_trial.score:.3f} on validation"
    if context.options.budget_s:
        detail += f", {format_duration(max(0.0, context.options.budget_s - context.get_elapsed_s()))} left"
    context.progress.update(plan.name, status.completed_fraction, 1, detail)


def _save_test_result(
    context: RunContext, plan: StudyPlan, request: FitRequest, result: FitResult, share_s: float | None
) -> None:
    assert result.test_scores
    predictions = serialize_predictions(
        list_test_clips(plan),
        plan.split.tested_people,
        result.test_scores.log_probabilities,
        similarities=result.test_scores.similarities if plan.split.enrollment else None,
        distances=result.test_distances,
        fold=plan.study.fold,
        repeat=request.repeat,
    )
    test_result = TestResult(
        number=context.workspace.get_next_test_number(),
        study_id=plan.study.id,
        trial_number=request.number,
        repeat=request.repeat,
        settings=dict(request.config.settings),
        test_set_id=plan.test_set_id,
        budget_s=share_s,
        fit=result.record,
        latency_ms=result.latency_ms,
        versions={name: version(name) for name in ("gaitbench", "torch", "ray")},
        is_pretrained=get_model(plan.model).pretrained is not None,
    )
    probes = member_scores.serialize_probes(result.probes)
    context.workspace.save_test_result(test_result, predictions, result.bundle_files, result.attention_example, probes)


def _finish_search(context: RunContext, scheduler: Scheduler) -> list[str]:
    """Record the budget that each study has used up, and return an error for each without a completed trial."""
    errors, share_s, trial_limit = [], scheduler.study_share_s, context.options.trials
    for plan in context.plans:
        status = scheduler.get_status(plan.study.id)
        is_ended_by_budget = trial_limit is None or status.remaining_trial_count > 0
        if share_s and share_s > plan.study.searched_budget_s and is_ended_by_budget:
            context.workspace.save_study(replace(plan.study, searched_budget_s=share_s))
        if status.best_trial is None:
            last_fit = status.trials[-1].fit
            errors.append(f"No trial of {plan.name} completed. The last ended as {last_fit.status}: {last_fit.error}")
    return errors


def _run_requests(context: RunContext, scheduler: Scheduler, trial_backend: Backend) -> list[str]:
    """Loop over ask, submit, save and tell until nothing is due. Return the errors of the studies and refits."""
    plans, builder = {plan.study.id: plan for plan in context.plans}, RequestBuilder(context.progress)
    errors: list[str] = []
    runner, refit_count, finished_refit_count = None, None, 0
    while True:
        request = scheduler.ask()
        if scheduler.is_search_complete and refit_count is None:
            errors += _finish_search(context, scheduler)
            refit_count = scheduler.count_unfinished_fits()
        if refit_count:
            detail = f"{finished_refit_count} of {refit_count}"
            context.progress.update("Refit and test", finished_refit_count, refit_count, detail)
        if request:
            backend = trial_backend if request.kind == "trial" else "train"
            runner = context.get_runner(backend, scheduler.count_unfinished_fits())
            runner.submit(builder.attach_data(request, plans[request.study_id], runner.executor))
            continue
        if runner is None or runner.is_idle:
            return errors
        for request, result in runner.wait():
            plan = plans[request.study_id]
            _save_result(context, scheduler, plan, request, result)
            scheduler.tell(request, result)
            builder.cache_features(request, result, runner.executor)
            if request.kind == "trial":
                context.mlflow.mark_study_changed(plan.study, list(scheduler.get_status(plan.study.id).trials))
                _report_study(context, scheduler, plan)
            else:
                context.mlflow.mark_rows_changed()
                finished_refit_count += 1
                errors += _list_refit_errors(plan, result)
            context.trigger_sync()


def _save_trial(
    context: RunContext, scheduler: Scheduler, plan: StudyPlan, request: FitRequest, result: FitResult
) -> None:
    trial = scheduler.make_trial(request, result)
    leader = rank_completed_trials([*scheduler.get_status(plan.study.id).trials, trial])[:1]
    if result.validation_scores and (trial.proposed_by == "start" or trial in leader):  # No other trial can win.
        member_scores.save_validation_scores(context.workspace, plan.study, trial.number, result.validation_scores)
    context.workspace.save_trial(plan.study, trial)


def _save_result(
    context: RunContext, scheduler: Scheduler, plan: StudyPlan, request: FitRequest, result: FitResult
) -> None:
    if request.kind == "trial":
        save = partial(_save_trial, context, scheduler, plan, request, result)
        retry_on_disk_full(save, context.progress.note)
    elif result.test_scores:
        save = partial(_save_test_result, context, plan, request, result, scheduler.study_share_s)
        retry_on_disk_full(save, context.progress.note)


def _list_refit_errors(plan: StudyPlan, result: FitResult) -> list[str]:
    record = result.record
    return [] if result.test_scores else [f"The refit of {plan.name} ended as {record.status}: {record.error}"]


def run_search(
    context: RunContext, *, trial_backend: Backend = "tune", with_refits: bool = True, with_ensemble: bool = False
) -> list[LeaderboardRow]:
    """Run the trials and refits that are due, and return the rankings that this command's experiments are in.

    Args:
        context: The planned command.
        trial_backend: Where trials run. Those of several workers always run on Ray Train.
        with_refits: False to validate without testing, in which case no rows are returned.
        with_ensemble: Whether each ranking with two or more of the command's models gets their ensemble.

    Raises:
        TrainingFailed: A study has no completed trial, or a refit failed. The other results are stored.
    """
    scheduler = context.create_scheduler(with_refits=with_refits)
    for plan in context.plans:
        context.workspace.save_study(plan.study)
    experiments = {plan.experiment.id: plan.experiment for plan in context.plans} if with_refits else {}
    for experiment in experiments.values():
        context.workspace.save_experiment(experiment)
    backend = trial_backend if context.options.workers == 1 else "train"
    if trial_count := scheduler.count_unfinished_fits():
        context.get_runner(backend, trial_count)  # So that the scheduler divides the time that Ray's start leaves.
        for plan in context.plans:
            _report_study(context, scheduler, plan)
    errors = _run_requests(context, scheduler, backend)
    if with_ensemble:
        for study in add_ensembles(context.workspace, context.plans, context.progress):
            context.mlflow.mark_study_changed(study, context.workspace.list_trials(study))
        context.mlflow.mark_rows_changed()
        context.trigger_sync()
    if errors:
        raise TrainingFailed("\n".join(errors))
    if not experiments:
        return []
    benchmark_ids = {experiment.benchmark.id for experiment in experiments.values()}
    return [row for row in build_leaderboard(context.workspace) if row.benchmark.id in benchmark_ids]
