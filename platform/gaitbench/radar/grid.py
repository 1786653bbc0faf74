"""Spectrograms, and resampling between velocity and time grids."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class Grid:
    velocity_mps: tuple[float, ...]
    """The velocity of each row: ascending, except for IDRad."""
    frame_rate_hz: float

    @classmethod
    def from_step(cls, rows: int, velocity_step_mps: float, frame_rate_hz: float) -> "Grid":
        """Build `rows` uniformly spaced rows, with zero velocity at index `rows // 2`."""
        return cls.from_axis((np.arange(rows) - rows // 2) * velocity_step_mps, frame_rate_hz)

    @classmethod
    def from_axis(cls, velocity_mps: Floats, frame_rate_hz: float) -> "Grid":
        """Round both arguments, so that grids that differ only by floating-point error are equal."""
        return cls(tuple(np.round(velocity_mps.astype(float), 6).tolist()), float(f"{frame_rate_hz:.6g}"))

    def to_dict(self) -> dict[str, Any]:
        """Serialise for bundles, the cache and IDs."""
        return {"velocity_mps": list(self.velocity_mps), "frame_rate_hz": self.frame_rate_hz}

    @classmethod
    def from_dict(cls, serialized: Mapping[str, Any]) -> "Grid":
        return cls(tuple(np.asarray(serialized["velocity_mps"]).tolist()), float(serialized["frame_rate_hz"]))

    @property
    def velocity_step_mps(self) -> float:
        return float(abs(np.median(np.diff(self.velocity_mps))))


@dataclass(frozen=True, kw_only=True)
class SignalInfo:
    """What reading a recording revealed about it."""

    notes: tuple[str, ...] = ()
    """The corrections that were applied, for the user."""
    max_speed_mps: float = math.inf
    """The unambiguous speed. Faster reflectors alias."""


NO_INFO = SignalInfo()


@dataclass(frozen=True)
class PowerSpectrogram:
    """A spectrogram before its level reference is applied."""

    power: Floats
    """[frames, rows], linear."""
    grid: Grid
    info: SignalInfo = NO_INFO


@dataclass(frozen=True)
class Spectrogram:
    db: Floats
    """[frames, rows]. Time comes first, so that a clip is contiguous in memory."""
    grid: Grid
    info: SignalInfo = NO_INFO

    @property
    def duration_s(self) -> float:
        return len(self.db) / self.grid.frame_rate_hz


def compute_resampling_weights(source: Floats, target: Floats) -> Floats:
    """Compute [source, target] linear interpolation weights between uniform axes, low-pass when downsampling.

    A `target` point outside the range of `source` has zero weight.
    """
    kernel_width = max(abs(axis[1] - axis[0]) for axis in (source, target) if len(axis) > 1)
    weights = np.maximum(0, 1 - np.abs(source[:, None] - target) / kernel_width)
    return (weights / np.maximum(weights.sum(0), 1e-12)).astype(np.float32)


def resample_frames(frames: Floats, rate_hz: float, new_rate_hz: float) -> Floats:
    """Interpolate [frames, rows] from `rate_hz` to `new_rate_hz`, with a moving average when downsampling."""
    if new_rate_hz == rate_hz:
        return frames
    from scipy.ndimage import uniform_filter1d  # Slow to import, and seldom needed.

    frames = uniform_filter1d(frames, int(rate_hz / new_rate_hz / 2) * 2 + 1, axis=0, mode="nearest")
    positions = np.arange(max(1, round(len(frames) * new_rate_hz / rate_hz))) * (rate_hz / new_rate_hz)
    lower_indices = np.minimum(positions.astype(int), len(frames) - 1)
    fractions = (positions - lower_indices).astype(np.float32)[:, None]
    return frames[lower_indices] * (1 - fractions) + frames[np.minimum(lower_indices + 1, len(frames) - 1)] * fractions


def resample_to_grid(spectrogram: Spectrogram, grid: Grid) -> Spectrogram:
    """Resample `spectrogram` to `grid`, which must lie within its velocity range."""
    source_grid = spectrogram.grid
    db = resample_frames(spectrogram.db, source_grid.frame_rate_hz, grid.frame_rate_hz)
    if source_grid.velocity_mps != grid.velocity_mps:
        db = db @ compute_resampling_weights(np.array(source_grid.velocity_mps), np.array(grid.velocity_mps))
    return Spectrogram(db, grid, spectrogram.info)


def find_common_grid(grids: set[Grid]) -> Grid:
    """Find the finest grid that all `grids` cover, so that resolution cannot leak a recording's label."""
    rate_hz, axes = min(grid.frame_rate_hz for grid in grids), {grid.velocity_mps for grid in grids}
    if len(axes) == 1:
        return Grid(axes.pop(), rate_hz)
    low, high = max(map(min, axes)), min(map(max, axes))
    coarsest = np.sort(max(grids, key=lambda grid: (grid.velocity_step_mps, grid.velocity_mps)).velocity_mps)
    return Grid.from_axis(coarsest[(coarsest >= low) & (coarsest <= high)], rate_hz)
