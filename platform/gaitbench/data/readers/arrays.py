"""NumPy, MATLAB and HDF5 files: a precomputed spectrogram, a CW signal, FMCW chirps or range profiles."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitbench.data.array_axes import build_signal
from gaitbench.data.array_files import AXIS_VARIABLES, StoredArray, open_arrays, select_array
from gaitbench.data.read_options import ReadOptions, parse_axes
from gaitbench.data.signals import Signal

SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")
PULSON_VARIABLES = {"rt_matrix", "fs_slow", "Rmin", "Rmax"}


def _add_pulson_options(arrays: Mapping[str, StoredArray], shape: tuple[int, ...], options: ReadOptions) -> ReadOptions:
    """Complete `options` from the scalars that PulsON's export script saves beside `rt_matrix` [range, time]."""
    scan_rate_hz, min_m, max_m = (float(arrays[name].load().item()) for name in ("fs_slow", "Rmin", "Rmax"))
    file_options = ReadOptions(
        axes="range,time",
        frame_rate_hz=scan_rate_hz,
        range_start_m=min_m,
        range_step_m=(max_m - min_m) / (shape[0] - 1),
    )
    return options.with_defaults(file_options)


def _add_axis_options(
    axis_vectors: Mapping[str, NDArray[Any]], shape: tuple[int, ...], options: ReadOptions
) -> ReadOptions:
    """Complete `options` from the vectors `velocity_mps` and `time_s` that are saved beside a spectrogram."""
    for name, vector in axis_vectors.items():
        if vector.ndim != 1 or abs(np.sign(np.diff(vector.astype(float))).sum()) != len(vector) - 1:
            raise ValueError(f"its {name} must be a monotonic vector")
    lengths = {name.partition("_")[0]: len(vector) for name, vector in axis_vectors.items()}
    for axes in [options.axes] if options.axes else ["velocity,time", "time,velocity"]:
        if all(lengths.get(axis, size) == size for axis, size in zip(parse_axes(axes), shape, strict=False)):
            break
    else:
        raise ValueError(f"the lengths of its {' and '.join(axis_vectors)} do not match the spectrogram's {shape}")
    if "time_s" in axis_vectors:
        frame_rate_hz = (lengths["time"] - 1) / float(np.ptp(axis_vectors["time_s"]))
        options = options.with_defaults(ReadOptions(frame_rate_hz=frame_rate_hz))
    return replace(options, axes=axes)


def read_recording(path: Path, options: ReadOptions) -> Signal:
    with open_arrays(path) as arrays:
        name, array = select_array(arrays, options.variable)
        if name == "rt_matrix" and arrays.keys() >= PULSON_VARIABLES and options.preprocessing_version != 1:
            options = _add_pulson_options(arrays, array.shape, options)
        axis_vectors = {
            name: np.squeeze(arrays[name].load()) for name in AXIS_VARIABLES if name in arrays and arrays[name].size > 1
        }
    if name == "spectrogram_db":
        options = options.with_defaults(ReadOptions(value_scale="db"))
    shape = np.squeeze(array).shape
    if options.axes:
        is_spectrogram = "velocity" in options.axes
    else:
        is_real_matrix = not np.iscomplexobj(array) and (options.frame_rate_hz or not options.samples_per_chirp)
        is_stft = "velocity_mps" in axis_vectors and not options.samples_per_chirp
        is_spectrogram = len(shape) == 2 and bool(is_real_matrix or is_stft)
    if is_spectrogram and axis_vectors:
        options = _add_axis_options(axis_vectors, shape, options)
    return build_signal(array, options, axis_vectors.get("velocity_mps"))
