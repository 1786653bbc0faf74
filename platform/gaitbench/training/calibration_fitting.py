"""Fits temperatures and open-set thresholds to validation scores, with the same weight for every person."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gaitbench.radar.grid import Floats
from gaitbench.training.calibration import CalibrationEntry, select_calibration
from gaitbench.training.match_scores import MatchScoreName, compute_distances, compute_match_score
from gaitbench.training.metrics import compute_person_weights

FITTED_FALSE_ACCEPT_RATE = 0.125
"""The `default_false_accept_rate` of a new calibration."""
GALLERY_SIZES = (2, 8, 32, 128, 512)
GALLERY_SAMPLE_COUNT = 2000
"""The number of random galleries from which the cosine score's percentiles for one gallery size are estimated."""
INVERSE_TEMPERATURE_BOUNDS = (0.01, 300)
PERCENTILE_LEVELS = np.linspace(0, 1, 101)


@dataclass(frozen=True, kw_only=True)
class Probe:
    """The scores of one validation segment from a cross-fitted model.

    Attributes:
        person_id: Identifies the true person across cross-fitted models.
        person_index: The true person's column in the scores, and row in `centroids`.
        similarities: [clips, people], for both trained and enrolled people.
        log_probabilities: [clips, trained people], or None if the true person is only enrolled.
        embeddings: Whitened, [clips, components].
        centroids: The model's gallery, [people, components].
    """

    person_id: int
    person_index: int
    similarities: Floats
    log_probabilities: Floats | None
    embeddings: Floats
    centroids: Floats


