"""Interprets an array as a spectrogram, a CW signal, FMCW chirps or range profiles, by the names of its axes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitbench.data import precomputed, signals
from gaitbench.data.read_options import ReadOptions, parse_axes
from gaitbench.radar import diagnostics
from gaitbench.radar.grid import Floats

FMCW_AXIS_ORDER = ("antenna", "frame", "chirp", "transmitter", "sample")


def _infer_axes(array: NDArray[Any], options: ReadOptions) -> list[str]:
    """Return the axis names of a vector or matrix, where `options` and the content leave only one interpretation."""
    is_checked = options.preprocessing_version != 1
    if array.ndim == 1:
        return ["sample"]
    if array.ndim != 2:
        raise ValueError(
            f"its array has shape {array.shape}; name each axis in axes, such as frame,antenna,chirp,sample"
        )
    if np.iscomplexobj(array):
        is_spectrogram = options.velocity_step_mps and not options.samples_per_chirp
    else:
        is_spectrogram = not options.samples_per_chirp or (options.frame_rate_hz and not options.loops)
    if is_spectrogram:
        if is_checked:
            precomputed.check_orientation(array, options)
        return ["velocity", "time"]
    if not options.samples_per_chirp:
        raise ValueError(
            f"its complex matrix of shape {array.shape} is ambiguous; set samples_per_chirp for FMCW chirps,"
            " velocity_step_mps for an STFT, or axes (time,range for range profiles; antenna,sample for antennas)"
        )
    if options.samples_per_chirp not in array.shape:
        raise ValueError(
            f"its shape {array.shape} contradicts samples_per_chirp {options.samples_per_chirp};"
            " if each row is an antenna, set axes to antenna,sample"
        )
    has_chirp_rows = options.samples_per_chirp == array.shape[1]
    if is_checked and diagnostics.is_range_transformed(array if has_chirp_rows else array.T):
        range_axes, chirp_axes = ("time,range", "chirp,sample") if has_chirp_rows else ("range,time", "sample,chirp")
        raise ValueError(f"it looks like range profiles; set axes to {range_axes}, or to {chirp_axes} for FMCW chirps")
    return ["chirp", "sample"] if has_chirp_rows else ["sample", "chirp"]


def _reorder_axes(array: NDArray[Any], axes: list[str], order: tuple[str, ...]) -> NDArray[Any]:
    """Return `array` with one axis per name in `order`: of length 1 if `axes` lacks it, and merged if it repeats."""
    permutation = sorted(range(len(axes)), key=lambda index: order.index(axes[index]))
    shape = [math.prod(size for size, axis in zip(array.shape, axes, strict=True) if axis == name) for name in order]
    return array.transpose(permutation).reshape(shape)


def _set_from_shape(options: ReadOptions, name: str, size: int) -> ReadOptions:
    if getattr(options, name) not in (None, size):
        raise ValueError(f"its shape gives {name} {size}, which contradicts {name} {getattr(options, name)}")
    changes: dict[str, Any] = {name: size}
    return replace(options, **changes)


def _build_raw_signal(array: NDArray[Any], axes: list[str], options: ReadOptions) -> signals.Signal:
    cube = _reorder_axes(array, axes, FMCW_AXIS_ORDER)
    antenna_count, _, chirp_count, transmitter_count, sample_count = cube.shape
    if "chirp" in axes:
        options = _set_from_shape(options, "samples_per_chirp", sample_count)
        if "transmitter" in axes:
            options = _set_from_shape(options, "transmitters", transmitter_count)
        if "frame" in axes:
            loop_count = chirp_count * transmitter_count // (options.transmitters or 1)
            options = _set_from_shape(options, "loops", loop_count)
    elif "frame" in axes and not options.samples_per_chirp:
        options = _set_from_shape(options, "samples_per_burst", sample_count)
    samples = cube.reshape(antenna_count, -1)
    if options.samples_per_chirp:
        return signals.build_fmcw_signal(samples, options)
    return signals.build_cw_signal(samples, options)


def build_signal(array: NDArray[Any], options: ReadOptions, velocity_mps: Floats | None = None) -> signals.Signal:
    """Build the signal in `array`.

    Args:
        array: The values, with or without axes of length 1.
        options: `axes` names the axes. It is optional for a vector, and for a matrix of chirps or [velocity, time].
        velocity_mps: The velocity of each row of a spectrogram, if the file contains it.
    """
    axes = parse_axes(options.axes) if options.axes else []
    if len(axes) != array.ndim:
        array = np.squeeze(array)
    axes = axes or _infer_axes(array, options)
    if len(axes) != array.ndim:
        raise ValueError(f"axes {options.axes!r} names {len(axes)} axes, but its array has shape {array.shape}")
    if "velocity" in axes:
        values = _reorder_axes(array, axes, ("antenna", "velocity", "time"))
        return precomputed.build_spectrogram(values, options, velocity_mps)
    if "range" in axes:
        return signals.build_range_time_signal(_reorder_axes(array, axes, ("antenna", "time", "range")), options)
    return _build_raw_signal(array, axes, options)
