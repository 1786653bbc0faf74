"""Whom a leaderboard row confuses with whom, counted in test clips."""

from dataclasses import dataclass

import numpy as np

from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.radar.grid import Floats
from gaitbench.training.metrics import Ints

LISTED_PAIR_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class ConfusedPair:
    person: str
    predicted: str
    clip_count: int
    total_count: int
    """All test clips of `person`."""


def read_confusion_matrix(row: LeaderboardRow) -> Ints:
    """Return clip counts [true person, predicted person]."""
    from gaitbench.store.predictions import read_predictions  # It imports polars.

    return read_predictions(row.scores.predictions_path)["clip"].confusion_matrix


def rank_confusions(counts: Ints) -> list[tuple[int, int]]:
    """Return the (true, predicted) indices of every error, by descending share of the true person's clips."""
    shares = counts / counts.sum(1, keepdims=True)
    pairs = [(label, predicted) for label, predicted in np.argwhere(counts).tolist() if label != predicted]
    return sorted(pairs, key=lambda pair: -shares[pair])


def list_confused_pairs(people: list[str], counts: Ints) -> list[ConfusedPair]:
    return [
        ConfusedPair(
            person=people[label],
            predicted=people[predicted],
            clip_count=int(counts[label, predicted]),
            total_count=int(counts[label].sum()),
        )
        for label, predicted in rank_confusions(counts)[:LISTED_PAIR_COUNT]
    ]


def compute_sensitivity_and_specificity(counts: Ints) -> tuple[Floats, Floats]:
    """Return both rates per person, from `counts` [true person, predicted person]."""
    true_positives, label_counts, predicted_counts = counts.diagonal(), counts.sum(1), counts.sum(0)
    return true_positives / label_counts, 1 - (predicted_counts - true_positives) / (counts.sum() - label_counts)
