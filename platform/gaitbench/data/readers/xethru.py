"""Novelda XeThru recordings: per frame an ID, a counter, a value count and that many float32 values."""

import struct
from pathlib import Path

import numpy as np

from gaitbench.data import signals
from gaitbench.data.read_options import ReadOptions
from gaitbench.radar.grid import Floats

SUFFIXES = (".dat",)
FRAME_HEADER = struct.Struct("<III")
MAX_VALUE_COUNT = 4096
RF_BAND_CYCLES_PER_SAMPLE = (0.24, 0.45)
"""The X4 samples its 7.29 or 8.75 GHz pulse at 23.3 GS/s."""


def _read_value_count(path: Path) -> int:
    with path.open("rb") as file:
        return int(FRAME_HEADER.unpack(file.read(FRAME_HEADER.size).ljust(FRAME_HEADER.size, b"\xff"))[2])


def matches_file(path: Path, options: ReadOptions) -> bool:
    return 2 <= _read_value_count(path) <= MAX_VALUE_COUNT


def _is_rf(values: Floats) -> bool:
    """Return whether `values` [frames, values] are RF samples. The file does not record if it was downconverted."""
    excerpt = values[:: max(1, len(values) // 256)].astype(np.float64)
    power = (np.abs(np.fft.rfft(excerpt - excerpt.mean(1, keepdims=True))) ** 2).sum(0)
    frequencies, (low, high) = np.fft.rfftfreq(values.shape[1]), RF_BAND_CYCLES_PER_SAMPLE
    return bool(power[(frequencies > low) & (frequencies < high)].sum() > 0.8 * power.sum())


def read_recording(path: Path, options: ReadOptions) -> signals.Signal:
    value_count, size = _read_value_count(path), path.stat().st_size
    frame_type = np.dtype([("id", "<u4"), ("counter", "<u4"), ("value_count", "<u4"), ("values", "<f4", value_count)])
    frames = np.fromfile(path, frame_type, size // frame_type.itemsize)
    if size % frame_type.itemsize or (frames["value_count"] != value_count).any():
        raise ValueError(f"its {size:,} bytes are not whole frames of {value_count} values; is it truncated?")
    frame_indices = frames["counter"].astype(np.int64) - int(frames["counter"][0])
    if (np.diff(frame_indices) < 1).any() or frame_indices[-1] >= 2 * len(frames):
        raise ValueError("its frame counter does not increase, or over half of its frames are missing")
    # Repeating the previous frame keeps the time axis and adds no clutter.
    previous_frames = np.searchsorted(frame_indices, np.arange(frame_indices[-1] + 1), "right") - 1
    values = signals.require_finite(frames["values"])[previous_frames]
    if not (value_count % 2 or _is_rf(values)):
        values = values[:, : value_count // 2] + np.complex64(1j) * values[:, value_count // 2 :]
    signal = signals.build_range_time_signal(values[None], options)
    return signals.add_notes(signal, ["missing frames were filled in"] if len(values) > len(frames) else [])
