"""Temperature scaling and open-set thresholds.

`gaitbench leaderboard` imports this module, so it must not import torch, and it imports SciPy lazily.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, get_args

import numpy as np

from gaitbench.radar.grid import Floats
from gaitbench.training.match_scores import MatchScoreName, compute_match_score

FalseAcceptRate = float | Literal["default"]
DEFAULT_FALSE_ACCEPT_RATE: Final = "default"
"""Selects the `default_false_accept_rate` that a bundle's calibration stores."""


def softmax(scores: Floats) -> Floats:
    """Return `scipy.special.softmax` over the last axis of `scores`."""
    from scipy import special

    return special.softmax(scores, axis=-1)


@dataclass(frozen=True, kw_only=True)
class CalibrationEntry:
    """The calibration of scores that are averaged over at least `min_clip_count` clips.

    Attributes:
        min_clip_count: The number of clips per average for which the entry was fitted.
        network_scale: The inverse temperature for mean log-probabilities.
        gallery_scale: The inverse temperature for mean similarities.
        gallery_sizes: Gallery sizes in ascending order.
        impostor_percentiles: For each gallery size, percentiles 0 to 100 of an impostor's match score.
        match_score_name: The match score that `impostor_percentiles` describes.
        default_false_accept_rate: The fraction of impostors that the default threshold accepts.

    The last two default to their values in a bundle that does not store them.
    """

    min_clip_count: int
    network_scale: float
    gallery_scale: float
    gallery_sizes: list[int]
    impostor_percentiles: list[list[float]]
    match_score_name: MatchScoreName = "cosine"
    default_false_accept_rate: float = 0.1

    def to_dict(self) -> dict[str, Any]:
        """Serialise the entry for bundle.json."""
        return {
            "clips": self.min_clip_count,
            "network_scale": self.network_scale,
            "gallery_scale": self.gallery_scale,
            "gallery_sizes": self.gallery_sizes,
            "stranger_percentiles": self.impostor_percentiles,
            "match_score": self.match_score_name,
            "default_false_accept_rate": self.default_false_accept_rate,
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "CalibrationEntry":
        """Deserialise `fields`, the result of `to_dict`."""
        match_score_name = fields.get("match_score", cls.match_score_name)
        if match_score_name not in get_args(MatchScoreName):
            raise ValueError(f"the calibration's match_score {match_score_name!r} is unknown")
        return cls(
            min_clip_count=fields["clips"],
            network_scale=fields["network_scale"],
            gallery_scale=fields["gallery_scale"],
            gallery_sizes=fields["gallery_sizes"],
            impostor_percentiles=fields["stranger_percentiles"],
            match_score_name=match_score_name,
            default_false_accept_rate=fields.get("default_false_accept_rate", cls.default_false_accept_rate),
        )

    def compute_probabilities(self, scores: Floats, by_gallery: bool) -> Floats:
        """Return calibrated probabilities [..., people].

        Args:
            scores: Mean scores [..., people].
            by_gallery: True if `scores` are similarities, and False if they are log-probabilities.
        """
        return softmax(scores * (self.gallery_scale if by_gallery else self.network_scale))

    def compute_threshold(
        self, gallery_size: int, false_accept_rate: FalseAcceptRate = DEFAULT_FALSE_ACCEPT_RATE
    ) -> float:
        """Return the lowest match score to accept.

        Args:
            gallery_size: The number of people in the gallery.
            false_accept_rate: The fraction of impostors whose match score should reach the threshold.
        """
        if false_accept_rate == "default":
            false_accept_rate = self.default_false_accept_rate
        percentile = 100 * (1 - false_accept_rate)
        thresholds = [np.interp(percentile, range(101), scores) for scores in self.impostor_percentiles]
        return float(np.interp(np.log(gallery_size), np.log(self.gallery_sizes), thresholds))


@dataclass(frozen=True, kw_only=True)
class OpenSetDecision:
    """Whether a recording is accepted as a person in the gallery.

    Attributes:
        accepted: Whether `match_score` reaches `threshold`. True if there is no threshold.
        match_score: The result of `compute_match_score`.
        threshold: None for closed-set identification.
    """

    accepted: bool
    match_score: float
    threshold: float | None


def decide_open_set(
    similarities: Floats,
    entry: CalibrationEntry | None,
    *,
    distances: Floats | None = None,
    person_index: int | None = None,
    false_accept_rate: FalseAcceptRate | None = DEFAULT_FALSE_ACCEPT_RATE,
) -> OpenSetDecision:
    """Accept a recording as a person in the gallery, or reject it as an impostor.

    Args:
        similarities: The recording's mean similarity to each person in the gallery.
        entry: The calibration for the recording's clip count. None accepts every recording.
        distances: The result of `compute_distances`. An entry for the match score "distance" requires it.
        person_index: The predicted person. The default is the most similar one.
        false_accept_rate: The target fraction of accepted impostors. None accepts every recording.
    """
    uses_distances = entry is not None and entry.match_score_name == "distance"
    if uses_distances and distances is None:
        raise ValueError('distances is None, but the match_score_name of entry is "distance"')
    match_score = compute_match_score(similarities, person_index, distances=distances if uses_distances else None)
    if entry is None or false_accept_rate is None:
        return OpenSetDecision(accepted=True, match_score=match_score, threshold=None)
    threshold = entry.compute_threshold(len(similarities), false_accept_rate)
    return OpenSetDecision(accepted=match_score >= threshold, match_score=match_score, threshold=threshold)


def select_calibration(entries: Sequence[CalibrationEntry], clip_count: int) -> CalibrationEntry:
    """Return the last entry whose `min_clip_count` is at most `clip_count`.

    Args:
        entries: A bundle's calibration, in ascending order of `min_clip_count`.
        clip_count: The number of clips over which the scores are averaged.
    """
    return [entry for entry in entries if entry.min_clip_count <= clip_count][-1]


def deserialize_calibration(document: dict[str, Any]) -> list[CalibrationEntry]:
    """Return the calibration entries in `document`, the parsed bundle.json."""
    return [CalibrationEntry.from_dict(fields) for fields in document["calibration"]]
