import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from gaitbench.training import metrics


@given(seed=st.integers(0, 999), people=st.integers(6, 30), max_count=st.integers(1, 8))
def test_count_metrics_equal_those_of_scikit_learn(seed, people, max_count):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(people), rng.integers(1, max_count + 1, people))
    probabilities = rng.random((len(labels), people)) + 0.4 * np.eye(people)[labels]
    probabilities /= probabilities.sum(1, keepdims=True)
    predicted = probabilities.argmax(1)
    macro = reference.precision_recall_fscore_support(labels, predicted, average="macro", zero_division=0)
    assert metrics.compute_count_metrics(metrics.compute_confusion_matrix(labels, predicted, people)) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(labels, predicted),
            **dict(zip(("precision", "recall", "f1"), macro[:3], strict=True)),
        }
    )


def test_pool_clips_averages_log_probabilities_instead_of_counting_votes():
    log_probabilities = np.log([[0.55, 0.45], [0.55, 0.45], [0.01, 0.99], [0.8, 0.2]])
    probabilities, first_indices = metrics.pool_clips(log_probabilities, np.array([4, 4, 4, 2]))
    geometric_means = np.cbrt([0.55 * 0.55 * 0.01, 0.45 * 0.45 * 0.99])
    np.testing.assert_allclose(probabilities, [[0.8, 0.2], geometric_means / geometric_means.sum()])
    assert first_indices.tolist() == [3, 0]


@pytest.mark.parametrize("recording_ids", [[4, 4, 4, 2], ["b", "b", "b", "a"]])
def test_recording_accuracy_weights_recordings_equally(recording_ids):
    log_probabilities = np.log([[0.55, 0.45], [0.55, 0.45], [0.01, 0.99], [0.8, 0.2]])
    assert metrics.compute_recording_accuracy(log_probabilities, np.array([1, 1, 1, 1]), recording_ids) == 0.5
