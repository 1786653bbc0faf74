"""The scores by which a recording is accepted as a person in the gallery. This module must not import torch."""

from typing import Literal

import numpy as np

from gaitbench.radar.grid import Floats

MatchScoreName = Literal["cosine", "distance"]
MIN_DISTANCE = 1e-6
"""Keeps the logarithm finite for a recording from which its person was enrolled."""


def compute_distances(embeddings: Floats, centroids: Floats) -> Floats:
    """Return the scaled Euclidean distances [people] from a recording's mean embedding to the centroids.

    The scale of whitened embeddings depends on the amount of training data, which differs between a refit and the
    fits that calibrate it. Dividing by the square root of the centroids' RMS norm makes a threshold transfer. On the
    development data, no division accepted too many impostors, and a division by the norm itself too few.

    Args:
        embeddings: The whitened embeddings of the recording's clips, [clips, components].
        centroids: [people, components].
    """
    rms_norm = np.sqrt(np.square(centroids, dtype=float).sum(1).mean())
    distances = np.linalg.norm(embeddings.mean(0, dtype=float) - centroids, axis=1)
    return np.maximum(distances / np.sqrt(max(rms_norm, MIN_DISTANCE)), MIN_DISTANCE)


def _subtract_half_of_best_other(scores: Floats, person_index: int) -> float:
    """An impostor tends to be equally similar to several people, which the subtraction penalises."""
    other_scores = np.delete(scores, person_index)
    return float(scores[person_index] - (other_scores.max() / 2 if len(other_scores) else 0))


def compute_match_score(
    similarities: Floats, person_index: int | None = None, *, distances: Floats | None = None
) -> float:
    """Return a person's score minus half of the highest score of any other person.

    Args:
        similarities: A recording's mean cosine similarity to each person in the gallery.
        person_index: The person to score. The default is the most similar one.
        distances: The result of `compute_distances`. If given, the scores are their negative logarithms (the match
            score "distance"). Otherwise the scores are `similarities` (the match score "cosine").
    """
    if person_index is None:
        person_index = int(similarities.argmax())
    return _subtract_half_of_best_other(similarities if distances is None else -np.log(distances), person_index)
