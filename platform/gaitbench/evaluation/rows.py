"""A leaderboard row: the current test results of one experiment, and what is derived from them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from statistics import fmean
from typing import Any

from gaitbench.evaluation.open_set import OpenSetScores
from gaitbench.evaluation.scores import ResultScores
from gaitbench.evaluation.statistics import ALPHA
from gaitbench.store.keys import BenchmarkKey, ExperimentKey
from gaitbench.store.records import Settings, Study, TestResult, Trial, find_starting_trial
from gaitbench.training.fit_record import ENSEMBLE_MODEL

MIN_EPOCH_FRACTION = 0.8
"""A row is undertrained if the budget let a refit run less than this fraction of its epochs."""
MIN_BUDGET_FRACTION = 0.8
"""A row is marked if it had less than this fraction of the largest budget in its ranking."""
HELD_OUT_BY_PROTOCOL = {
    "held-out-day": "a day",
    "held-out-recording": "a recording",
    "open-set": "the tested people, each enrolled from other recordings",
    "given": "the given split",
    "time-blocks": "only a time block",
    "shuffled-clips": "nothing",
}


@dataclass(frozen=True, kw_only=True)
class PValues:
    """Holm-corrected p-values of the difference between two rows' balanced accuracies.

    A cohort value is from a test over recordings, and supports a claim about these people. A population value is from a
    test over people, and supports a claim about other people.
    """

    recording_cohort: float
    clip_cohort: float
    recording_population: float
    clip_population: float


@dataclass(frozen=True, kw_only=True)
class FoldResult:
    study: Study
    trials: list[Trial]
    test_results: list[TestResult]
    """Those that the row shows, by repeat."""

    @property
    def tested_trial(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.number == self.test_results[0].trial_number), None)


@dataclass(frozen=True, kw_only=True)
class LeaderboardRow:
    """`to_dict` gives the public fields, which docs/results.md lists."""

    experiment: ExperimentKey
    folds: list[FoldResult]
    scores: ResultScores
    bundle_directories: list[Path]
    """In the order of `test_results`."""
    test_set_use_count: int
    """How often this model has been scored on the test set, under any label and in audits."""

    # The remaining fields depend on the other rows.
    label: str
    """Unique within the ranking."""
    title: str = ""
    """The ranking's, unique within the workspace."""
    rank: int = 0
    max_budget_s: float = 0.0
    """The largest `budget_s` in the ranking."""
    p_values: Mapping[str, PValues] = field(default_factory=dict)
    """By the other row's label."""

    @property
    def benchmark(self) -> BenchmarkKey:
        return self.experiment.benchmark

    @property
    def test_results(self) -> list[TestResult]:
        return [result for fold in self.folds for result in fold.test_results]

    @property
    def repeat_count(self) -> int:
        return len(self.folds[0].test_results)

    @property
    def settings(self) -> list[Settings]:
        """Of each fold's best trial."""
        return [fold.test_results[0].settings for fold in self.folds]

    @property
    def widths(self) -> list[float]:
        return sorted({settings.get("width", 1.0) for settings in self.settings})

    @property
    def chance(self) -> float:
        """The balanced accuracy of any prediction that ignores the recording."""
        return 1 / len(self.scores.people)

    @property
    def held_out(self) -> str:
        return self.benchmark.held_out_condition or HELD_OUT_BY_PROTOCOL[self.benchmark.protocol]

    @property
    def cohort_tied_labels(self) -> list[str]:
        return [label for label, p_values in self.p_values.items() if p_values.recording_cohort >= ALPHA]

    @property
    def population_tied_labels(self) -> list[str]:
        return [label for label, p_values in self.p_values.items() if p_values.recording_population >= ALPHA]

    @property
    def validation_accuracy(self) -> float | None:
        """The mean score of the tested trials, or None if their files have been deleted."""
        trials = [fold.tested_trial for fold in self.folds]
        return fmean(trial.score for trial in trials if trial) if all(trials) else None

    @property
    def starting_validation_accuracy(self) -> float | None:
        """The mean score of the settings that the search started from, or None if one fold has none."""
        trials = [find_starting_trial(fold.trials) for fold in self.folds]
        return fmean(trial.score for trial in trials if trial) if all(trials) and not self.is_ensemble else None

    @property
    def budget_s(self) -> float:
        """The largest share of a `--budget` that its studies had, or 0 if they had no budget."""
        shares_s = [fold.study.searched_budget_s for fold in self.folds]
        return max(*shares_s, *(result.budget_s or 0.0 for result in self.test_results))

    @property
    def has_smaller_budget(self) -> bool:
        return 0 < self.budget_s < MIN_BUDGET_FRACTION * self.max_budget_s

    @property
    def is_ensemble(self) -> bool:
        return self.experiment.model == ENSEMBLE_MODEL

    @property
    def is_pretrained(self) -> bool:
        return any(result.is_pretrained for result in self.test_results)

    @property
    def trial_count(self) -> int:
        return sum(len(fold.trials) for fold in self.folds)

    @property
    def search_duration_s(self) -> float:
        if self.is_ensemble:  # Each of its trials records the whole search time of its members.
            return sum(fold.tested_trial.fit.duration_s for fold in self.folds if fold.tested_trial)
        return sum(trial.fit.duration_s for fold in self.folds for trial in fold.trials)

    @property
    def refit_duration_s(self) -> float:
        return fmean(result.fit.duration_s for result in self.test_results)

    @property
    def latency_ms(self) -> float:
        return fmean(result.latency_ms for result in self.test_results)

    @property
    def parameter_count(self) -> int:
        return round(fmean(result.fit.parameter_count for result in self.test_results))

    @property
    def completed_fraction(self) -> float:
        return min(result.fit.completed_fraction for result in self.test_results)

    @property
    def is_undertrained(self) -> bool:
        return self.completed_fraction < MIN_EPOCH_FRACTION

    @property
    def selected_on_test_data(self) -> bool:
        return any(fold.study.selected_on_test_data for fold in self.folds)

    def _get_score_fields(self) -> dict[str, Any]:
        score_fields: dict[str, Any] = {"by_person": {}}
        for level, scores in (("clip", self.scores.clip), ("recording", self.scores.recording)):
            values = asdict(scores)
            counts = {"hits": values.pop("correct_counts"), "totals": values.pop("total_counts")}
            score_fields["by_person"][level] = counts
            score_fields |= {f"{level}_{name}": value for name, value in values.items()}
        open_set = self.scores.open_set
        return score_fields | {item.name: getattr(open_set, item.name, None) for item in fields(OpenSetScores)}

    def to_dict(self) -> dict[str, Any]:
        benchmark, last_result = self.benchmark, self.test_results[-1]
        return {
            "id": self.experiment.id,
            "ranking": benchmark.id,
            "title": self.title,
            "dataset": benchmark.dataset,
            "data_id": benchmark.data_id,
            "simulated": benchmark.simulated,
            "protocol": benchmark.protocol,
            "leaky": benchmark.leaky,
            "held_out": self.held_out,
            "chance": self.chance,
            "people": self.scores.people,
            "clip_s": benchmark.clip_s,
            "hop_s": benchmark.hop_s,
            "train_share": benchmark.train_share,
            "targets": len(benchmark.people),
            "model": self.experiment.model,
            "label": self.label,
            "folds": benchmark.folds,
            "seed": self.experiment.seed,
            "repeats": self.repeat_count,
            **self._get_score_fields(),
            "valid_clip_accuracy": self.validation_accuracy,
            "start_valid_clip_accuracy": self.starting_validation_accuracy,
            "pretrained": self.is_pretrained,
            "trials": self.trial_count,
            "search_s": self.search_duration_s,
            "train_s": self.refit_duration_s,
            "latency_ms": self.latency_ms,
            "parameters": self.parameter_count,
            "widths": self.widths,
            "share_of_epochs": self.completed_fraction,
            "starved": self.is_undertrained,
            "chosen_here": self.selected_on_test_data,
            "times_tested": self.test_set_use_count,
            "settings": self.settings,
            "studies": [fold.study.id for fold in self.folds],
            "tests": [result.number for result in self.test_results],
            "device": last_result.fit.device,
            "versions": last_result.versions,
            "predictions": str(self.scores.predictions_path),
            "bundle": str(self.bundle_directories[0]),
            "bundles": list(map(str, self.bundle_directories)),
            "rank": self.rank,
            "recording_p": {label: values.recording_cohort for label, values in self.p_values.items()},
            "clip_p": {label: values.clip_cohort for label, values in self.p_values.items()},
            "tied_with": self.cohort_tied_labels,
            "recording_population_p": {label: values.recording_population for label, values in self.p_values.items()},
            "clip_population_p": {label: values.clip_population for label, values in self.p_values.items()},
            "population_tied_with": self.population_tied_labels,
        }
