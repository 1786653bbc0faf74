"""`calibrate`: fits a bundle's thresholds and probabilities to a user's own recordings."""

import math
from dataclasses import replace

from gaitbench.data.conditions import find_name
from gaitbench.data.groups import count_groups
from gaitbench.data.recording import Dataset
from gaitbench.errors import UserError
from gaitbench.inference.datasets import score_unseen_recordings
from gaitbench.progress import Progress
from gaitbench.training.bundle import Bundle
from gaitbench.training.calibration_fitting import Probe, refit_calibration

MIN_RECOMMENDED_STRANGERS = 5


def calibrate_bundle(bundle: Bundle, dataset: Dataset, false_accept_rate: float, progress: Progress) -> Bundle:
    """Return `bundle` with a calibration that is fitted to the recordings of `dataset` that it was not trained on.

    Args:
        bundle: The model.
        dataset: The result of `open_labelled_dataset`. Its people who are not in `bundle` set the threshold.
        false_accept_rate: The fraction of their recordings that the default threshold accepts.
        progress: Receives progress updates and notes.
    """
    metadata, gallery = bundle.metadata, bundle.classifier.gallery
    assert gallery
    person_ids = {person: index for index, person in enumerate(dataset.group_by_person())}
    if all(find_name(person, metadata.people) for person in person_ids):
        raise UserError(
            f"Everybody in {dataset.name} is in the bundle, but a threshold is set from strangers. Add recordings of"
            " people who are not in it."
        )
    scored = score_unseen_recordings(bundle, dataset, metadata.training_fingerprints or (), progress)
    strangers = [item.recording for item in scored if item.label is None]
    if count_groups(strangers) < math.ceil(1 / false_accept_rate):
        raise UserError(
            f"--strangers-accepted {false_accept_rate:g} needs {math.ceil(1 / false_accept_rate)} recordings of"
            f" strangers, but {dataset.name} has {count_groups(strangers)}. Add recordings, or raise the rate."
        )
    if len(strangers) == len(scored) and not bundle.calibration:
        raise UserError("The bundle has no calibration yet, so --data also needs new recordings of its own people.")
    stranger_count = len({recording.person for recording in strangers})
    if stranger_count < MIN_RECOMMENDED_STRANGERS:
        progress.note(f"The rate for other strangers can differ widely, since --data has only {stranger_count}.")
    probes = [
        Probe(
            person_id=person_ids[item.recording.person],
            person_index=-1 if item.label is None else item.label,
            similarities=item.scores.similarities,
            log_probabilities=item.scores.log_probabilities,
            embeddings=item.scores.embeddings,
            centroids=gallery.centroids.numpy(),
        )
        for item in scored
    ]
    calibration = refit_calibration(
        bundle.calibration,
        known=[probe for probe in probes if probe.person_index >= 0],
        strangers=[probe for probe in probes if probe.person_index < 0],
        false_accept_rate=false_accept_rate,
    )
    fingerprints = tuple(sorted({fingerprint for item in scored for fingerprint in item.fingerprints}))
    return replace(bundle, calibration=calibration, metadata=replace(metadata, calibration_fingerprints=fingerprints))
