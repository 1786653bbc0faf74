from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from gaitbench.training import metrics
from gaitbench.training.calibration import CalibrationEntry, decide_open_set, select_calibration
from gaitbench.training.calibration_fitting import Probe, fit_calibration
from gaitbench.training.match_scores import compute_distances, compute_match_score

PERSON_COUNT, CLIP_COUNT, NOISE_STD, GENUINE_MEAN = 20, 8, 0.3, 0.2


def make_probe(person_index, similarities, log_probabilities):
    """The centroids are the unit vectors, so the embeddings equal the similarities."""
    return Probe(
        person_id=person_index,
        person_index=person_index,
        similarities=similarities,
        log_probabilities=log_probabilities,
        embeddings=similarities,
        centroids=np.eye(similarities.shape[1]),
    )


def generate_probes(seed, probe_count=1500):
    """Yield probes with independent Gaussian noise per clip, for which the optimal scales have a closed form."""
    rng = np.random.default_rng(seed)
    for person_index in rng.integers(PERSON_COUNT, size=probe_count):
        means = GENUINE_MEAN * (np.arange(PERSON_COUNT) == person_index)
        scores = rng.normal(0, NOISE_STD, (CLIP_COUNT, PERSON_COUNT)) + means
        yield make_probe(person_index, scores, 5 * scores[:, :10] if person_index < 10 else None)


@pytest.fixture(scope="module")
def calibration():
    return fit_calibration(list(generate_probes(0)), "cosine")


@pytest.mark.parametrize("clip_count", [1, 2, 8])
def test_fitted_scales_match_the_log_likelihood_ratio(calibration, clip_count):
    entry, expected = select_calibration(calibration, clip_count), clip_count * GENUINE_MEAN / NOISE_STD**2
    assert (entry.gallery_scale, 5 * entry.network_scale) == pytest.approx((expected, expected), rel=0.12)


def test_confidence_equals_the_smoothed_target_when_every_prediction_is_correct():
    scores = np.eye(3)[:, None]
    probes = [make_probe(0, scores[0], scores[0]), make_probe(1, scores[1], scores[1]), make_probe(2, scores[2], None)]
    (entry,) = fit_calibration(probes, "cosine")
    label_smoothing = 1 / (len(probes) + 2)
    confidence = entry.compute_probabilities(scores[0, 0], by_gallery=True)[0]
    assert confidence == pytest.approx(1 - label_smoothing + label_smoothing / 3, abs=1e-4)


@pytest.mark.parametrize(("clip_count", "gallery_size"), [(1, 19), (8, 19), (8, 5), (8, 60)])
def test_default_threshold_has_the_default_false_accept_rate(calibration, clip_count, gallery_size):
    impostor_similarities = np.random.default_rng(1).normal(0, NOISE_STD, (5000, clip_count, gallery_size)).mean(1)
    entry = select_calibration(calibration, clip_count)
    is_accepted = [decide_open_set(similarities, entry).accepted for similarities in impostor_similarities]
    assert np.mean(is_accepted) == pytest.approx(0.125, abs=0.035)


def test_distance_threshold_has_the_requested_false_accept_rate():
    calibration_embeddings, test_embeddings = np.random.default_rng(0).normal(0, NOISE_STD, (2, 5000, 1, 6))
    calibration_embeddings[..., 5] = test_embeddings[..., 5] = 0  # Person 5, the impostor, is not in the gallery.
    probes = [make_probe(5, embeddings, None) for embeddings in calibration_embeddings]
    (entry,) = fit_calibration([make_probe(0, np.eye(6)[:1], np.eye(5)[:1]), *probes], "distance")
    match_scores = np.array(
        [
            decide_open_set(clips[0, :5], entry, distances=compute_distances(clips, np.eye(6)[:5])).match_score
            for clips in test_embeddings
        ]
    )
    actual = [np.mean(match_scores >= entry.compute_threshold(5, rate)) for rate in ("default", 0.03, 0.4)]
    assert actual == pytest.approx([0.125, 0.03, 0.4], rel=0.15, abs=0.015)
    assert entry.compute_threshold(24) > entry.compute_threshold(6)


