"""Reads a single file, outside any data set."""

from pathlib import Path

from gaitbench.data import readers
from gaitbench.data.cache import compute_spectrograms
from gaitbench.data.layouts import manifest
from gaitbench.data.read_options import NO_OPTIONS, SELECTOR_NAMES, ReadOptions
from gaitbench.data.recording import Recording
from gaitbench.errors import UserError
from gaitbench.radar.grid import Spectrogram

ManifestCache = dict[Path, dict[Path, list[ReadOptions]]]
"""Parsed manifests: by directory and then by file, the options of each row that lists the file."""


def _index_manifest(directory: Path) -> dict[Path, list[ReadOptions]]:
    dataset = manifest.scan_directory(directory) if (directory / manifest.NAME).is_file() else None
    rows_by_path: dict[Path, list[ReadOptions]] = {}
    for recording in dataset.recordings if dataset else []:
        assert isinstance(recording.source, Path)
        rows_by_path.setdefault(recording.source.resolve(), []).append(recording.options)
    return rows_by_path


def _select_row(rows: list[ReadOptions], options: ReadOptions) -> ReadOptions:
    """Return the row whose selectors match those of `options`, or the fields common to all `rows` if none does."""
    selectors = options.get_selectors()
    matching_rows = {row for row in rows if (row.get_selectors() | selectors) == (selectors | row.get_selectors())}
    if len(matching_rows) == 1:
        return matching_rows.pop()
    names = [name for name in SELECTOR_NAMES if len({getattr(row, name) for row in matching_rows}) > 1]
    if unset_names := [name for name in names if name not in selectors]:
        raise ValueError(
            f"{manifest.NAME} lists {len(matching_rows)} recordings in it; set {' or '.join(unset_names)} to select one"
        )
    common_fields = set.intersection(*(set(row.to_dict().items()) for row in matching_rows or rows))
    return ReadOptions(**dict(common_fields))


def _find_manifest_options(path: Path, options: ReadOptions, manifest_cache: ManifestCache) -> ReadOptions:
    """Look `path` up in the recordings.csv of its directory, or of one of the two parent directories."""
    for directory in path.resolve().parents[:3]:
        if directory not in manifest_cache:
            manifest_cache[directory] = _index_manifest(directory)
        if rows := manifest_cache[directory].get(path.resolve()):
            return _select_row(rows, options)
    return NO_OPTIONS


def resolve_read_options(path: Path, options: ReadOptions, manifest_cache: ManifestCache) -> ReadOptions:
    """Complete `options` for `path` from a manifest, and then from sidecar files."""
    try:
        return readers.prepare_options(
            path, options.with_defaults(_find_manifest_options(path, options, manifest_cache))
        )
    except (ValueError, OSError) as error:
        raise UserError(f"{path}: {error}.") from error


def compute_recording_spectrogram(recording: Recording, window_size: int) -> Spectrogram:
    """Read `recording` without the cache. `window_size` is in milliseconds."""
    try:
        return next(iter(compute_spectrograms(recording, [window_size])[0].values()))
    except ValueError as error:
        raise UserError(f"{recording.file}: {error}.") from error


def compute_spectrogram(path: Path, options: ReadOptions, window_size: int) -> Spectrogram:
    """Read `path` with resolved `options`, as `compute_recording_spectrogram` does."""
    return compute_recording_spectrogram(Recording(str(path), "", path, options=options), window_size)
