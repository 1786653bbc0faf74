"""The scores of a set of test results. They are computed from the predictions, and kept in a disposable cache.

Reading the cache imports neither polars nor scikit-learn, which would take most of the time of `leaderboard`.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from pathlib import Path
from statistics import mean, stdev
from typing import TYPE_CHECKING, Any

import numpy as np

from gaitbench.evaluation import statistics
from gaitbench.evaluation.open_set import OpenSetScores, compute_open_set_scores
from gaitbench.file_io import read_json, write_bytes, write_json
from gaitbench.hashing import compute_hash
from gaitbench.store.records import TestResult
from gaitbench.store.workspace import Workspace
from gaitbench.training.metrics import Ints

if TYPE_CHECKING:
    from gaitbench.store.predictions import Predictions

METRICS_VERSION = 2
"""Raise it when a score, an interval or a test changes, or a field below does. Cached values are then recomputed."""


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Per clip or per recording. Precision, recall, F1 and AUC are macro averages over people."""

    balanced_accuracy: float
    """The mean of each person's accuracy. Rows are ranked and compared by it."""
    balanced_accuracy_low: float
    balanced_accuracy_high: float
    balanced_accuracy_seed_sd: float | None
    accuracy: float
    accuracy_low: float
    accuracy_high: float
    accuracy_seed_sd: float | None
    top5: float
    precision: float
    recall: float
    f1: float
    auc: float
    kappa: float | None
    correct_counts: list[int]
    """By person, as is `total_counts`."""
    total_counts: list[int]


@dataclass(frozen=True, kw_only=True)
class ResultScores:
    cache_key: str
    predictions_path: Path
    """One file with the predictions of all the results."""
    people: list[str]
    """Those who were tested."""
    clip: Scores
    recording: Scores
    open_set: OpenSetScores | None


def compute_balanced_accuracy(labels: Ints, is_correct: np.ndarray) -> float:
    """Return the mean of each person's accuracy. It is computed exactly, so that rounding decides no rank."""
    correct_counts, total_counts = np.bincount(labels, is_correct), np.bincount(labels)
    counts = zip(correct_counts.tolist(), total_counts.tolist(), strict=True)
    return float(mean(Fraction(int(correct), total) for correct, total in counts if total))


def compute_scores(predictions: Predictions) -> Scores:
    from sklearn import metrics

    labels, probabilities, is_correct = predictions.labels, predictions.probabilities, predictions.is_correct
    counts = predictions.confusion_matrix
    correct_counts, total_counts = counts.diagonal(), counts.sum(1)
    balanced_low, balanced_high = statistics.compute_accuracy_interval(correct_counts, total_counts)
    low, high = statistics.compute_accuracy_interval(correct_counts, total_counts, balanced=False)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, probabilities.argmax(1), average="macro", zero_division=0
    )
    top5 = 1.0
    if len(predictions.people) > 5:
        top5 = metrics.top_k_accuracy_score(labels, probabilities, k=5, labels=range(len(predictions.people)))
    aucs = [metrics.roc_auc_score(labels == label, probabilities[:, label]) for label in np.unique(labels)]
    repeat_masks = [predictions.repeats == repeat for repeat in np.unique(predictions.repeats)]
    by_repeat = [float(is_correct[mask].mean()) for mask in repeat_masks]
    balanced_by_repeat = [compute_balanced_accuracy(labels[mask], is_correct[mask]) for mask in repeat_masks]
    return Scores(
        balanced_accuracy=compute_balanced_accuracy(labels, is_correct),
        balanced_accuracy_low=balanced_low,
        balanced_accuracy_high=balanced_high,
        balanced_accuracy_seed_sd=stdev(balanced_by_repeat) if len(repeat_masks) > 1 else None,
        accuracy=float(is_correct.mean()),
        accuracy_low=low,
        accuracy_high=high,
        accuracy_seed_sd=stdev(by_repeat) if len(repeat_masks) > 1 else None,
        top5=float(top5),
        precision=float(precision),
        recall=float(recall),
        f1=float(f1),
        auc=float(np.mean(aucs)),
        kappa=statistics.compute_cohen_kappa(labels, probabilities.argmax(1)),
        correct_counts=correct_counts.tolist(),
        total_counts=total_counts.tolist(),
    )


def load_cached_json(workspace: Workspace, key: str, compute: Callable[[], Any]) -> Any:
    """Return the value that is cached under `key`, after storing `compute()` there if there is none."""
    path = workspace.get_score_cache_path(key, ".json")
    try:
        return read_json(path)
    except FileNotFoundError, ValueError:
        write_json(path, compute())
        return read_json(path)


def load_scores(workspace: Workspace, results: Sequence[TestResult], is_open_set: bool) -> ResultScores:
    """Return the scores of `results` taken together."""
    # A result's number is reused once tests/ has been deleted, so the number alone is no key.
    key = compute_hash(METRICS_VERSION, [(result.study_id, result.number, result.fit.started_at) for result in results])
    predictions_path = workspace.get_score_cache_path(key, ".parquet")
    if not predictions_path.exists():
        from gaitbench.store.predictions import concat_predictions

        write_bytes(predictions_path, concat_predictions(list(map(workspace.get_predictions_path, results))))

    def compute_all_scores() -> dict[str, Any]:
        from gaitbench.store.predictions import read_predictions

        predictions = read_predictions(predictions_path)
        return {
            "people": predictions["clip"].people,
            "clip": asdict(compute_scores(predictions["clip"])),
            "recording": asdict(compute_scores(predictions["recording"])),
            "open_set": asdict(compute_open_set_scores(workspace, results)) if is_open_set else None,
        }

    cached = load_cached_json(workspace, key, compute_all_scores)
    return ResultScores(
        cache_key=key,
        predictions_path=predictions_path,
        people=cached["people"],
        clip=Scores(**cached["clip"]),
        recording=Scores(**cached["recording"]),
        open_set=OpenSetScores(**cached["open_set"]) if is_open_set else None,
    )
