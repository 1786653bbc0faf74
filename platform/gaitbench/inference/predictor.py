"""Identifies a person from the scores of a recording's clips."""

from dataclasses import dataclass
from typing import TypedDict

from gaitbench.errors import UserError
from gaitbench.training.bundle import Bundle
from gaitbench.training.calibration import FalseAcceptRate, decide_open_set, select_calibration, softmax
from gaitbench.training.classifier import ClipScores
from gaitbench.training.match_scores import compute_distances

UNKNOWN = "unknown"
CANDIDATE_COUNT = 5


class Candidate(TypedDict):
    person: str
    probability: float


class Prediction(TypedDict):
    """Its keys are public columns, which docs/using.md lists."""

    predicted: str
    known: bool
    """Distinguishes a rejected recording from one of a person whose name is "unknown"."""
    best_candidate: str
    """The most probable person, whether or not the recording is accepted."""
    match: float
    threshold: float | None
    calibrated: bool
    candidates: list[Candidate]


@dataclass(frozen=True, kw_only=True)
class Predictor:
    bundle: Bundle
    false_accept_rate: FalseAcceptRate | None
    """None for closed-set identification, which accepts every recording."""

    def __post_init__(self) -> None:
        if self.false_accept_rate is None:
            return
        if self.false_accept_rate != "default" and not 0 < self.false_accept_rate < 1:
            raise UserError(f"--strangers-accepted is {self.false_accept_rate}, but must lie between 0 and 1.")
        if not self.bundle.calibration:
            raise UserError(
                "This bundle has no threshold for strangers, since calibration needs three people. Pass --closed-set."
            )

    def predict(self, clip_scores: ClipScores) -> Prediction:
        """Average `clip_scores` over the clips, as a test does, and identify the person."""
        people, by_gallery = self.bundle.metadata.people, self.bundle.classifier.by_gallery
        log_probabilities = clip_scores.log_probabilities.mean(0, dtype=float)
        similarities = clip_scores.similarities.mean(0, dtype=float)
        candidate_indices = (-log_probabilities).argsort(kind="stable")[:CANDIDATE_COUNT]
        if self.bundle.calibration:
            entry = select_calibration(self.bundle.calibration, len(clip_scores.similarities))
            probabilities = entry.compute_probabilities(similarities if by_gallery else log_probabilities, by_gallery)
        else:
            entry, probabilities = None, softmax(log_probabilities)
        gallery = self.bundle.classifier.gallery
        assert gallery
        decision = decide_open_set(
            similarities,
            entry,
            distances=compute_distances(clip_scores.embeddings, gallery.centroids.numpy()),
            person_index=candidate_indices[0],
            false_accept_rate=self.false_accept_rate,
        )
        return {
            "predicted": people[candidate_indices[0]] if decision.accepted else UNKNOWN,
            "known": decision.accepted,
            "best_candidate": people[candidate_indices[0]],
            "match": decision.match_score,
            "threshold": decision.threshold,
            "calibrated": entry is not None,
            "candidates": [
                {"person": people[index], "probability": float(probabilities[index])} for index in candidate_indices
            ],
        }
