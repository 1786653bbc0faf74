"""Classification and verification metrics.

`gaitbench leaderboard` imports this module, so it must not import torch, and it imports SciPy lazily.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gaitbench.radar.grid import Floats

Ints = NDArray[np.integer]


def compute_log(probabilities: Floats) -> Floats:
    """Return the logarithm of `probabilities`, clamped so that a probability of 0 gives a finite value."""
    return np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))


def compute_person_weights(labels: ArrayLike) -> NDArray[np.float64]:
    """Return a weight of at least 1 per sample, such that the weights of each person in `labels` have the same sum."""
    _, person_indices, sample_counts = np.unique(labels, return_inverse=True, return_counts=True)
    return (sample_counts.max() / sample_counts)[person_indices]


def _average_by_recording(log_probabilities: Floats, recording_ids: ArrayLike) -> tuple[Floats, Ints]:
    """Return each recording's mean log-probabilities and the index of its first clip, in order of recording ID."""
    _, first_indices, recording_indices, clip_counts = np.unique(
        recording_ids, return_index=True, return_inverse=True, return_counts=True
    )
    sums = np.zeros((len(first_indices), log_probabilities.shape[1]))
    np.add.at(sums, recording_indices, log_probabilities)
    return sums / clip_counts[:, None], first_indices


def pool_clips(log_probabilities: Floats, recording_ids: ArrayLike) -> tuple[Floats, Ints]:
    """Compute each recording's probabilities as the softmax of its clips' mean log-probabilities.

    Args:
        log_probabilities: [clips, people].
        recording_ids: Each clip's recording, as an integer or a string.

    Returns:
        The probabilities [recordings, people] and each recording's first clip index, in order of recording ID.
    """
    from scipy import special

    means, first_indices = _average_by_recording(log_probabilities, recording_ids)
    return special.softmax(means, axis=1), first_indices


def compute_recording_accuracy(log_probabilities: Floats, labels: Ints, recording_ids: ArrayLike) -> float:
    """Return the mean over people of the fraction of their recordings that `pool_clips` classifies correctly.

    Args:
        log_probabilities: [clips, people].
        labels: Each clip's person index.
        recording_ids: Each clip's recording, as an integer or a string.
    """
    # The argmax needs no softmax, so a trial does not spend its time limit on importing SciPy.
    means, first_indices = _average_by_recording(log_probabilities, recording_ids)
    recording_labels = labels[first_indices]
    return float(np.average(means.argmax(1) == recording_labels, weights=compute_person_weights(recording_labels)))


def compute_confusion_matrix(labels: Ints, predictions: Ints, person_count: int) -> Ints:
    """Return the counts [true person, predicted person].

    Args:
        labels: The true person indices.
        predictions: The predicted person indices.
        person_count: The number of classes.
    """
    counts = np.bincount(labels * person_count + predictions, minlength=person_count**2)
    return counts.reshape(person_count, person_count)


def compute_count_metrics(confusion_matrix: Ints | Floats) -> dict[str, float]:
    """Return the accuracy and the macro-averaged precision, recall and F1.

    Args:
        confusion_matrix: Counts [true person, predicted person]. The averages exclude classes without any count.
    """
    true_positives = confusion_matrix.diagonal()
    label_counts, prediction_counts = confusion_matrix.sum(1), confusion_matrix.sum(0)
    is_present = label_counts + prediction_counts > 0
    return {
        "accuracy": float(true_positives.sum() / label_counts.sum()),
        "precision": float((true_positives / np.maximum(prediction_counts, 1))[is_present].mean()),
        "recall": float((true_positives / np.maximum(label_counts, 1))[is_present].mean()),
        "f1": float((2 * true_positives[is_present] / (label_counts + prediction_counts)[is_present]).mean()),
    }


def compute_balanced_f1(labels: Ints, predictions: Ints, person_count: int) -> float:
    """Return the macro-averaged F1 with every person's samples weighted to the same total.

    Args:
        labels: The true person indices.
        predictions: The predicted person indices.
        person_count: The number of classes.
    """
    confusion_matrix = compute_confusion_matrix(labels, predictions, person_count)
    label_counts = confusion_matrix.sum(1, keepdims=True)
    return compute_count_metrics(confusion_matrix * (label_counts.max() / np.maximum(label_counts, 1)))["f1"]


def compute_equal_error_rate(genuine_scores: Floats, impostor_scores: Floats) -> float:
    """Return the error rate at the threshold where the false accept rate equals the false reject rate.

    Args:
        genuine_scores: The scores of recordings against their true person.
        impostor_scores: The scores of recordings against other people.
    """
    thresholds = np.r_[np.unique(np.r_[genuine_scores, impostor_scores]), np.inf]
    false_reject_rates = np.searchsorted(np.sort(genuine_scores), thresholds) / len(genuine_scores)
    false_accept_rates = 1 - np.searchsorted(np.sort(impostor_scores), thresholds) / len(impostor_scores)
    return float(np.interp(0, false_reject_rates - false_accept_rates, false_reject_rates))


def compute_calibration_error(confidences: Floats, is_correct: Floats, bin_count: int = 10) -> float:
    """Return the expected calibration error: |confidence - accuracy| per bin, weighted by the bin's sample count.

    Args:
        confidences: Each prediction's probability.
        is_correct: 1 for each correct prediction, and 0 otherwise.
        bin_count: The number of equal-width confidence bins.
    """
    bin_indices = np.minimum(confidences * bin_count, bin_count - 1).astype(int)
    return float(np.abs(np.bincount(bin_indices, confidences - is_correct)).sum() / len(confidences))
