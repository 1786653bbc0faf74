"""Balanced accuracies of parts of a test set, with their intervals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gaitbench.evaluation.scores import Scores
from gaitbench.evaluation.statistics import compute_accuracy_interval


@dataclass(frozen=True)
class Accuracy:
    """A rate in which every person has the same weight, and its 95% interval for other people."""

    value: float
    low: float
    high: float

    @classmethod
    def from_outcomes(cls, people: ArrayLike, outcomes: ArrayLike) -> Self:
        """Average `outcomes`, each from 0 to 1, first over each person and then over people.

        Args:
            people: Each outcome's person, as a name or an index.
            outcomes: Whether each prediction is correct, or the fraction of it that is.
        """
        person_indices = np.unique_inverse(people).inverse_indices
        correct_counts = np.bincount(person_indices, np.asarray(outcomes, float))
        total_counts = np.bincount(person_indices)
        return cls(
            float((correct_counts / total_counts).mean()), *compute_accuracy_interval(correct_counts, total_counts)
        )

    @classmethod
    def from_scores(cls, scores: Scores) -> Self:
        """Return the balanced accuracy in `scores`."""
        return cls(scores.balanced_accuracy, scores.balanced_accuracy_low, scores.balanced_accuracy_high)

    def to_dict(self, name: str) -> dict[str, float]:
        """Return the value under `name`, and the bounds under `name` with the suffixes _low and _high."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


RECORDING_ACCURACY, CLIP_ACCURACY = "recording_balanced_accuracy", "clip_balanced_accuracy"
"""Column names, as in the leaderboard."""


def describe_accuracies(recording: Accuracy, clip: Accuracy) -> dict[str, float]:
    """Return both accuracies and their bounds, under the leaderboard's column names."""
    return recording.to_dict(RECORDING_ACCURACY) | clip.to_dict(CLIP_ACCURACY)
