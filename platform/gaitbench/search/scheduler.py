"""Decides which fit runs next, with which settings and limits."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from gaitbench.models.registry import get_model
from gaitbench.search.budget import REFIT_START_S, Budget, TimeAllocation, allocate_budget, compute_makespan_s
from gaitbench.search.cost_model import get_full_duration_s
from gaitbench.search.proposals import propose_settings
from gaitbench.search.pruner import compute_pruning_thresholds
from gaitbench.search.study_state import StudyHistory, StudyState
from gaitbench.store.records import Trial
from gaitbench.training.fit_request import FitRequest, FitResult
from gaitbench.training.loop import STAGE_COUNT
from gaitbench.training.run_fit import CALIBRATION_TIME_FRACTION

MAX_INITIAL_FAILURES = 10
"""A study whose first trials all fail gets no more."""
REFIT_MARGIN = 1.1
"""A refit is planned to take this much longer than its trial's measured speed implies."""
MAX_REFIT_STRETCH = 1.25
"""For a trial that its limit truncated, the refit is planned for at most this many times the epochs that it ran."""


@dataclass(frozen=True, kw_only=True)
class StudyStatus:
    trials: tuple[Trial, ...]
    best_trial: Trial | None
    completed_fraction: float
    """Of the search's trials or of its time, whichever is larger."""
    remaining_trial_count: float
    """Infinite if only the budget limits it."""
    pending_refit_count: int
    """For the present best trial."""


