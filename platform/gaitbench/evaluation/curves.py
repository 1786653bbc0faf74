"""The curves of a model on labelled recordings. Every person has the same weight in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaitbench.evaluation.accuracy import Accuracy, describe_accuracies
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import Floats
from gaitbench.training.metrics import Ints, compute_person_weights

MAX_RANK = 20


@dataclass(frozen=True, kw_only=True)
class LabelledScores:
    """A model's outputs for recordings of the people whom it knows."""

    log_probabilities: Sequence[Floats]
    """[clips, people] for each recording."""
    labels: Ints
    """[recordings]"""

    @property
    def ranks(self) -> Ints:
        """Of each recording's person among the candidates, from 1."""
        means = np.array([scores.mean(0, dtype=float) for scores in self.log_probabilities])
        return 1 + ((-means).argsort(1, kind="stable") == self.labels[:, None]).argmax(1)

    def compute_accuracies(self) -> dict[str, float]:
        """Return the balanced accuracies per recording and per clip, with their bounds."""
        clip_labels = np.repeat(self.labels, [len(scores) for scores in self.log_probabilities])
        is_clip_correct = np.concatenate(self.log_probabilities).argmax(1) == clip_labels
        return describe_accuracies(
            Accuracy.from_outcomes(self.labels, self.ranks == 1), Accuracy.from_outcomes(clip_labels, is_clip_correct)
        )

    def compute_cmc(self) -> list[dict[str, Any]]:
        """Return, for each rank, the fraction of recordings whose person is among that many best candidates."""
        ranks, max_rank = self.ranks, min(MAX_RANK, self.log_probabilities[0].shape[1])
        return [
            {"rank": rank, **Accuracy.from_outcomes(self.labels, ranks <= rank).to_dict("balanced_accuracy")}
            for rank in range(1, max_rank + 1)
        ]

    def compute_accuracy_by_duration(self, clip_spec: ClipSpec) -> list[dict[str, Any]]:
        """Return the accuracy of decisions that pool consecutive clips, averaged over every position in a recording.

        Every point uses the same recordings, those of at least the median length, so that only the duration varies.
        """
        clip_counts = np.array([len(scores) for scores in self.log_probabilities])
        max_count = int(np.quantile(clip_counts, 0.5, method="lower"))
        indices = np.flatnonzero(clip_counts >= max_count).tolist()
        cumulative_sums = [np.pad(self.log_probabilities[i].cumsum(0, dtype=float), ((1, 0), (0, 0))) for i in indices]
        labels, hop_s, records = self.labels[indices], max(clip_spec.hop_s, 1 / clip_spec.frame_rate_hz), []
        for count in sorted({1, max_count, *(2**exponent + 1 for exponent in range((max_count - 1).bit_length()))}):
            predictions = [(sums[count:] - sums[:-count]).argmax(1) for sums in cumulative_sums]
            outcomes = [(predicted == label).mean() for predicted, label in zip(predictions, labels, strict=True)]
            records.append(
                {
                    "observation_s": round(clip_spec.clip_s + (count - 1) * hop_s, 6),
                    "recordings": len(indices),
                    **Accuracy.from_outcomes(labels, outcomes).to_dict("balanced_accuracy"),
                }
            )
        return records


def _compute_accept_rates(match_scores: Floats, weights: Floats, thresholds: Floats) -> Floats:
    order = np.argsort(match_scores)
    tail_sums = np.r_[weights[order][::-1].cumsum()[::-1], 0]
    return tail_sums[np.searchsorted(match_scores[order], thresholds)] / tail_sums[0]


def compute_roc(
    known_scores: Floats, known_people: Sequence[str], stranger_scores: Floats, stranger_people: Sequence[str]
) -> tuple[list[dict[str, Any]], float]:
    """Return the open-set ROC curve, in descending order of threshold, and its equal error rate.

    Args:
        known_scores: The match score of each known person's recording, or -inf if it is misidentified.
        known_people: The person of each.
        stranger_scores: The match score of each stranger's recording.
        stranger_people: The person of each.
    """
    all_scores = np.r_[known_scores, stranger_scores]
    thresholds = np.r_[np.inf, np.unique(all_scores[np.isfinite(all_scores)])[::-1]]
    true_accept_rates = _compute_accept_rates(known_scores, compute_person_weights(known_people), thresholds)
    false_accept_rates = _compute_accept_rates(stranger_scores, compute_person_weights(stranger_people), thresholds)
    equal_error_rate = float(np.interp(1, false_accept_rates + true_accept_rates, false_accept_rates))
    points = zip([None, *thresholds[1:].tolist()], false_accept_rates.tolist(), true_accept_rates.tolist(), strict=True)
    names = "threshold", "strangers_accepted", "enrolled_accepted"
    return [dict(zip(names, point, strict=True)) for point in points], equal_error_rate


@dataclass(frozen=True, kw_only=True)
class BundleEvaluation:
    """The results of `evaluate`, as records with public names. A curve that does not apply is empty."""

    title: str
    summary: dict[str, Any]
    cmc: list[dict[str, Any]]
    roc: list[dict[str, Any]]
    snr: list[dict[str, Any]]
    observation_time: list[dict[str, Any]]
