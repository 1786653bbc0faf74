"""`enroll`: adds people to a bundle's gallery and removes them, without training."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gaitbench.data.conditions import find_name, format_names
from gaitbench.data.recording import Dataset, Recording
from gaitbench.errors import UserError
from gaitbench.inference.datasets import load_recording
from gaitbench.parallel import map_parallel
from gaitbench.progress import Progress
from gaitbench.training.bundle import Bundle
from gaitbench.training.clips import SpectrogramSet


def validate_new_name(bundle: Bundle, person: str) -> str:
    """Return the name `person` as it is stored, or raise `UserError` if it is empty or `bundle` has it."""
    name = unicodedata.normalize("NFC", person.strip())
    if not name:
        raise UserError("--person is empty.")
    if find_name(name, bundle.metadata.people):
        raise UserError(f"--person {name!r}: the bundle has it already. Choose another name.")
    return name


def select_new_people(bundle: Bundle, dataset: Dataset, progress: Progress) -> list[Recording]:
    """Return the recordings in `dataset` of the people who are not in `bundle`."""
    existing = dict.fromkeys(
        person for person in dataset.group_by_person() if find_name(person, bundle.metadata.people)
    )
    recordings = [recording for recording in dataset.recordings if recording.person not in existing]
    if not recordings:
        raise UserError(f"Everybody in {dataset.name} is in the bundle already. To enrol one again, add --remove NAME.")
    if existing:
        progress.note(f"Left as they are, as the bundle has them already: {format_names(list(existing))}.")
    return recordings


def add_people(bundle: Bundle, recordings: Sequence[Recording], progress: Progress) -> Bundle:
    """Return `bundle` with a template for each person of `recordings`, none of whom it has yet."""
    labels = {person: index for index, person in enumerate(dict.fromkeys(r.person for r in recordings))}
    loaded = map_parallel("Recordings", lambda recording: load_recording(recording, bundle), recordings, progress)
    spectrogram_set = SpectrogramSet([item.db for item in loaded], np.array([labels[r.person] for r in recordings]))
    fingerprints = bundle.metadata.training_fingerprints
    if fingerprints is not None:
        fingerprints = tuple(sorted({*fingerprints, *(value for item in loaded for value in item.fingerprints)}))
    metadata = replace(bundle.metadata, people=(*bundle.metadata.people, *labels), training_fingerprints=fingerprints)
    return replace(bundle, classifier=bundle.classifier.enroll_people(spectrogram_set), metadata=metadata)


def remove_people(bundle: Bundle, names: Sequence[str]) -> Bundle:
    """Return `bundle` without the names and the templates of the people `names`."""
    people, gallery, removed = bundle.metadata.people, bundle.classifier.gallery, set()
    assert gallery
    for name in names:
        person = find_name(name, people)
        if person is None:
            raise UserError(f"--remove {name!r}: the bundle has no such person. Choose from {format_names(people)}.")
        removed.add(person)
    indices = [index for index, person in enumerate(people) if person not in removed]
    gallery = replace(gallery, centroids=gallery.centroids[indices])
    return replace(
        bundle,
        classifier=replace(bundle.classifier, gallery=gallery, by_gallery=True),
        metadata=replace(bundle.metadata, people=tuple(people[index] for index in indices)),
    )
