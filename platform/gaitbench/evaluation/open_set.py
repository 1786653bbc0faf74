"""Scores for tests on people whom the network was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gaitbench.store.records import TestResult
from gaitbench.store.workspace import Workspace
from gaitbench.training import metrics
from gaitbench.training.calibration import decide_open_set, deserialize_calibration, select_calibration


@dataclass(frozen=True, kw_only=True)
class OpenSetScores:
    """Per recording, under their public names. All but the first need a calibrated bundle."""

    equal_error_rate: float
    calibration_error: float | None = None
    strangers_accepted: float | None = None
    enrolled_accepted: float | None = None


def compute_open_set_scores(workspace: Workspace, results: Sequence[TestResult]) -> OpenSetScores:
    """Score `results` together. Each recording is also scored as an impostor, with its person excluded.

    Every person has the same weight in the two accept rates.
    """
    from gaitbench.store.predictions import read_gallery_scores  # It imports polars.

    genuine_scores, impostor_scores, decisions, decision_labels = [], [], [], []
    for result in results:
        calibration = deserialize_calibration(workspace.read_bundle_metadata(result))
        for label, clip_similarities, distances in read_gallery_scores(workspace.get_predictions_path(result)):
            similarities = clip_similarities.mean(0)
            other_similarities, is_correct = np.delete(similarities, label), similarities.argmax() == label
            genuine_scores.append(similarities[label])
            impostor_scores.append(other_similarities)
            if calibration:
                entry = select_calibration(calibration, len(clip_similarities))
                confidence = entry.compute_probabilities(similarities, by_gallery=True).max()
                other_distances = None if distances is None else np.delete(distances, label)
                is_false_accept = decide_open_set(other_similarities, entry, distances=other_distances).accepted
                is_true_accept = is_correct and decide_open_set(similarities, entry, distances=distances).accepted
                decisions.append((confidence, is_correct, is_false_accept, is_true_accept))
                decision_labels.append(label)
    equal_error_rate = metrics.compute_equal_error_rate(np.array(genuine_scores), np.concatenate(impostor_scores))
    if not decisions:
        return OpenSetScores(equal_error_rate=equal_error_rate)
    confidences, correct, false_accepts, true_accepts = np.array(decisions, float).T
    weights = metrics.compute_person_weights(decision_labels)
    return OpenSetScores(
        equal_error_rate=equal_error_rate,
        calibration_error=metrics.compute_calibration_error(confidences, correct),
        strangers_accepted=float(np.average(false_accepts, weights=weights)),
        enrolled_accepted=float(np.average(true_accepts, weights=weights)),
    )
