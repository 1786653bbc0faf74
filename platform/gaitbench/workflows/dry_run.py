"""What a command would do, and what it would cost."""

import heapq
import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

from gaitbench.search.scheduler import StudyStatus
from gaitbench.training.fit_record import OBJECTIVE, CurvePoint, FitRecord
from gaitbench.training.fit_request import FitRequest, FitResult
from gaitbench.training.loop import STAGE_COUNT
from gaitbench.workflows.context import RunContext

REFIT_COST_TRIALS = 2
MAX_SIMULATED_FITS = 500
"""Each costs a call of the sampler. The counts of a longer search are extrapolated."""


@dataclass(frozen=True, kw_only=True)
class CostEstimate:
    """For one study. Its fields are the public columns of `api.benchmark_plan` and `api.search_plan`."""

    search: str
    training_clips: int
    trials_done: int
    trials_left: int | None
    """None if only the budget limits them."""
    expected_trials: int
    """Of those left, how many the budget holds. Without a finished trial, it is a lower bound."""
    refits_left: int
    seconds_left: float | None
    """Wall time. None if there is neither a budget nor a finished trial to estimate it from."""
    slots: int
    """The number of concurrent fits, which all studies share."""
    device: str
    """`GPU` or `core`."""
    device_hours: float | None
    """For which the slots are reserved during `seconds_left`."""


def _get_mean_trial_s(status: StudyStatus) -> float:
    return fmean(trial.fit.duration_s for trial in status.trials) if status.trials else math.inf


def _make_result(duration_s: float, score: float) -> FitResult:
    point = CurvePoint(stage=STAGE_COUNT, elapsed_s=duration_s, metrics=defaultdict(lambda: 0.0, {OBJECTIVE: score}))
    record = FitRecord(status="completed", started_at=0.0, duration_s=duration_s, curve=(point,), completed_fraction=1)
    return FitResult(record=record)


def _simulate_trial_counts(context: RunContext) -> dict[str, int]:
    """Run a scheduler on a simulated clock, and return the number of new trials by study.

    A trial takes its whole time limit, or the mean duration of the study's stored trials if that is shorter.
    """
    now_s, rng, counts = 0.0, random.Random(0), Counter[str]()
    scheduler = context.create_scheduler(clock=lambda: now_s)
    initial = {plan.study.id: scheduler.get_status(plan.study.id) for plan in context.plans}
    running: list[tuple[float, str, float, FitRequest]] = []
    for _ in range(MAX_SIMULATED_FITS):
        while request := scheduler.ask():
            duration_s = min(request.config.time_limit_s, _get_mean_trial_s(initial[request.study_id]))
            heapq.heappush(running, (now_s + duration_s, request.id, duration_s, request))
        if not running:
            break
        now_s, _, duration_s, request = heapq.heappop(running)
        scheduler.tell(request, _make_result(duration_s, rng.random()))
    for study_id, before in initial.items():
        after = scheduler.get_status(study_id)
        counts[study_id] = len(after.trials) - len(before.trials)
        progress = after.completed_fraction - before.completed_fraction
        if running and progress > 0:
            counts[study_id] = round(counts[study_id] * (1 - before.completed_fraction) / progress)
    return counts


def estimate_cost(context: RunContext) -> list[CostEstimate]:
    """Return an estimate for each study of `context`, which is a dry run's."""
    scheduler, options, estimates = context.create_scheduler(), context.options, []
    simulated_counts = _simulate_trial_counts(context) if options.budget_s else None
    has_gpu = context.cluster.has_gpu()
    device_count = context.slot_count * options.workers
    if has_gpu and options.workers == 1:
        device_count = math.ceil(device_count / context.slots.trials_per_gpu)
    for plan in context.plans:
        status = scheduler.get_status(plan.study.id)
        trial_count = status.remaining_trial_count
        refit_count = options.repeats if trial_count else status.pending_refit_count
        durations_s = [scheduler.study_share_s] if scheduler.study_share_s else []
        if status.trials and trial_count < math.inf:
            fit_count = trial_count + REFIT_COST_TRIALS * refit_count
            durations_s.append(fit_count * _get_mean_trial_s(status) / context.slot_count)
        seconds_left = min(durations_s, default=None)
        estimates.append(
            CostEstimate(
                search=plan.name,
                training_clips=sum(len(plan.clip_spec.get_start_frames(s.stop - s.start)) for s in plan.split.refit),
                trials_done=len(status.trials),
                trials_left=None if trial_count == math.inf else int(trial_count),
                expected_trials=int(trial_count) if simulated_counts is None else simulated_counts[plan.study.id],
                refits_left=refit_count,
                seconds_left=seconds_left,
                slots=context.slot_count,
                device="GPU" if has_gpu else "core",
                device_hours=None if seconds_left is None else seconds_left * device_count / 3600,
            )
        )
    return estimates
