"""Converts linear power to dB against a reference level."""

from typing import Literal

import numpy as np

from gaitbench.radar.grid import Floats, PowerSpectrogram, Spectrogram

LevelReference = Literal["local", "peak"]
DEFAULT_LEVEL_REFERENCE: LevelReference = "local"
DYNAMIC_RANGE_DB = 40.0
LOCAL_WINDOW_S = 3.0
"""One default clip. Shorter windows remove level changes that help to identify people."""
MAX_LOCAL_GAIN_DB = 60.0
"""Limits the amplification of frames with no signal."""


def convert_to_db(power: Floats, reference_power: Floats | None = None) -> Floats:
    """Convert `power` to dB relative to `reference_power` (by default its maximum), clipped at -DYNAMIC_RANGE_DB."""
    if not power.max() > 0:
        raise ValueError("its signal power is zero after the clutter filter")
    relative_power = power / (power.max() if reference_power is None else reference_power)
    return 10 * np.log10(np.maximum(relative_power, np.float32(10 ** (-DYNAMIC_RANGE_DB / 10))))


def _compute_local_reference(power: Floats, frame_rate_hz: float) -> Floats:
    """Return the reference power [frames, 1] for `power` [frames, rows]."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d  # Slow to import.

    frame_peaks = np.maximum(power.max(1), power.max() * np.float32(10 ** (-MAX_LOCAL_GAIN_DB / 10)))
    window_length = 2 * round(LOCAL_WINDOW_S * frame_rate_hz / 2) + 1
    if len(frame_peaks) <= window_length:
        return frame_peaks.max(keepdims=True)[:, None]
    # The window is not shortened at the ends, where that would amplify the first and last steps more.
    margin = window_length // 2
    local_peaks = np.pad(maximum_filter1d(frame_peaks, window_length)[margin : len(power) - margin], margin, "edge")
    return np.exp(uniform_filter1d(np.log(local_peaks), window_length, mode="nearest"))[:, None]


def apply_level_reference(spectrogram: PowerSpectrogram, level_reference: LevelReference | None) -> Spectrogram:
    """Convert `spectrogram` to dB.

    Args:
        spectrogram: Linear power.
        level_reference: `local` (the default) puts 0 dB at the smoothed moving maximum over LOCAL_WINDOW_S, which
            compensates for the range to the person. `peak` puts it at the maximum of the whole recording.
    """
    power, grid = spectrogram.power, spectrogram.grid
    reference_power = None
    if (level_reference or DEFAULT_LEVEL_REFERENCE) == "local":
        reference_power = _compute_local_reference(power, grid.frame_rate_hz)
    return Spectrogram(convert_to_db(power, reference_power), grid, spectrogram.info)
