"""Validates precomputed spectrograms, and converts them to ascending velocity and dB or linear power."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitbench.data.read_options import ReadOptions
from gaitbench.data.signals import MAX_ROWS, MIN_ROWS, check_duration, require_finite
from gaitbench.radar import diagnostics
from gaitbench.radar.grid import Floats, Grid, PowerSpectrogram, SignalInfo, Spectrogram
from gaitbench.radar.levels import DYNAMIC_RANGE_DB

MAX_PLAUSIBLE_SPEED_MPS = 40


def check_orientation(values: NDArray[Any], options: ReadOptions) -> None:
    """Raise ValueError if `values` is evidently not [velocity, time]. It applies where `options.axes` is unset."""
    if not np.iscomplexobj(values) and diagnostics.has_rf_oscillation(values):
        raise ValueError(
            "its values oscillate like raw samples, and are no spectrogram; set axes to range,time or time,range for"
            " an impulse radar, or samples_per_chirp for FMCW"
        )
    max_speed_mps = len(values) / 2 * (options.velocity_step_mps or 0)
    levels = np.abs(values) if np.iscomplexobj(values) else values.astype(np.float32)
    if max_speed_mps > MAX_PLAUSIBLE_SPEED_MPS or len(values) > MAX_ROWS or diagnostics.is_time_first(levels):
        raise ValueError(
            f"its array of shape {values.shape} looks transposed; set axes to time,velocity if time comes first,"
            " and otherwise to velocity,time"
        )


def _get_value_scale(values: NDArray[Any], options: ReadOptions) -> str:
    if np.iscomplexobj(values):
        return "magnitude"
    if options.value_scale:
        return options.value_scale
    if values.dtype == np.uint8 or diagnostics.is_linear_scale(values):
        raise ValueError(
            f"its {values.dtype} values from {values.min():.3g} to {values.max():.3g} do not look like dB; set"
            " value_scale to magnitude or power if they are linear, to pixel for image levels of 0 to 255, or to db"
        )
    return "db"


def _compute_velocity_axis(row_count: int, options: ReadOptions, file_axis_mps: Floats | None) -> Floats:
    """Return the velocity of each stored row."""
    step_mps, zero_row = options.velocity_step_mps, options.zero_velocity_row
    sign = -1 if options.flip_velocity else 1
    if file_axis_mps is None or (step_mps and options.preprocessing_version == 1):
        assert step_mps
        if zero_row is not None and zero_row >= row_count:
            raise ValueError(f"zero_velocity_row is {zero_row}, but its rows are 0 to {row_count - 1}")
        return sign * (np.arange(row_count) - (row_count // 2 if zero_row is None else zero_row)) * step_mps
    axis_mps = sign * file_axis_mps.astype(float)
    return axis_mps * (step_mps / abs(np.median(np.diff(axis_mps)))) if step_mps else axis_mps


def build_spectrogram(
    values: NDArray[Any], options: ReadOptions, file_axis_mps: Floats | None = None
) -> Spectrogram | PowerSpectrogram:
    """Build a spectrogram from an array in dB, in linear units or complex.

    Args:
        values: [antennas, velocity, time]. The antennas' power is averaged.
        options: The rates, `value_scale`, `zero_velocity_row` and `flip_velocity`.
        file_axis_mps: The velocity of each row, if the file contains it.
    """
    _, row_count, frame_count = values.shape
    if not MIN_ROWS <= row_count <= MAX_ROWS or frame_count < 2:
        raise ValueError(
            f"its shape is {values.shape[1:]}; a spectrogram has {MIN_ROWS} to {MAX_ROWS} velocity rows × time"
        )
    step_names = ("velocity_step_mps",) if file_axis_mps is None else ()
    frame_rate_hz, *_ = options.require_fields("frame_rate_hz", *step_names)
    check_duration(frame_count / frame_rate_hz)
    value_scale = _get_value_scale(require_finite(values), options)
    frames = np.ascontiguousarray((np.abs(values) if np.iscomplexobj(values) else values).swapaxes(1, 2), np.float32)
    if require_finite(frames).min() == frames.max():
        raise ValueError("all its values are the same")

    axis_mps, info = _compute_velocity_axis(row_count, options, file_axis_mps), SignalInfo()
    if file_axis_mps is not None and options.velocity_step_mps:
        is_centred = np.allclose(
            axis_mps, (np.arange(row_count) - row_count // 2) * options.velocity_step_mps, atol=1e-4
        )
        if is_centred:
            axis_mps = _compute_velocity_axis(row_count, replace(options, flip_velocity=None), None)
        else:
            info = SignalInfo(notes=("the direction and zero row are those of its velocity_mps",))
    if axis_mps[0] > axis_mps[-1] and (options.flip_velocity or options.preprocessing_version != 1):
        axis_mps, frames = axis_mps[::-1], np.ascontiguousarray(frames[..., ::-1])
        info = SignalInfo(notes=("its rows were reversed, so that velocity ascends",))
    grid = Grid.from_axis(axis_mps + 0.0, frame_rate_hz)  # Adding 0.0 turns -0.0 into 0.0.

    if value_scale in ("magnitude", "power"):
        if frames.min() < 0:
            raise ValueError(f"value_scale is {value_scale}, but it has negative values")
        frames = frames / frames.max()  # Squaring could overflow float32.
        return PowerSpectrogram((frames**2 if value_scale == "magnitude" else frames).mean(0), grid, info)
    if value_scale == "pixel":
        frames = (frames / 255 - 1) * DYNAMIC_RANGE_DB
    if len(frames) == 1:
        return Spectrogram(frames[0], grid, info)
    peak_db = frames.max(0)
    return Spectrogram(peak_db + 10 * np.log10((10 ** ((frames - peak_db) / 10)).mean(0)), grid, info)
