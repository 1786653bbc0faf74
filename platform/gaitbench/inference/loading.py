"""Reads new recordings with a bundle's read options, and rejects those that are incompatible with its model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaitbench.data.cache import DEFAULT_WINDOW_SIZE
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.recording import Recording
from gaitbench.data.single_file import ManifestCache, compute_recording_spectrogram, resolve_read_options
from gaitbench.errors import UserError
from gaitbench.parallel import map_parallel
from gaitbench.progress import Progress
from gaitbench.radar.grid import Floats, Spectrogram, resample_to_grid
from gaitbench.training.bundle import Bundle

FORMAT_INDEPENDENT_OPTIONS = ("chain", "range_min_m", "range_max_m")
PINNED_OPTIONS = ("level_reference", "preprocessing_version")
"""Options that the model depends on. The bundle's values override a manifest's."""
PROCESSING_OPTIONS = (
    *FORMAT_INDEPENDENT_OPTIONS,
    *("swap_iq", "variable", "crop", "colormap", "axes", "value_scale", "zero_velocity_row", "flip_velocity"),
    *("samples_per_burst", "wav_channel"),
)
"""Options that no file contains. The others are radar parameters, which a file may contain."""
CHIRP_STRUCTURE_OPTIONS = ("transmitters", "loops")
MAX_RESOLUTION_RATIO = 1.5
MAX_MEAN_Z_SCORE = 4


def _select_options(options: Mapping[str, Any], names: Sequence[str]) -> ReadOptions:
    return ReadOptions(**{name: options[name] for name in names if name in options})


def _get_training_options(bundle: Bundle, suffix: str) -> Mapping[str, Any]:
    """Return the read options of the training files with `suffix`, or of another format if there were none."""
    options_by_suffix = bundle.metadata.read_options
    return options_by_suffix.get(suffix, next(iter(options_by_suffix.values()), {}))


def get_window_size(bundle: Bundle) -> int:
    """Return the STFT window that `bundle` was trained with, in milliseconds."""
    return bundle.classifier.settings.get("window_size", DEFAULT_WINDOW_SIZE)


def read_with_bundle_defaults(recording: Recording, bundle: Bundle) -> tuple[Spectrogram, Recording]:
    """Read `recording`, using the training radar's parameters only if it cannot be read without them.

    Returns:
        Its spectrogram, and the recording with the options that were used.
    """
    file_options, suffix = recording.options, Path(recording.file).suffix.lower()
    training_options = _get_training_options(bundle, suffix)

    def read_with_defaults(names: Sequence[str]) -> tuple[Spectrogram, Recording]:
        options = file_options.with_defaults(_select_options(training_options, names))
        if options.preprocessing_version == 1:
            options = options.emulate_version_1(suffix)
        resolved = replace(recording, options=options)
        return compute_recording_spectrogram(resolved, get_window_size(bundle)), resolved

    if suffix not in bundle.metadata.read_options:
        return read_with_defaults(FORMAT_INDEPENDENT_OPTIONS)
    try:
        # Without these, an array of interleaved or framed chirps would be read without error, at the wrong speed.
        return read_with_defaults(PROCESSING_OPTIONS + (() if suffix in (".bin", ".dat") else CHIRP_STRUCTURE_OPTIONS))
    except UserError:
        spectrogram, resolved = read_with_defaults(list(training_options))
    row_count, expected_row_count = spectrogram.db.shape[1], len(bundle.metadata.grid.velocity_mps)
    if resolved.options.velocity_step_mps != file_options.velocity_step_mps and row_count != expected_row_count:
        raise UserError(
            f"{recording.file} has {row_count} velocity rows and the model {expected_row_count}."
            " Pass --velocity-step-mps and --frame-rate-hz."
        )
    return spectrogram, resolved


def _compute_max_velocity_mps(options: ReadOptions) -> float:
    """Return the maximum unambiguous velocity, or infinity if `options` does not determine it."""
    interval_s = options.chirp_time_s and options.chirp_time_s * (options.transmitters or 1)
    rate_hz = 1 / interval_s if interval_s else options.sample_rate_hz
    if not (rate_hz and options.carrier_hz):
        return math.inf
    from gaitbench.radar.processing import compute_doppler_scale

    return rate_hz / 2 / compute_doppler_scale(options.carrier_hz)


def _describe_mismatch(spectrogram: Spectrogram, options: ReadOptions, bundle: Bundle) -> str | None:
    file_grid, grid, preprocessing = spectrogram.grid, bundle.metadata.grid, bundle.classifier.preprocessing
    step_mps = grid.velocity_step_mps * len(grid.velocity_mps) / preprocessing.velocity_bins
    rate_hz = grid.frame_rate_hz / preprocessing.frame_stride

    def get_velocity_range(velocity_mps: Sequence[float], limit_mps: float) -> tuple[float, float]:
        return max(min(velocity_mps), -limit_mps), min(max(velocity_mps), limit_mps)

    training_options = (ReadOptions(**stored_options) for stored_options in bundle.metadata.read_options.values())
    low, high = get_velocity_range(file_grid.velocity_mps, _compute_max_velocity_mps(options))
    required_low, required_high = get_velocity_range(
        grid.velocity_mps, min(map(_compute_max_velocity_mps, training_options), default=math.inf)
    )
    if low > required_low + step_mps or high < required_high - step_mps:
        return f"covers {low:.2f} to {high:.2f} m/s, and the model needs {required_low:.2f} to {required_high:.2f}"
    if file_grid.velocity_step_mps > MAX_RESOLUTION_RATIO * step_mps:
        return f"has rows {file_grid.velocity_step_mps:.3g} m/s apart, and the model needs {step_mps:.3g}"
    if file_grid.frame_rate_hz * MAX_RESOLUTION_RATIO < rate_hz:
        return f"has {file_grid.frame_rate_hz:.3g} frames a second, and the model needs {rate_hz:.3g}"
    mean = float(spectrogram.db.mean())
    if abs(mean - preprocessing.mean) > MAX_MEAN_Z_SCORE * preprocessing.std:
        return f"has values around {mean:.3g}, and the model was trained on values around {preprocessing.mean:.3g}"
    return None


def map_to_bundle_grid(spectrogram: Spectrogram, recording: Recording, bundle: Bundle) -> Floats:
    """Return the `spectrogram` of `recording` as [frames, rows] on the grid of `bundle`, if the model can use it."""
    if mismatch := _describe_mismatch(spectrogram, recording.options, bundle):
        raise UserError(f"{recording.file} cannot be mapped to the model's radar settings: it {mismatch}.")
    db, clip_spec = resample_to_grid(spectrogram, bundle.metadata.grid).db, bundle.classifier.clip_spec
    if len(db) < clip_spec.frame_count:
        raise UserError(
            f"{recording.file} lasts {spectrogram.duration_s:.2f} s, and the model needs {clip_spec.clip_s:g} s."
        )
    return db


def pin_read_options(file: str | Path, read_options: ReadOptions, bundle: Bundle) -> ReadOptions:
    """Return the `PINNED_OPTIONS` for `file`: those of the command's `read_options`, or else of `bundle`."""
    training_options = _get_training_options(bundle, Path(file).suffix.lower())
    return _select_options({**training_options, **read_options.to_dict()}, PINNED_OPTIONS)


def resolve_files(files: Sequence[str | Path], read_options: ReadOptions, bundle: Bundle) -> list[Recording]:
    """Return `files` as unlabelled recordings, with `read_options` completed from manifests and sidecar files."""
    if not files:
        raise UserError("Name one recording or more.")
    manifest_cache: ManifestCache = {}
    recordings = []
    for path in (Path(file).expanduser() for file in files):
        options = read_options.with_defaults(pin_read_options(path, read_options, bundle))
        recordings.append(Recording(str(path), "", path, options=resolve_read_options(path, options, manifest_cache)))
    return recordings


def load_spectrograms(
    files: Sequence[str | Path], read_options: ReadOptions, bundle: Bundle, progress: Progress
) -> list[Floats]:
    """Return each file as [frames, rows] on the bundle's grid."""

    def load_file(recording: Recording) -> Floats:
        return map_to_bundle_grid(*read_with_bundle_defaults(recording, bundle), bundle)

    recordings = resolve_files(files, read_options, bundle)
    if len(recordings) == 1:
        return [load_file(recordings[0])]
    return map_parallel("Recordings", load_file, recordings, progress)
