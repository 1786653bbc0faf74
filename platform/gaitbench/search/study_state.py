"""What the scheduler knows about one study: which of its stored trials count, and which refits are missing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gaitbench.config.distributions import count_configurations, deserialize_space
from gaitbench.store.records import Study, TestResult, Trial, select_best_trial, select_current_results
from gaitbench.training.loop import FitConfig


@dataclass(frozen=True, kw_only=True)
class StudyHistory:
    """A study as the workspace had it when the command began."""

    study: Study
    fit_config: FitConfig
    """Each request replaces its settings and its limits."""
    refit_data_ratio: float = 2.0
    """The frames that a refit trains on, divided by those that a trial trains on in all its splits."""
    trials: Sequence[Trial] = ()
    test_results: Sequence[TestResult] = ()


class StudyState:
    """Mutable, and owned by the scheduler.

    Args:
        history: The stored state.
        trial_limit: The command's `--trials`.
        share_s: The study's share of the command's `--budget`.
    """

    def __init__(self, history: StudyHistory, trial_limit: int | None, share_s: float | None) -> None:
        self.study, self.fit_config = history.study, history.fit_config
        self.space = deserialize_space(history.study.key.space)
        self.max_trials = min(trial_limit or math.inf, count_configurations(self.space))
        self.refit_data_ratio = history.refit_data_ratio
        self.trials = list(history.trials)
        self.best_trial = select_best_trial(self.trials)
        self._test_results, self._share_s = history.test_results, share_s
        # If no stored trial completed, the cause may have passed, as with a busy GPU. All are then tried again.
        self.counted_trials = (
            [trial for trial in self.trials if not self._needs_rerun(trial)] if self.best_trial else []
        )
        """Those that count towards this command's limits."""
        self.spent_s = sum(trial.fit.duration_s for trial in self.counted_trials)
        self.is_budget_exhausted = bool(share_s and share_s <= self.study.searched_budget_s and self.counted_trials)

    def _needs_rerun(self, trial: Trial) -> bool:
        """A trial that a budget truncated is no substitute for one that may now run longer."""
        if not trial.fit.is_truncated:
            return False
        if self._share_s is None:
            return True
        return self.max_trials == 1 and self._share_s > (trial.budget_s or math.inf)

    @property
    def has_completed_trial(self) -> bool:
        return any(trial.fit.status == "completed" for trial in self.counted_trials)

    def add_trial(self, trial: Trial) -> None:
        self.trials.append(trial)
        self.counted_trials.append(trial)
        self.spent_s += trial.fit.duration_s
        if trial.fit.status == "completed":
            self.best_trial = select_best_trial(self.trials)

    def list_pending_repeats(self, repeat_count: int) -> list[int]:
        """Return the repeats to refit. The best trial is tested once, unless its refit may now run longer."""
        best_trial = self.best_trial
        if best_trial is None:
            return []
        share_s = self._share_s or math.inf
        finished = {
            repeat
            for repeat, result in select_current_results(self._test_results).items()
            if result.trial_number == best_trial.number
            and not (result.fit.is_truncated and share_s > (result.budget_s or math.inf))
        }
        return [repeat for repeat in range(repeat_count) if repeat not in finished]
