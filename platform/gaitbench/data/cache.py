"""The spectrogram cache, keyed by file digest, read options and window size."""

import hashlib
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gaitbench.data import readers
from gaitbench.data.recording import Recording
from gaitbench.file_io import read_json, write_atomically, write_json
from gaitbench.hashing import compute_hash
from gaitbench.parallel import map_parallel
from gaitbench.progress import Progress
from gaitbench.radar.grid import Grid, PowerSpectrogram, SignalInfo, Spectrogram
from gaitbench.radar.levels import apply_level_reference

if TYPE_CHECKING:
    from gaitbench.data.signals import Signal

PREPROCESSING_VERSION = 2
"""Increment it when a reader or the signal chain changes its output."""
DEFAULT_WINDOW_SIZE = 128
MIN_FILE_AGE_NS = 2 * 10**9


def read_signal(recording: Recording) -> Signal:
    """Decode `recording`, without applying the signal chain."""
    source = recording.source
    return readers.read_recording(source, recording.options) if isinstance(source, Path) else source()


def compute_spectrograms(
    recording: Recording, window_sizes: Sequence[int]
) -> tuple[dict[int | None, Spectrogram], int]:
    """Decode `recording` and apply the signal chain.

    Returns:
        A spectrogram per window size, or one under the key None if the format fixes the window; and the last
        preprocessing version in which this output changed.

    Raises:
        ValueError: If the recording cannot be read. The message is the cause.
    """
    source, options = recording.source, recording.options
    spectrograms: dict[int | None, Spectrogram]
    try:
        with np.errstate(all="ignore"):
            signal = read_signal(recording)
            if isinstance(signal, Spectrogram):
                spectrograms = {None: signal}
            elif isinstance(signal, PowerSpectrogram):
                spectrograms = {None: apply_level_reference(signal, options.level_reference)}
            else:
                spectrograms = {
                    size: signal.compute_spectrogram(size, options.level_reference) for size in window_sizes
                }
    except ValueError:
        raise
    except Exception as error:  # Each format's library raises different exception types for a corrupt file.
        raise ValueError(f"it is damaged, or has the wrong suffix ({type(error).__name__}: {error})") from error
    if not all(np.isfinite(spectrogram.db).all() for spectrogram in spectrograms.values()):
        raise ValueError("its values are too large for float32; is it damaged?")
    has_new_level = not isinstance(signal, Spectrogram) and options.level_reference != "peak"
    has_new_options = isinstance(source, Path) and options.differs_from_version_1(source.suffix.lower())
    # Version 1 made none of the corrections that the notes report.
    return spectrograms, 2 if has_new_level or has_new_options or signal.info.notes else 1


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class SpectrogramCache:
    root: Path

    @property
    def directory(self) -> Path:
        return self.root / f"v{PREPROCESSING_VERSION}"

    def compute_digests(self, paths: Sequence[Path], progress: Progress) -> list[str]:
        """Return a digest per recording in `paths`: its SHA-256, or a hash of all its files' if it has several."""
        file_groups = [[path, *readers.list_data_files(path)] for path in paths]
        file_digests = iter(self._hash_files([path for group in file_groups for path in group], progress))
        digest_groups = [list(islice(file_digests, len(group))) for group in file_groups]
        return [group[0] if len(group) == 1 else compute_hash(*group) for group in digest_groups]

    def _hash_files(self, paths: Sequence[Path], progress: Progress) -> list[str]:
        """Return each file's SHA-256. A file is hashed again only if its size, inode or a timestamp has changed."""
        index_path = self.directory / "digests.json"
        digest_by_key: dict[str, str] = read_json(index_path) if index_path.exists() else {}
        now_ns, stats = time.time_ns(), [path.stat() for path in paths]
        keys = [f"{s.st_dev}:{s.st_ino}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in stats]
        unhashed_paths = {key: path for key, path in zip(keys, paths, strict=True) if key not in digest_by_key}
        if unhashed_paths:
            new_digests = map_parallel("Checksums", _hash_file, list(unhashed_paths.values()), progress)
            digest_by_key |= zip(unhashed_paths, new_digests, strict=True)
            # A recently modified file could change again within the resolution of its timestamp.
            recent_keys = {
                key for key, stat in zip(keys, stats, strict=True) if now_ns - stat.st_ctime_ns < MIN_FILE_AGE_NS
            }
            write_json(index_path, {key: digest for key, digest in digest_by_key.items() if key not in recent_keys})
        return [digest_by_key[key] for key in keys]

    def _get_entry_path(self, recording: Recording, window_size: int | None) -> Path:
        return self.directory / f"{compute_hash(recording.digest, recording.options.to_dict(), window_size)}.npz"

    def is_raw(self, recording: Recording) -> bool:
        """Return whether the window size of an ingested `recording` can be chosen."""
        return not self._get_entry_path(recording, None).exists()

    def get_preprocessing_version(self, recording: Recording) -> int:
        """Return the last PREPROCESSING_VERSION in which the output for an ingested `recording` changed."""
        try:
            return int(read_json(self._get_version_path(recording)))
        except OSError, ValueError:
            return self._compute_and_store(recording, [DEFAULT_WINDOW_SIZE])[1]

    def _get_version_path(self, recording: Recording) -> Path:
        return self._get_entry_path(recording, None).with_suffix(".version.json")

    def _compute_and_store(
        self, recording: Recording, window_sizes: Sequence[int]
    ) -> tuple[dict[int | None, Spectrogram], int]:
        spectrograms, version = compute_spectrograms(recording, window_sizes)
        with write_atomically(self._get_version_path(recording)) as temp_path:
            temp_path.write_text(str(version))
        for window_size, spectrogram in spectrograms.items():
            info: dict[str, Any] = {
                "notes": np.array(spectrogram.info.notes, str),
                "max_speed_mps": spectrogram.info.max_speed_mps,
            }
            entry_path = self._get_entry_path(recording, window_size)
            with write_atomically(entry_path) as temp_path, temp_path.open("wb") as file:
                np.savez(file, db=spectrogram.db, **(spectrogram.grid.to_dict() | info))
        return spectrograms, version

    def ingest(
        self, recordings: Sequence[Recording], window_sizes: Sequence[int], progress: Progress
    ) -> dict[str, str]:
        """Compute and store the missing spectrograms, with one recording per core in memory at a time.

        Returns:
            The error message of each unreadable recording, by its `description`.
        """

        def is_cached(recording: Recording) -> bool:
            entry_paths = (self._get_entry_path(recording, window_size) for window_size in window_sizes)
            return not self.is_raw(recording) or all(path.exists() for path in entry_paths)

        def try_ingest(recording: Recording) -> str | None:
            try:
                self._compute_and_store(recording, window_sizes)
            except ValueError as error:
                return str(error)
            return None

        missing = [recording for recording in recordings if not is_cached(recording)]
        errors = map_parallel("Spectrograms", try_ingest, missing, progress) if missing else []
        return {recording.description: error for recording, error in zip(missing, errors, strict=True) if error}

    def load(self, recording: Recording, window_size: int) -> Spectrogram:
        """Return the cached spectrogram, recomputing it if the entry is missing or corrupt."""
        entry_path = self._get_entry_path(recording, window_size if self.is_raw(recording) else None)
        try:
            with np.load(entry_path) as entry:
                info = SignalInfo(notes=tuple(entry["notes"].tolist()), max_speed_mps=float(entry["max_speed_mps"]))
                return Spectrogram(entry["db"], Grid.from_dict(entry), info)
        except OSError, EOFError, ValueError, zipfile.BadZipFile:
            return next(iter(self._compute_and_store(recording, [window_size])[0].values()))