class Scheduler:
    """Hands out trials until every study has had its share, and then the refits of the best trials.

    Args:
        studies: The stored state of each study.
        budget: The command's limits.
        slot_count: The most requests that may be outstanding.
        clock: Returns the seconds of the budget that have been used.
        with_refits: False for a command that only validates.
    """

    def __init__(
        self,
        studies: Sequence[StudyHistory],
        budget: Budget,
        slot_count: int,
        clock: Callable[[], float],
        *,
        with_refits: bool = True,
    ) -> None:
        self.study_share_s = budget.get_study_share_s(len(studies))
        self._budget, self._slot_count, self._clock, self._with_refits = budget, slot_count, clock, with_refits
        self._states = {s.study.id: StudyState(s, budget.trials_per_study, self.study_share_s) for s in studies}
        self._running: dict[str, FitRequest] = {}
        self._refit_end_times_s: dict[str, float] = {}
        self._refits: deque[FitRequest] | None = None
        self._allocation: TimeAllocation | None = None

    @property
    def is_search_complete(self) -> bool:
        """Whether `ask` has found that no trial is running or due."""
        return self._refits is not None

    def _get_allocation(self) -> TimeAllocation:
        """It is fixed at the first `ask`, by when the cluster has started."""
        return self._allocation or allocate_budget(self._budget, self._clock(), len(self._states), self._slot_count)

    def _list_running(self, state: StudyState) -> list[FitRequest]:
        return [request for request in self._running.values() if request.study_id == state.study.id]

    def _get_refit_factor(self, state: StudyState) -> float:
        """Return the time of a refit, with its calibration, divided by the time of its trial."""
        return REFIT_MARGIN * state.refit_data_ratio / (1 - CALIBRATION_TIME_FRACTION) if self._with_refits else 0.0

    def _get_max_trial_s(self, state: StudyState) -> float:
        return self._get_allocation().get_max_trial_s(state.max_trials, self._get_refit_factor(state))

    def _estimate_trial_s(self, state: StudyState) -> float:
        """Return the measured cost of the best trial's settings, or the longest allowed if there is none yet."""
        full_duration_s = state.best_trial and get_full_duration_s(state.best_trial)
        max_trial_s = self._get_max_trial_s(state)
        return min(full_duration_s, MAX_REFIT_STRETCH * max_trial_s) if full_duration_s else max_trial_s

    def _estimate_refit_s(self, state: StudyState) -> float:
        return self._get_refit_factor(state) * self._estimate_trial_s(state)

    def _get_committed_s(self, state: StudyState) -> float:
        """Return the time that the study's finished and running trials are expected to take."""
        mean_s = state.spent_s / len(state.counted_trials) if state.counted_trials else math.inf
        return state.spent_s + sum(min(mean_s, request.config.time_limit_s) for request in self._list_running(state))

    def _estimate_refit_phase_s(self) -> float:
        durations_s = [
            self._estimate_refit_s(state)
            for state in self._states.values()
            for _ in range(self._budget.repeat_count)
            if not state.is_budget_exhausted or state.list_pending_repeats(self._budget.repeat_count)
        ]
        return compute_makespan_s(durations_s, self._slot_count)

    def _count_started_trials(self, state: StudyState) -> int:
        return len(state.counted_trials) + len(self._list_running(state))

    def _get_affordable_trial_s(self, state: StudyState, refit_phase_s: float) -> float:
        """Return the longest trial after which the refits still fit, whether or not it becomes the best trial."""
        allocation, repeat_count = self._get_allocation(), self._budget.repeat_count
        refit_factor, reserved_s = self._get_refit_factor(state), repeat_count * self._estimate_refit_s(state)
        study_left_s = allocation.study_s - self._get_committed_s(state)
        wall_left_s = allocation.refit_deadline_s - REFIT_START_S - self._clock()
        wall_factor = repeat_count * refit_factor / self._slot_count
        return min(
            self._get_max_trial_s(state),
            study_left_s - reserved_s,
            study_left_s / (1 + repeat_count * refit_factor),
            wall_left_s - refit_phase_s,
            (wall_left_s - refit_phase_s + reserved_s / self._slot_count) / (1 + wall_factor),
            wall_left_s / (1 + refit_factor),
        )

    def _is_waiting_for_features(self, state: StudyState) -> bool:
        """A pretrained model's first trial runs alone, because it computes frozen features that its studies reuse."""
        model = state.fit_config.model
        if not get_model(model).pretrained:
            return False
        siblings = [other for other in self._states.values() if other.fit_config.model == model]
        return any(map(self._list_running, siblings)) and not any(other.counted_trials for other in siblings)

    def _get_trial_limit_s(self, state: StudyState, refit_phase_s: float) -> float | None:
        """Return the time limit of the study's next trial, or None if it gets none now."""
        if state.is_budget_exhausted or self._count_started_trials(state) >= state.max_trials:
            return None
        if not state.has_completed_trial and len(state.counted_trials) >= MAX_INITIAL_FAILURES:
            return None
        if self._is_waiting_for_features(state):
            return None
        if self._budget.total_s is None:
            return math.inf
        limit_s = self._get_affordable_trial_s(state, refit_phase_s)
        if limit_s >= self._estimate_trial_s(state) / 2:
            return limit_s
        # However small the budget, a study gets a result.
        return None if state.has_completed_trial or self._list_running(state) else self._get_max_trial_s(state)

    def _get_search_s(self, state: StudyState) -> float:
        """Return the time that the study is expected to have for its trials."""
        study_s = self._get_allocation().study_s
        if study_s == math.inf:
            return study_s
        return max(study_s - self._budget.repeat_count * self._estimate_refit_s(state), self._get_max_trial_s(state))

    def _count_startup_trials(self, state: StudyState) -> int:
        """A quarter of the expected trials. HyperOpt's fixed 20 would use up a short search."""
        expected_count = self._get_search_s(state) * len(state.counted_trials) / max(state.spent_s, 1e-3)
        return max(3, round(min(80, state.max_trials, expected_count if state.counted_trials else 0) / 4))

    def _build_trial_request(self, state: StudyState, time_limit_s: float) -> FitRequest:
        running, key = self._list_running(state), state.study.key
        used_numbers = {trial.number for trial in state.trials} | {request.number for request in running}
        number = next(number for number in count(1) if number not in used_numbers)
        settings, sampler = propose_settings(
            state.space,
            state.counted_trials,
            [dict(request.config.settings) for request in running],
            startup_trial_count=self._count_startup_trials(state),
            time_limit_s=time_limit_s,
            seed=[key.seed, state.study.fold, number],
        )
        # Only a completed trial can be refit, so none is pruned until one has completed.
        comparable_trials = state.counted_trials if state.has_completed_trial else []
        return FitRequest(
            kind="trial",
            study_id=state.study.id,
            number=number,
            config=replace(
                state.fit_config,
                settings=settings,
                time_limit_s=time_limit_s,
                abort_if_too_slow=state.has_completed_trial or bool(running),
            ),
            proposed_by=sampler,
            pruning_thresholds=compute_pruning_thresholds(comparable_trials, STAGE_COUNT * (key.cv or 1)),
        )

    def _ask_trial(self) -> FitRequest | None:
        get_usage = self._count_started_trials if self._budget.total_s is None else self._get_committed_s
        refit_phase_s = self._estimate_refit_phase_s()
        for state in sorted(self._states.values(), key=get_usage):
            time_limit_s = self._get_trial_limit_s(state, refit_phase_s)
            if time_limit_s is not None:
                return self._build_trial_request(state, time_limit_s)
        return None

    def _build_refit_requests(self, state: StudyState) -> list[FitRequest]:
        best_trial = state.best_trial
        if best_trial is None or not self._with_refits:
            return []
        config = replace(state.fit_config, settings=best_trial.settings)
        return [
            FitRequest(
                kind="refit",
                study_id=state.study.id,
                number=best_trial.number,
                repeat=repeat,
                config=replace(config, seed=config.seed + repeat),
            )
            for repeat in state.list_pending_repeats(self._budget.repeat_count)
        ]

    def _ask_refit(self, queue: deque[FitRequest]) -> FitRequest:
        """Remove the first refit of `queue`, and give it its share of the wall time that remains."""
        allocation, request = self._get_allocation(), queue[0]
        if self._budget.total_s is None:
            return queue.popleft()
        has_finished_refit = self._refit_end_times_s.keys() - self._running.keys()
        start_s = self._clock() + (0 if has_finished_refit else REFIT_START_S)
        durations_s = [self._estimate_refit_s(self._states[queued.study_id]) for queued in queue]
        running_s = [max(0.0, self._refit_end_times_s[request_id] - start_s) for request_id in self._running]
        makespan_s = compute_makespan_s([*durations_s, *running_s], self._slot_count)
        scale = max(1 / 3, (allocation.refit_deadline_s - start_s) / makespan_s)
        time_limit_s = min(scale * durations_s[0], allocation.study_s / self._budget.repeat_count)
        self._refit_end_times_s[request.id] = start_s + min(time_limit_s, durations_s[0])
        return replace(queue.popleft(), config=replace(request.config, time_limit_s=time_limit_s))

    def ask(self) -> FitRequest | None:
        """Return the next fit to run, without its data. None means that none may start before the next `tell`."""
        if len(self._running) >= self._slot_count:
            return None
        self._allocation = self._get_allocation()
        request = None if self.is_search_complete else self._ask_trial()
        if request is None and not self.is_search_complete and not self._running:
            states = sorted(self._states.values(), key=self._estimate_refit_s, reverse=True)
            self._refits = deque(refit for state in states for refit in self._build_refit_requests(state))
        if self._refits:
            request = self._ask_refit(self._refits)
        if request:
            self._running[request.id] = request
        return request

    def make_trial(self, request: FitRequest, result: FitResult) -> Trial:
        """Return the record of a finished trial."""
        return Trial(
            number=request.number,
            settings=dict(request.config.settings),
            proposed_by=request.proposed_by,
            fit=result.record,
            budget_s=self.study_share_s,
        )

    def tell(self, request: FitRequest, result: FitResult) -> None:
        """Record the result of a request that `ask` returned."""
        del self._running[request.id]
        if request.kind == "trial":
            self._states[request.study_id].add_trial(self.make_trial(request, result))

    def count_unfinished_fits(self) -> float:
        """Return how many fits of the present kind, trials or refits, are running or may still start."""
        if self._refits is not None:
            return len(self._running) + len(self._refits)
        phase_s = self._estimate_refit_phase_s()
        states = [
            s
            for s in self._states.values()
            if self._list_running(s) or self._is_waiting_for_features(s) or self._get_trial_limit_s(s, phase_s)
        ]
        return sum(state.max_trials - len(state.counted_trials) for state in states)

    def get_status(self, study_id: str) -> StudyStatus:
        state = self._states[study_id]
        fraction = max(len(state.counted_trials) / state.max_trials, state.spent_s / self._get_search_s(state))
        remaining_count = 0 if state.is_budget_exhausted else max(0, state.max_trials - len(state.counted_trials))
        return StudyStatus(
            trials=tuple(state.trials),
            best_trial=state.best_trial,
            completed_fraction=min(fraction, 1),
            remaining_trial_count=remaining_count,
            pending_refit_count=len(state.list_pending_repeats(self._budget.repeat_count)),
        )
