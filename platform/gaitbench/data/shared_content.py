"""Reports recordings that share content: identical arrays, overlapping cuts and augmented copies of one walk."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from statistics import median_low
from typing import TYPE_CHECKING

from gaitbench.data.cache import DEFAULT_WINDOW_SIZE
from gaitbench.data.groups import GROUP_REMEDY, count_groups, partition_by_keys
from gaitbench.data.recording import Recording
from gaitbench.file_io import read_json, write_json
from gaitbench.hashing import compute_hash

if TYPE_CHECKING:
    from gaitbench.data.spectrograms import CohortSpectrograms

DETECTOR_VERSION = 1
"""Increment it when the detector's results change, which invalidates the cached ones."""
MAX_ROWS, MAX_FRAME_RATE_HZ = 64, 40
MIN_CORRELATION = 0.6
"""For the lower confidence bound. Different real walks reach about 0.4, and copies with 3 dB of noise 0.75."""
MIN_RESIZED_CORRELATION = 0.75
"""Higher, because resizing to one shape also aligns the steps of two different walks."""
MAX_RESIZE_FACTOR = 4
MIN_THUMBNAIL_FRAMES = 128
MAX_FILES_SHOWN = 8


def _find_copies_on_common_grid(
    recordings: Sequence[Recording], spectrograms: CohortSpectrograms, group_indices: list[int]
) -> set[tuple[int, int]]:
    from gaitbench.data.copy_detection import find_copies  # It imports SciPy, which a cached result does not need.

    time_scale = min(1, MAX_FRAME_RATE_HZ / spectrograms.grid.frame_rate_hz)
    row_count = min(MAX_ROWS, len(spectrograms.grid.velocity_mps))
    shapes = [(max(1, round(spectrograms.frame_counts[r.id] * time_scale)), row_count) for r in recordings]
    return find_copies(
        lambda index: spectrograms.load(recordings[index], DEFAULT_WINDOW_SIZE), shapes, group_indices, MIN_CORRELATION
    )


def _find_resized_copies(
    recordings: Sequence[Recording], spectrograms: CohortSpectrograms, group_indices: list[int]
) -> set[tuple[int, int]]:
    """Compare thumbnails of one shape, since the manifest may not state that a resized copy has another grid."""
    from gaitbench.data.copy_detection import find_copies

    frame_counts = [spectrograms.frame_counts[recording.id] for recording in recordings]
    if len(set(frame_counts)) == len(set(spectrograms.source_grids.values())) == 1:
        return set()
    median_frames = median_low(frame_counts)
    frame_count = min(median_frames, max(MIN_THUMBNAIL_FRAMES, median_frames // 2))
    indices = [
        index
        for index, count in enumerate(frame_counts)
        if frame_count / MAX_RESIZE_FACTOR <= count <= median_frames * MAX_RESIZE_FACTOR
    ]
    pairs = find_copies(
        lambda index: spectrograms.cache.load(recordings[indices[index]], DEFAULT_WINDOW_SIZE).db,
        [(frame_count, min(MAX_ROWS, len(spectrograms.grid.velocity_mps)))] * len(indices),
        [group_indices[index] for index in indices],
        MIN_RESIZED_CORRELATION,
    )
    return {(indices[first], indices[second]) for first, second in pairs}


def _find_copies_with_cache(recordings: Sequence[Recording], spectrograms: CohortSpectrograms) -> list[tuple[int, int]]:
    """Return the index pairs of `recordings` that share content across groups."""
    first_indices: dict[Hashable, int] = {}
    group_indices = [first_indices.setdefault(r.group_key, index) for index, r in enumerate(recordings)]
    inputs = [(spectrograms.content_hashes[r.id], r.id, r.options.to_dict()) for r in recordings]
    key = compute_hash(DETECTOR_VERSION, inputs, group_indices, spectrograms.grid.to_dict())
    path = spectrograms.cache.root / "shared-content" / f"{key}.json"
    with suppress(OSError, ValueError):  # A missing or corrupt entry is computed again.
        return [(first, second) for first, second in read_json(path)]
    pairs = _find_copies_on_common_grid(recordings, spectrograms, group_indices)
    pairs |= _find_resized_copies(recordings, spectrograms, group_indices)
    write_json(path, sorted(pairs))
    return sorted(pairs)


def _describe_copies(copies: list[Recording]) -> str:
    names = [recording.description for recording in copies[:MAX_FILES_SHOWN]]
    if len(copies) > MAX_FILES_SHOWN:
        names.append(f"{len(copies) - MAX_FILES_SHOWN} more")
    cause = f"{', '.join(names[:-1])} and {names[-1]} share content, as copies or overlapping cuts of one walk do"
    people = sorted({recording.person for recording in copies})
    if len(people) > 1:
        return f"{cause}, but are labelled {', '.join(people[:MAX_FILES_SHOWN])}; remove or relabel the wrong ones"
    return f"{cause}; keep only one, or {GROUP_REMEDY}"


def list_shared_content_problems(recordings: Sequence[Recording], spectrograms: CohortSpectrograms) -> list[str]:
    """Return a problem for each set of recordings that share content and are not in one group.

    Args:
        recordings: The recordings to compare with each other.
        spectrograms: Their spectrograms. The result is cached under the root of its cache.
    """
    if len(recordings) < 2:
        return []
    links: dict[str, list[Hashable]] = defaultdict(list)
    for pair in _find_copies_with_cache(recordings, spectrograms):
        for index in pair:
            links[recordings[index].id].append(pair)
    components = partition_by_keys(recordings, lambda r: [spectrograms.content_hashes[r.id], *links[r.id]])
    return [_describe_copies(copies) for copies in components if count_groups(copies) > 1]