def test_distance_score_rejects_an_impostor_in_the_direction_of_a_centroid():
    centroids, similarities = 4 * np.eye(2), np.array([1.0, 0])
    genuine, impostor = (compute_distances(np.array([[length, 0]]), centroids) for length in (3, 12))
    assert genuine == pytest.approx([1 / 2, 5 / 2])
    assert compute_match_score(similarities, distances=genuine) == pytest.approx(np.log(np.sqrt(5 / 2) / (1 / 2)))
    assert compute_match_score(similarities, distances=impostor) < 0


@pytest.mark.parametrize("match_score_name", ["cosine", "distance"])
def test_repeating_one_persons_probes_does_not_change_the_calibration(match_score_name):
    probes = [
        replace(probe, similarities=2 * probe.similarities, embeddings=2 * probe.embeddings)
        if probe.person_id == 15
        else probe
        for probe in generate_probes(0, 600)
    ]
    repeated = [probe for probe in probes if probe.person_id in (3, 15)] * 20
    expected, actual = (fit_calibration(items, match_score_name)[-1] for items in (probes, probes + repeated))
    assert (actual.gallery_scale, actual.network_scale) == pytest.approx(
        (expected.gallery_scale, expected.network_scale), rel=0.01
    )
    assert actual.compute_threshold(19) == pytest.approx(expected.compute_threshold(19), abs=0.005)


def test_entry_of_format_1_keeps_the_cosine_score_and_its_default_rate():
    fields = {"clips": 1, "network_scale": 1, "gallery_scale": 1, "gallery_sizes": [2]}
    fields["stranger_percentiles"] = [list(range(101))]
    entry = CalibrationEntry.from_dict(fields)
    decision = decide_open_set(np.array([0.75, 0.5]), entry, distances=np.array([1.0, 9]))
    assert (decision.match_score, decision.threshold) == (0.5, 90)
    new_entry = replace(entry, match_score_name="distance", default_false_accept_rate=0.125)
    assert CalibrationEntry.from_dict(new_entry.to_dict()) == new_entry
    with pytest.raises(ValueError, match="match_score 'other'"):
        CalibrationEntry.from_dict(fields | {"match_score": "other"})


@pytest.mark.parametrize(
    ("kwargs", "expected"),
    [
        ({}, (False, 0.625, 0.9)),
        ({"false_accept_rate": 0.5}, (True, 0.625, 0.5)),
        ({"false_accept_rate": 0.5, "person_index": 0}, (False, -0.125, 0.5)),
        ({"false_accept_rate": None}, (True, 0.625, None)),
        ({"entry": None}, (True, 0.625, None)),
    ],
)
def test_open_set_decision_compares_the_match_score_with_the_threshold(kwargs, expected):
    percentiles = np.linspace(0, 1, 101).tolist()
    entry = CalibrationEntry(
        min_clip_count=1, network_scale=1, gallery_scale=1, gallery_sizes=[3], impostor_percentiles=[percentiles]
    )
    decision = decide_open_set(np.array([0.25, 0.75, 0]), **{"entry": entry} | kwargs)
    assert (decision.accepted, decision.match_score, decision.threshold) == pytest.approx(expected)


def test_equal_error_rate_matches_the_scikit_learn_roc_curve():
    rng = np.random.default_rng(0)
    genuine_scores, impostor_scores = rng.normal(2, size=300).round(1), rng.normal(size=2000).round(1)
    false_accept_rates, true_accept_rates, _ = roc_curve([1] * 300 + [0] * 2000, np.r_[genuine_scores, impostor_scores])
    expected = np.interp(1, false_accept_rates + true_accept_rates, false_accept_rates)
    assert metrics.compute_equal_error_rate(genuine_scores, impostor_scores) == pytest.approx(expected)
    assert metrics.compute_equal_error_rate(np.array([2.0, 3]), np.array([0.0, 1])) == 0


def test_calibration_error_weights_each_bin_by_its_sample_count():
    """One bin has three samples and is overconfident by 17/60. The other has one and is underconfident by 3/4."""
    confidences, is_correct = np.array([1, 0.95, 0.9, 0.25]), np.array([1, 1, 0, 1])
    assert metrics.compute_calibration_error(confidences, is_correct) == pytest.approx((3 * 17 / 60 + 3 / 4) / 4)
