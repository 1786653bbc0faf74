"""Reads and scores a labelled data set with a bundle, for `evaluate`, `calibrate` and `enroll`."""

import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

import numpy as np

from gaitbench.data.cache import DEFAULT_WINDOW_SIZE, SpectrogramCache, read_signal
from gaitbench.data.conditions import filter_dataset, fold_name, format_names
from gaitbench.data.fingerprints import compute_content_fingerprint, compute_file_fingerprint
from gaitbench.data.loading import open_dataset, raise_if_problems
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.recording import Dataset, Recording
from gaitbench.data.single_file import compute_recording_spectrogram
from gaitbench.data.spectrograms import compute_content_hash
from gaitbench.errors import UserError
from gaitbench.inference.loading import (
    get_window_size,
    map_to_bundle_grid,
    pin_read_options,
    read_with_bundle_defaults,
    resolve_files,
)
from gaitbench.parallel import map_parallel
from gaitbench.progress import LOGGING_PROGRESS, Progress
from gaitbench.radar.grid import Floats, resample_to_grid
from gaitbench.training.bundle import Bundle
from gaitbench.training.classifier import ClipScores

BATCH_SIZE = 128
"""The number of recordings whose spectrograms are in memory at a time."""


def open_labelled_dataset(
    data: str | Path, where: Sequence[str], read: ReadOptions, bundle: Bundle, progress: Progress
) -> Dataset:
    """List the recordings of `data` that pass the filters `where`, with the read options that `bundle` pins."""
    with tempfile.TemporaryDirectory() as directory:
        dataset = open_dataset(data, SpectrogramCache(Path(directory)), read, progress)
    raise_if_problems(dataset.problems)
    for note in dataset.notes:
        progress.note(f"{note}.")
    dataset, filters = filter_dataset(dataset, where)
    recordings = [
        replace(r, options=pin_read_options(r.file, read, bundle).with_defaults(r.options)) for r in dataset.recordings
    ]
    return replace(dataset, name=", ".join([dataset.name, *filters]), recordings=recordings)


def open_files(
    files: Sequence[str | Path], person: str, read: ReadOptions, bundle: Bundle, progress: Progress
) -> list[Recording]:
    """Return `files` as recordings of `person`, with their checksums."""
    recordings = resolve_files(files, read, bundle)
    with tempfile.TemporaryDirectory() as directory:
        digests = SpectrogramCache(Path(directory)).compute_digests([Path(r.file) for r in recordings], progress)
    return [replace(r, person=person, digest=digest) for r, digest in zip(recordings, digests, strict=True)]


@dataclass(frozen=True, kw_only=True)
class LoadedRecording:
    recording: Recording
    """With the options that it was read with."""
    db: Floats
    """[frames, rows] on the bundle's grid."""
    fingerprints: tuple[str, str]


def load_recording(recording: Recording, bundle: Bundle) -> LoadedRecording:
    """Read `recording` for `bundle`, and compute its fingerprints."""
    spectrogram, resolved = read_with_bundle_defaults(recording, bundle)
    db = map_to_bundle_grid(spectrogram, resolved, bundle)
    if get_window_size(bundle) != DEFAULT_WINDOW_SIZE:
        spectrogram = compute_recording_spectrogram(resolved, DEFAULT_WINDOW_SIZE)
    fingerprints = compute_file_fingerprint(resolved), compute_content_fingerprint(compute_content_hash(spectrogram.db))
    return LoadedRecording(recording=resolved, db=db, fingerprints=fingerprints)


@dataclass(frozen=True, kw_only=True)
class ScoredRecording:
    recording: Recording
    fingerprints: tuple[str, str]
    label: int | None
    """The person's index in the bundle, or None for a stranger."""
    scores: ClipScores
    noisy_log_probabilities: Sequence[Floats]
    """[clips, people] for each signal-to-noise ratio. A stranger has none."""


