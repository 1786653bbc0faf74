"""The facts that a workspace stores, each as one JSON file with literal keys."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, Self

from gaitbench.store.keys import ExperimentKey
from gaitbench.training.fit_record import OBJECTIVE, FitRecord, SamplerName

Settings = dict[str, Any]
SELECTED_ON_TEST_DATA_NOTE = "settings chosen on these walks"


@dataclass(frozen=True, kw_only=True)
class Study:
    """An experiment's search on one fold."""

    id: str
    """Its directory's name: `key.id`, or for a migrated study the name that it had."""
    key: ExperimentKey
    has_default_space: bool
    searched_budget_s: float = 0.0
    """The largest share of a `--budget` that has been searched to its end."""
    selected_on_test_data: bool = False
    """Whether its settings are a preset that was selected on these recordings."""

    @property
    def fold(self) -> int:
        [fold] = self.key.benchmark.folds
        return fold

    @property
    def title(self) -> str:
        title = f"{self.key.label}, {self.key.benchmark.title}"
        return f"{title}, {SELECTED_ON_TEST_DATA_NOTE}" if self.selected_on_test_data else title

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "experiment": self.key.to_dict(),
            "space_by_default": self.has_default_space,
            "budget_s": self.searched_budget_s,
            "chosen_here": self.selected_on_test_data,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            id=stored["id"],
            key=ExperimentKey.from_dict(stored["experiment"]),
            has_default_space=stored["space_by_default"],
            searched_budget_s=stored["budget_s"],
            selected_on_test_data=stored["chosen_here"],
        )


@dataclass(frozen=True, kw_only=True)
class Trial:
    number: int
    settings: Settings
    proposed_by: SamplerName
    fit: FitRecord
    budget_s: float | None = None
    """The study's share of the command's `--budget`, where that is known."""

    @property
    def score(self) -> float:
        """The last value of the objective, or 0 for a trial that failed."""
        return self.fit.curve[-1].metrics[OBJECTIVE] if self.fit.status in ("completed", "stopped") else 0.0

    def to_dict(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "settings": self.settings,
            "proposed_by": self.proposed_by,
            "fit": self.fit.to_dict(),
            "budget_s": self.budget_s,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            number=stored["number"],
            settings=stored["settings"],
            proposed_by=stored["proposed_by"],
            fit=FitRecord.from_dict(stored["fit"]),
            budget_s=stored.get("budget_s"),
        )


def rank_completed_trials(trials: Iterable[Trial]) -> list[Trial]:
    """Return the completed trials by validation score, best first. A rerun of the same settings replaces the first."""
    completed = sorted((trial for trial in trials if trial.fit.status == "completed"), key=lambda trial: trial.number)
    latest = {frozenset(trial.settings.items()): trial for trial in completed}
    return sorted(latest.values(), key=lambda t: (-t.score, t.fit.curve[-1].metrics["valid_loss"], t.number))


def find_starting_trial(trials: Iterable[Trial]) -> Trial | None:
    """Return the latest completed trial of the starting settings."""
    return next((trial for trial in rank_completed_trials(trials) if trial.proposed_by == "start"), None)


def select_best_trial(trials: Sequence[Trial]) -> Trial | None:
    """Return the trial to refit: the one with the best score if it clearly beats the starting settings, or else those.

    The best of many scores is partly luck, so its gain must exceed the standard error of the paired gains over people.
    """
    leader, start = next(iter(rank_completed_trials(trials)), None), find_starting_trial(trials)
    if leader is None or start is None:
        return leader
    gains = [new - old for new, old in zip(leader.fit.person_accuracies, start.fit.person_accuracies, strict=False)]
    return start if len(gains) > 1 and fmean(gains) <= stdev(gains) / math.sqrt(len(gains)) else leader


@dataclass(frozen=True, kw_only=True)
class TestResult:
    """One refit of a study's best trial, and its one pass over the test set."""

    __test__ = False  # For pytest, which collects classes by name.

    number: int
    """Increases through the workspace."""
    study_id: str
    trial_number: int
    repeat: int
    settings: Settings
    test_set_id: str
    budget_s: float | None
    """The study's share of the command's `--budget`."""
    fit: FitRecord
    latency_ms: float
    versions: dict[str, str]
    is_pretrained: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "study_id": self.study_id,
            "trial": self.trial_number,
            "repeat": self.repeat,
            "settings": self.settings,
            "test_set": self.test_set_id,
            "budget_s": self.budget_s,
            "fit": self.fit.to_dict(),
            "latency_ms": self.latency_ms,
            "versions": self.versions,
            "pretrained": self.is_pretrained,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            number=stored["number"],
            study_id=stored["study_id"],
            trial_number=stored["trial"],
            repeat=stored["repeat"],
            settings=stored["settings"],
            test_set_id=stored["test_set"],
            budget_s=stored["budget_s"],
            fit=FitRecord.from_dict(stored["fit"]),
            latency_ms=stored["latency_ms"],
            versions=stored["versions"],
            is_pretrained=stored.get("pretrained", False),
        )


def select_current_results(results: Sequence[TestResult]) -> dict[int, TestResult]:
    """Return, by repeat, the latest results of the trial that was tested last.

    Args:
        results: One study's test results, oldest first.
    """
    current = {result.repeat: result for result in results if result.trial_number == results[-1].trial_number}
    return dict(sorted(current.items()))


@dataclass(frozen=True, kw_only=True)
class AuditCheck:
    name: str
    clip_accuracy: float
    clip_accuracy_low: float
    clip_accuracy_high: float
    recording_accuracy: float
    chance: float

    def to_dict(self) -> dict[str, Any]:
        return {
            "check": self.name,
            "clip_accuracy": self.clip_accuracy,
            "clip_accuracy_low": self.clip_accuracy_low,
            "clip_accuracy_high": self.clip_accuracy_high,
            "recording_accuracy": self.recording_accuracy,
            "chance": self.chance,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            name=stored["check"],
            clip_accuracy=stored["clip_accuracy"],
            clip_accuracy_low=stored["clip_accuracy_low"],
            clip_accuracy_high=stored["clip_accuracy_high"],
            recording_accuracy=stored["recording_accuracy"],
            chance=stored["chance"],
        )


@dataclass(frozen=True, kw_only=True)
class AuditRecord:
    created_at_ns: int
    experiment_id: str
    """A later audit of the same experiment replaces this one in the report."""
    title: str
    model: str
    checks: tuple[AuditCheck, ...]
    passed: bool
    verdict: tuple[str, ...]
    """Sentences. The first is the summary."""
    test_set_ids: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "created_at_ns": self.created_at_ns,
            "experiment_id": self.experiment_id,
            "title": self.title,
            "model": self.model,
            "lines": [check.to_dict() for check in self.checks],
            "passed": self.passed,
            "verdict": self.verdict,
            "test_sets": self.test_set_ids,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            created_at_ns=stored["created_at_ns"],
            experiment_id=stored["experiment_id"],
            title=stored["title"],
            model=stored["model"],
            checks=tuple(map(AuditCheck.from_dict, stored["lines"])),
            passed=stored["passed"],
            verdict=tuple(stored["verdict"]),
            test_set_ids=tuple(stored["test_sets"]),
        )
