"""Divides a command's time so that every study gets the same."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass

MIN_TRIAL_COUNT = 3
"""A study's time holds at least this many trials of the maximum length, and the refit of such a trial."""
MAX_GUARANTEED_TRIALS = 7
"""If a study is limited to this many trials or fewer, its time holds them all."""
RAY_OVERHEAD_S = 24.0
"""The start and shutdown of Ray Tune and Ray Train together."""
REFIT_START_S, SHUTDOWN_S = 10.0, 6.0
"""The parts of `RAY_OVERHEAD_S` that come before and after the refits."""
OVERHEAD_PER_STUDY_S = 0.3


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What a command may spend."""

    total_s: float | None = None
    trials_per_study: int | None = None
    repeat_count: int = 1

    def get_study_share_s(self, study_count: int) -> float | None:
        """Return each study's share of `total_s`, by which a later command tells whether it has a larger budget."""
        return self.total_s and self.total_s / study_count


def compute_makespan_s(durations_s: Iterable[float], slot_count: int) -> float:
    """Return the wall time in which `slot_count` slots run fits of `durations_s`, the longest first."""
    loads_s = [0.0] * slot_count
    for duration_s in sorted(durations_s, reverse=True):
        heapq.heapreplace(loads_s, loads_s[0] + duration_s)
    return max(loads_s)


@dataclass(frozen=True, kw_only=True)
class TimeAllocation:
    """The time of one command's fits. The defaults are those of a command without a budget."""

    study_count: int
    slot_count: int
    repeat_count: int
    wall_s: float = math.inf
    """The wall time in which fits run."""
    refit_deadline_s: float = math.inf
    """The value of the clock by which the refits must end."""

    @property
    def study_s(self) -> float:
        """The seconds of one slot that a study has for its trials and refits."""
        return self.wall_s * self.slot_count / self.study_count

    def get_max_trial_s(self, max_trials: float, refit_factor: float) -> float:
        """Return the longest that a trial may be, so that other trials and its own refits can follow it.

        Args:
            max_trials: The most trials that the study can run.
            refit_factor: The time of a refit divided by the time of its trial.
        """
        trial_count = max_trials if max_trials <= MAX_GUARANTEED_TRIALS else MIN_TRIAL_COUNT
        trial_round_count = math.ceil(self.study_count / self.slot_count) * min(max_trials, 2)
        refit_round_count = math.ceil(self.study_count * self.repeat_count / self.slot_count)
        return min(
            self.study_s / (trial_count + self.repeat_count * refit_factor),
            self.wall_s / (trial_round_count + refit_round_count * refit_factor),
        )


def allocate_budget(budget: Budget, elapsed_s: float, study_count: int, slot_count: int) -> TimeAllocation:
    """Divide the rest of `budget`. If that is too short for Ray's overhead, fits still get a third of it.

    Args:
        budget: The command's limits.
        elapsed_s: The time that the command has used.
        study_count: The number of studies.
        slot_count: The number of concurrent fits.
    """
    remaining_s, overhead_s = (budget.total_s or math.inf) - elapsed_s, OVERHEAD_PER_STUDY_S * study_count
    wall_s = max(remaining_s - RAY_OVERHEAD_S - overhead_s, remaining_s / 3, 1.0)
    return TimeAllocation(
        study_count=study_count,
        slot_count=slot_count,
        repeat_count=budget.repeat_count,
        wall_s=wall_s,
        refit_deadline_s=elapsed_s + wall_s + RAY_OVERHEAD_S - SHUTDOWN_S,
    )