def _add_noise(loaded: LoadedRecording, bundle: Bundle, snr_db: Sequence[float]) -> list[Floats]:
    from gaitbench.radar.noise import add_noise  # It imports scipy.signal, which takes a second.

    recording, window_size = loaded.recording, get_window_size(bundle)
    rng = np.random.default_rng(int(loaded.fingerprints[0], 16))  # The noise depends on the file alone.
    spectrograms = [
        compute_recording_spectrogram(replace(recording, source=lambda signal=signal: signal), window_size)  # type: ignore[misc]
        for signal in add_noise(read_signal(recording), snr_db, window_size, rng)
    ]
    return [resample_to_grid(spectrogram, bundle.metadata.grid).db for spectrogram in spectrograms]


def _score_spectrograms(bundle: Bundle, spectrograms: Sequence[Floats]) -> list[ClipScores]:
    """Score all clips in shared batches, and return the scores of each spectrogram."""
    clip_counts = [len(bundle.classifier.clip_spec.get_start_frames(len(db))) for db in spectrograms]
    parts = (np.split(scores, np.cumsum(clip_counts)[:-1]) for scores in bundle.classifier.score_clips(spectrograms))
    return [ClipScores(*scores) for scores in zip(*parts, strict=True)]


def _score_batch(
    bundle: Bundle, recordings: Sequence[Recording], labels: dict[str, int], snr_db: Sequence[float]
) -> list[ScoredRecording]:
    def load_versions(recording: Recording) -> tuple[LoadedRecording, list[Floats]]:
        loaded = load_recording(recording, bundle)
        return loaded, _add_noise(loaded, bundle, snr_db) if snr_db and fold_name(recording.person) in labels else []

    batch = map_parallel("Recordings", load_versions, recordings, LOGGING_PROGRESS)
    scores = iter(_score_spectrograms(bundle, [db for loaded, noisy in batch for db in (loaded.db, *noisy)]))
    return [
        ScoredRecording(
            recording=recording,
            fingerprints=loaded.fingerprints,
            label=labels.get(fold_name(recording.person)),
            scores=next(scores),
            noisy_log_probabilities=[next(scores).log_probabilities for _ in noisy],
        )
        for recording, (loaded, noisy) in zip(recordings, batch, strict=True)
    ]


def score_unseen_recordings(
    bundle: Bundle, dataset: Dataset, seen: Collection[str], progress: Progress, snr_db: Sequence[float] = ()
) -> list[ScoredRecording]:
    """Score the recordings of `dataset`, except those that `bundle` was fitted on and the others of their groups.

    Args:
        bundle: The model.
        dataset: The result of `open_labelled_dataset`.
        seen: The fingerprints of the recordings to leave out.
        progress: Receives progress updates, and the names of the recordings that are left out.
        snr_db: The signal-to-noise ratios at which known people's recordings are scored too.
    """
    if bundle.metadata.training_fingerprints is None:
        progress.note(
            "This bundle does not list the recordings that it was trained on, so they cannot be detected."
            " If --data has any, the result is too optimistic."
        )
    seen, labels = set(seen), {fold_name(person): index for index, person in enumerate(bundle.metadata.people)}
    seen_groups = {r.group_key for r in dataset.recordings if compute_file_fingerprint(r) in seen}
    candidates = [recording for recording in dataset.recordings if recording.group_key not in seen_groups]
    scored: list[ScoredRecording] = []
    for batch in batched(candidates, BATCH_SIZE, strict=False):
        scored += _score_batch(bundle, batch, labels, snr_db)
        progress.update("Recordings", len(scored), len(candidates), f"{len(scored)} of {len(candidates)}")
    seen_groups |= {item.recording.group_key for item in scored if not seen.isdisjoint(item.fingerprints)}
    excluded = [recording.description for recording in dataset.recordings if recording.group_key in seen_groups]
    if len(excluded) == len(dataset.recordings):
        raise UserError(
            f"The bundle was trained, enrolled or calibrated on every recording of {dataset.name}. Pass new recordings."
        )
    if excluded:
        progress.note(
            f"Left out, as the bundle was trained, enrolled or calibrated on them: {len(excluded)} of"
            f" {len(dataset.recordings)} recordings ({format_names(excluded, 5)})."
        )
    scored = [item for item in scored if item.recording.group_key not in seen_groups]
    if strangers := sorted({item.recording.person for item in scored if item.label is None}):
        progress.note(f"These people are not in the bundle, and count as strangers: {format_names(strangers)}.")
    return scored
