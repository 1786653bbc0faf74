"""A cohort's spectrograms, on one grid."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gaitbench.data.cache import DEFAULT_WINDOW_SIZE, SpectrogramCache
from gaitbench.data.loading import raise_if_problems
from gaitbench.data.recording import Recording
from gaitbench.data.resolution import list_resolution_problems
from gaitbench.data.shared_content import list_shared_content_problems
from gaitbench.data.signals import MIN_ROWS
from gaitbench.progress import LOGGING_PROGRESS, Progress
from gaitbench.radar.grid import Floats, Grid, find_common_grid, resample_to_grid


@dataclass(frozen=True, kw_only=True)
class CohortSpectrograms:
    """A handle to cached spectrograms, which holds none of them in memory."""

    grid: Grid
    has_variable_window: bool
    """Whether the STFT window size can vary, which requires that every recording is a raw signal."""
    frame_counts: dict[str, int]
    """The number of frames on `grid`, by recording ID."""
    content_hashes: dict[str, str]
    """The hash of the decoded spectrogram, by recording ID. A raw signal's is at the default window size."""
    source_grids: dict[str, Grid] = field(default_factory=dict)
    """The grid before resampling, by recording ID."""
    cache: SpectrogramCache

    def load(self, recording: Recording, window_size: int) -> Floats:
        """Read the spectrogram of `recording` at `window_size` from the cache: [frames, rows] on `grid`, in dB."""
        return resample_to_grid(self.cache.load(recording, window_size), self.grid).db


def compute_content_hash(db: Floats) -> str:
    """Hash the shape and the values of the spectrogram `db`."""
    content_hash = hashlib.sha256(str(db.shape).encode())
    content_hash.update(np.ascontiguousarray(db, np.float32).data)
    return content_hash.hexdigest()


def index_spectrograms(recordings: Sequence[Recording], cache: SpectrogramCache) -> CohortSpectrograms:
    """Find the common grid, frame counts and content hashes of `recordings`, which `cache` has ingested.

    Raises:
        UserError: The recordings' velocity ranges have too few rows in common.
    """
    distinct_grids: dict[Grid, Grid] = {}
    source_grids, frame_counts, content_hashes = {}, {}, {}
    for recording in recordings:
        spectrogram = cache.load(recording, DEFAULT_WINDOW_SIZE)
        source_grids[recording.id] = distinct_grids.setdefault(spectrogram.grid, spectrogram.grid)
        frame_counts[recording.id] = len(spectrogram.db)
        content_hashes[recording.id] = compute_content_hash(spectrogram.db)
    grid = find_common_grid(set(distinct_grids))
    if len(grid.velocity_mps) < MIN_ROWS:
        raise_if_problems(
            [f"the recordings have fewer than {MIN_ROWS} velocity rows in common; check velocity_step_mps"]
        )
    for recording in recordings:
        if source_grids[recording.id].frame_rate_hz != grid.frame_rate_hz:
            frame_counts[recording.id] = len(resample_to_grid(cache.load(recording, DEFAULT_WINDOW_SIZE), grid).db)
    return CohortSpectrograms(
        grid=grid,
        has_variable_window=all(map(cache.is_raw, recordings)),
        frame_counts=frame_counts,
        content_hashes=content_hashes,
        source_grids=source_grids,
        cache=cache,
    )


def load_spectrograms(
    recordings: Sequence[Recording],
    window_sizes: Sequence[int],
    cache: SpectrogramCache,
    progress: Progress = LOGGING_PROGRESS,
) -> CohortSpectrograms:
    """Compute the spectrograms that are not cached, find their common grid, and check that they can be split.

    Args:
        recordings: The cohort's recordings.
        window_sizes: The STFT window sizes to compute for raw signals, in samples.
        cache: Stores the spectrograms.
        progress: Receives progress updates and notes.

    Raises:
        UserError: A recording is unreadable, recordings of different groups share content, or their resolution
            identifies the people.
    """
    # The checks use the default window size, so that their result does not depend on the search space.
    errors = cache.ingest(recordings, sorted({*window_sizes, DEFAULT_WINDOW_SIZE}), progress)
    raise_if_problems([f"{file}: {cause}" for file, cause in errors.items()])
    spectrograms = index_spectrograms(recordings, cache)
    raise_if_problems(
        list_resolution_problems(recordings, spectrograms) + list_shared_content_problems(recordings, spectrograms)
    )
    grid = spectrograms.grid
    if any(source_grid != grid for source_grid in spectrograms.source_grids.values()):
        progress.note(
            f"The recordings' resolutions differ, so all are resampled to the coarsest: {len(grid.velocity_mps)} rows"
            f" of {grid.velocity_step_mps:.3g} m/s at {grid.frame_rate_hz:g} frames a second."
        )
    return spectrograms
