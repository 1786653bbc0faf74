"""The validation metrics of a fit. Every person has the same weight in each of them."""

import numpy as np

from gaitbench.training import metrics
from gaitbench.training.classifier import Classifier
from gaitbench.training.clips import ClipDataset
from gaitbench.training.device import DeviceConfig
from gaitbench.training.fit_record import ValidationScores
from gaitbench.training.sampling import BalancedSampler

MAX_INTERMEDIATE_VALIDATION_CLIPS = 400
"""Every stage except the last validates on at most this many evenly spaced clips."""


def compute_clip_metrics(scores: ValidationScores) -> dict[str, float]:
    """Return the loss and the accuracy of `scores` by name."""
    log_probabilities, labels = scores
    weights = metrics.compute_person_weights(labels)
    return {
        "valid_loss": float(np.average(-log_probabilities[np.arange(len(labels)), labels], weights=weights)),
        "valid_clip_accuracy": float(np.average(log_probabilities.argmax(1) == labels, weights=weights)),
    }


def compute_person_accuracies(scores: ValidationScores) -> tuple[float, ...]:
    """Return the clip accuracy of each person who has a clip in `scores`, in the order of their indices."""
    clip_counts = np.bincount(scores.labels)
    correct_counts = np.bincount(scores.labels, scores.log_probabilities.argmax(1) == scores.labels)
    return tuple((correct_counts[clip_counts > 0] / clip_counts[clip_counts > 0]).round(3).tolist())


def validate_classifier(
    classifier: Classifier, dataset: ClipDataset | None, device_config: DeviceConfig, *, is_final: bool
) -> tuple[dict[str, float], ValidationScores | None]:
    """Return the validation metrics by name, and the scores that they were computed from.

    Args:
        classifier: The classifier to score.
        dataset: The validation data. For None, the result is empty.
        device_config: The device of `dataset`, and the precision to compute in.
        is_final: If false, return only the loss and accuracy of a subsample.
    """
    if dataset is None:
        return {}, None
    start_indices = dataset.start_indices
    if not is_final:
        start_indices = BalancedSampler(start_indices, dataset.labels).sample_evenly(MAX_INTERMEDIATE_VALIDATION_CLIPS)
    logits, embeddings = classifier.run_inference(dataset, start_indices, device_config)
    log_probabilities = classifier.compute_scores(logits, embeddings)[0].numpy()
    labels, predictions = dataset.labels[start_indices].cpu().numpy(), log_probabilities.argmax(1)
    scores = ValidationScores(log_probabilities, labels)
    results = compute_clip_metrics(scores)
    if is_final:
        recording_ids = np.searchsorted(dataset.offsets, start_indices.cpu().numpy(), side="right")
        results["valid_clip_f1"] = metrics.compute_balanced_f1(labels, predictions, log_probabilities.shape[1])
        results["valid_recording_accuracy"] = metrics.compute_recording_accuracy(
            log_probabilities, labels, recording_ids
        )
    return results, scores