def _group_clips(probes: Sequence[Probe], clip_count: int) -> tuple[list[tuple[Probe, slice]], Floats]:
    """Split each probe into groups of about `clip_count` consecutive clips, and return them with their weights."""
    groups = []
    for probe in probes:
        clip_indices = np.arange(len(probe.similarities))
        for indices in np.array_split(clip_indices, max(1, len(clip_indices) // clip_count)):
            groups.append((probe, slice(indices[0], indices[-1] + 1)))
    weights = compute_person_weights([probe.person_id for probe, _ in groups])
    return groups, weights / weights.sum()


def _fit_inverse_temperature(probes: Sequence[Probe], clip_count: int, *, by_gallery: bool) -> float:
    """Minimise the cross-entropy of the similarities or the log-probabilities, averaged over `clip_count` clips."""
    from scipy import optimize, special

    # Laplace's rule of succession, for the effective sample size, keeps the optimum finite when there is no error.
    probe_weights = compute_person_weights([probe.person_id for probe in probes])
    label_smoothing = 1 / (probe_weights.sum() ** 2 / np.square(probe_weights).sum() + 2)
    target_score = 0.0
    # Cross-fitted models can differ in their number of classes.
    averages_by_length, weights_by_length = defaultdict(list), defaultdict(list)
    for (probe, clips), weight in zip(*_group_clips(probes, clip_count), strict=True):
        scores = probe.similarities if by_gallery else probe.log_probabilities
        assert scores is not None
        average = scores[clips].mean(0, dtype=float)
        target_score += weight * (
            (1 - label_smoothing) * average[probe.person_index] + label_smoothing * average.mean()
        )
        averages_by_length[len(average)].append(average)
        weights_by_length[len(average)].append(weight)
    batches = [(np.array(averages), weights_by_length[length]) for length, averages in averages_by_length.items()]

    def compute_loss(log_scale: float) -> float:
        scale = np.exp(log_scale)
        log_partition = sum(special.logsumexp(scale * matrix, axis=1) @ weights for matrix, weights in batches)
        return float(log_partition - scale * target_score)

    result = optimize.minimize_scalar(compute_loss, bounds=np.log(INVERSE_TEMPERATURE_BOUNDS), method="bounded")
    return float(np.exp(result.x))


def _compute_weighted_quantiles(values: Sequence[float], weights: Floats, levels: Floats) -> Floats:
    """Interpolate the quantiles of `values` at `levels`. `weights` must sum to 1."""
    order = np.argsort(values)
    return np.interp(levels, weights[order].cumsum() - weights[order] / 2, np.asarray(values)[order])


def _estimate_cosine_percentiles(impostors: Sequence[Probe], clip_count: int) -> dict[int, Floats]:
    """Return the percentiles of the match score "cosine" by gallery size.

    A smaller gallery is simulated by a subset of one sample's columns, and a larger one by concatenating samples.
    """
    groups, weights = _group_clips(impostors, clip_count)
    similarities = np.array(
        [np.delete(probe.similarities[clips].mean(0), probe.person_index) for probe, clips in groups]
    )
    rng, (sample_count, observed_size) = np.random.default_rng(0), similarities.shape
    observed_scores = [compute_match_score(gallery) for gallery in similarities]
    percentiles_by_size = {observed_size: _compute_weighted_quantiles(observed_scores, weights, PERCENTILE_LEVELS)}
    for size in sorted(set(GALLERY_SIZES) - {observed_size}):
        sample_indices = rng.choice(sample_count, (GALLERY_SAMPLE_COUNT, -(-size // observed_size)), p=weights)
        galleries = rng.permuted(similarities[sample_indices].reshape(GALLERY_SAMPLE_COUNT, -1), axis=1)[:, :size]
        percentiles = np.quantile([compute_match_score(gallery) for gallery in galleries], PERCENTILE_LEVELS)
        if size > observed_size:  # A sample that occurs twice in a gallery biases its match score downwards.
            percentiles = np.maximum(percentiles, percentiles_by_size[observed_size])
        percentiles_by_size[size] = percentiles
    return percentiles_by_size


def _extrapolate_percentiles(scores: Sequence[float], weights: Floats, person_count: int) -> dict[int, Floats]:
    """Return the percentiles of impostors' `scores` in a gallery of `person_count` people, and in larger ones.

    The score in a gallery of k times the size is modelled as the maximum of k independent scores. A gallery from which
    people are removed keeps the percentiles of `person_count`.
    """
    sizes = [person_count, *(size for size in GALLERY_SIZES if size > person_count)]
    return {
        size: _compute_weighted_quantiles(scores, weights, PERCENTILE_LEVELS ** (person_count / size)) for size in sizes
    }


def _estimate_distance_percentiles(impostors: Sequence[Probe], clip_count: int) -> dict[int, Floats]:
    """Return the percentiles of the match score "distance" by gallery size."""
    groups, weights = _group_clips(impostors, clip_count)
    scores = []
    for probe, clips in groups:
        similarities = np.delete(probe.similarities[clips].mean(0), probe.person_index)
        distances = compute_distances(probe.embeddings[clips], np.delete(probe.centroids, probe.person_index, axis=0))
        scores.append(compute_match_score(similarities, distances=distances))
    return _extrapolate_percentiles(scores, weights, len(impostors[0].centroids))


def _list_clip_counts(probes: Sequence[Probe]) -> list[int]:
    """Return the median clip count of `probes`, and each power of two below it."""
    probe_lengths = [len(probe.similarities) for probe in probes]
    probe_weights = compute_person_weights([probe.person_id for probe in probes])
    median_clip_count = int(np.quantile(probe_lengths, 0.5, weights=probe_weights, method="inverted_cdf"))
    return sorted({median_clip_count, *(2**exponent for exponent in range(median_clip_count.bit_length()))})


def fit_calibration(probes: Sequence[Probe], match_score_name: MatchScoreName) -> list[CalibrationEntry]:
    """Fit an entry for the median clip count of `probes`, and for each power of two below it.

    Args:
        probes: At least one probe of a trained person and one of a person who is only enrolled. The latter serve as
            impostors, with the true person removed from the gallery.
        match_score_name: The match score to fit thresholds for.
    """
    impostors = [probe for probe in probes if probe.log_probabilities is None]
    trained = [probe for probe in probes if probe.log_probabilities is not None]
    estimate = _estimate_distance_percentiles if match_score_name == "distance" else _estimate_cosine_percentiles
    entries = []
    for clip_count in _list_clip_counts(probes):
        percentiles_by_size = dict(sorted(estimate(impostors, clip_count).items()))
        entries.append(
            CalibrationEntry(
                min_clip_count=clip_count,
                network_scale=_fit_inverse_temperature(trained, clip_count, by_gallery=False),
                gallery_scale=_fit_inverse_temperature(probes, clip_count, by_gallery=True),
                gallery_sizes=list(percentiles_by_size),
                impostor_percentiles=[percentiles.round(4).tolist() for percentiles in percentiles_by_size.values()],
                match_score_name=match_score_name,
                default_false_accept_rate=FITTED_FALSE_ACCEPT_RATE,
            )
        )
    return entries


def _estimate_stranger_percentiles(strangers: Sequence[Probe], clip_count: int) -> dict[int, Floats]:
    """Return the percentiles of the match score "distance" of each stranger's most probable person."""
    groups, weights = _group_clips(strangers, clip_count)
    scores = []
    for probe, clips in groups:
        assert probe.log_probabilities is not None
        predicted_index = int(probe.log_probabilities[clips].mean(0, dtype=float).argmax())
        distances = compute_distances(probe.embeddings[clips], probe.centroids)
        scores.append(compute_match_score(probe.similarities[clips].mean(0), predicted_index, distances=distances))
    return _extrapolate_percentiles(scores, weights, len(strangers[0].centroids))


def refit_calibration(
    previous: Sequence[CalibrationEntry],
    *,
    known: Sequence[Probe],
    strangers: Sequence[Probe],
    false_accept_rate: float,
) -> list[CalibrationEntry]:
    """Fit a calibration to the scores of the final model itself, on recordings that it was not trained on.

    Args:
        previous: The model's present calibration. Its temperatures are kept if `known` is empty.
        known: Probes of people in the gallery, to which the temperatures are fitted.
        strangers: Probes of other people, to which the thresholds are fitted. Their `person_index` is ignored.
        false_accept_rate: The new `default_false_accept_rate`.
    """
    entries = []
    for clip_count in _list_clip_counts(strangers):
        if known:
            network_scale = _fit_inverse_temperature(known, clip_count, by_gallery=False)
            gallery_scale = _fit_inverse_temperature(known, clip_count, by_gallery=True)
        else:
            entry = select_calibration(previous, clip_count)
            network_scale, gallery_scale = entry.network_scale, entry.gallery_scale
        percentiles_by_size = _estimate_stranger_percentiles(strangers, clip_count)
        entries.append(
            CalibrationEntry(
                min_clip_count=clip_count,
                network_scale=network_scale,
                gallery_scale=gallery_scale,
                gallery_sizes=list(percentiles_by_size),
                impostor_percentiles=[percentiles.round(4).tolist() for percentiles in percentiles_by_size.values()],
                match_score_name="distance",
                default_false_accept_rate=false_accept_rate,
            )
        )
    return entries
