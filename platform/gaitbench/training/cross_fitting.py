"""Calibration by cross-fitting.

A refit trains on the validation data and on every person, so it has neither held-out scores nor impostors. Auxiliary
fits, which exclude the validation data and a group of people, provide both.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gaitbench.training.calibration_fitting import Probe
from gaitbench.training.clips import SpectrogramSet
from gaitbench.training.loop import DivergenceError, FitConfig, fit_model
from gaitbench.training.metrics import Ints

GROUP_COUNT = 3
"""The number of groups into which the people are partitioned."""
FIT_COUNT = 2
"""The number of auxiliary fits. Each holds out a different group."""


def _select_spectrograms(spectrogram_set: SpectrogramSet, labels: Ints, mask: NDArray[np.bool_]) -> SpectrogramSet:
    """Return the spectrograms at which `mask` is true, relabelled with `labels`."""
    spectrograms = [spectrogram_set.spectrograms[index] for index in np.flatnonzero(mask).tolist()]
    return SpectrogramSet(spectrograms, labels[mask].astype(np.int64))


def _generate_probes(
    config: FitConfig, training_set: SpectrogramSet, validation_set: SpectrogramSet, group_index: int
) -> Iterator[Probe]:
    """Train without the people of group `group_index`, enrol them, and score each validation spectrogram."""
    is_held_out = np.arange(config.person_count) % GROUP_COUNT == group_index
    trained_count = int((~is_held_out).sum())
    label_map = is_held_out.argsort(kind="stable").argsort()  # Held-out people get the labels from `trained_count` up.
    labels = label_map[training_set.labels]
    clip_counts = [len(config.clip_spec.get_start_frames(len(array))) for array in validation_set.spectrograms]
    auxiliary_config = replace(
        config,
        person_count=trained_count,
        time_limit_s=config.time_limit_s / FIT_COUNT,
        test_clip_count=sum(clip_counts),
    )
    *_, final_report = fit_model(auxiliary_config, _select_spectrograms(training_set, labels, labels < trained_count))
    enrollment_set = _select_spectrograms(training_set, labels - trained_count, labels >= trained_count)
    classifier = replace(final_report.classifier.enroll_people(enrollment_set), by_gallery=False)
    clip_scores = classifier.score_clips(validation_set.spectrograms)
    if not all(np.isfinite(scores).all() for scores in clip_scores):
        raise DivergenceError("the validation scores of a calibration fit are not finite")
    split_scores = (np.split(scores, np.cumsum(clip_counts)[:-1]) for scores in clip_scores)
    assert classifier.gallery
    for label, log_probabilities, similarities, embeddings in zip(validation_set.labels, *split_scores, strict=True):
        yield Probe(
            person_id=int(label),
            person_index=int(label_map[label]),
            similarities=similarities,
            log_probabilities=None if is_held_out[label] else log_probabilities,
            embeddings=embeddings,
            centroids=classifier.gallery.centroids.numpy(),
        )


def cross_fit_probes(config: FitConfig, training_set: SpectrogramSet, validation_set: SpectrogramSet) -> list[Probe]:
    """Run the auxiliary fits, and return their validation scores.

    Args:
        config: The refit's configuration. Its `time_limit_s` covers all auxiliary fits together.
        training_set: The data to train on and to enrol from.
        validation_set: The data to score.

    Returns:
        The input of `fit_calibration`, or an empty list if there are too few people or a fit diverges.
    """
    if config.person_count < GROUP_COUNT:
        return []
    probes: list[Probe] = []
    try:
        for group_index in range(FIT_COUNT):
            probes += _generate_probes(config, training_set, validation_set, group_index)
    except DivergenceError:
        return []
    impostor_count = sum(probe.log_probabilities is None for probe in probes)
    return probes if 0 < impostor_count < len(probes) else []
