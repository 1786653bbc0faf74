"""Measurements on arrays that reveal a wrong interpretation of a file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitbench.radar.grid import Floats, Spectrogram

MIN_MOVING_SPEED_MPS = 0.15
MAX_OFFSET_HZ = 50.0
LEAK_HALF_WIDTH_HZ = 0.5
MIN_LEAK_POWER_FRACTION = 0.95
MAX_ANALYSED_LENGTH = 512


def _get_excerpt(matrix: NDArray[Any]) -> NDArray[Any]:
    """Return the central block of `matrix`, at most MAX_ANALYSED_LENGTH long on each axis."""
    starts = [max(0, (size - MAX_ANALYSED_LENGTH) // 2) for size in matrix.shape]
    return matrix[tuple(slice(start, start + MAX_ANALYSED_LENGTH) for start in starts)]


def is_linear_scale(values: Floats) -> bool:
    """Return whether `values` are non-negative with a peak over 10 times their median, which levels in dB are not."""
    return bool(values.min() >= 0 and values.max() > 10 * np.median(values))


def is_time_first(db: Floats) -> bool:
    """Return whether `db` has the structure of [time, velocity]: its mean level depends mainly on the second axis."""
    return bool(db.mean(0).var() > max(0.3 * db.var(), 3 * db.mean(1).var()))


def has_rf_oscillation(matrix: Floats) -> bool:
    """Return whether `matrix` is zero-mean and anticorrelated at a short lag, as RF samples are."""
    excerpt = _get_excerpt(matrix).astype(np.float64)
    if min(excerpt.shape) < 16 or abs(excerpt.mean()) > 0.5 * excerpt.std():
        return False
    excerpt -= excerpt.mean()
    covariances = [(view[lag:] * view[:-lag]).mean() for view in (excerpt, excerpt.T) for lag in (1, 2, 3)]
    return bool(min(covariances) < -0.5 * excerpt.var())


def is_range_transformed(chirps: NDArray[Any]) -> bool:
    """Return whether the moving part of `chirps` [time, samples] is sparser before a range FFT than after it."""

    def compute_kurtosis(values: NDArray[Any]) -> float:
        power = np.abs(values).astype(np.float64) ** 2
        return float(np.median((power**2).mean(1) / np.maximum(power.mean(1) ** 2, 1e-300)))

    moving_part = chirps[:MAX_ANALYSED_LENGTH] - chirps[:MAX_ANALYSED_LENGTH].mean(0)
    return compute_kurtosis(moving_part) > max(4, 2 * compute_kurtosis(np.fft.fft(moving_part, axis=1)))


def find_carrier_leak_hz(samples: NDArray[Any], rate_hz: float) -> float | None:
    """Return the frequency of a constant tone near 0 Hz that dominates the complex CW `samples` [time], if any."""
    duration_s = len(samples) / rate_hz
    if duration_s < 2:
        return None
    decimation = max(1, int(rate_hz / (20 * MAX_OFFSET_HZ)))
    decimated = samples[: len(samples) // decimation * decimation].reshape(-1, decimation).mean(1)
    decimated = (decimated - decimated.mean()).astype(np.complex128)
    window, fft_size = np.hanning(len(decimated)), 2 ** (4 * len(decimated)).bit_length()
    if decimation > 1 and decimated.var() < samples.var() / 2:
        return None
    power = np.abs(np.fft.fft(decimated * window, fft_size)) ** 2
    frequencies_hz = np.fft.fftfreq(fft_size, decimation / rate_hz)
    peak_index = int(power.argmax())
    # Parabolic interpolation: a residual offset would leave a transient of the leak in the clutter filter.
    left, centre, right = np.log(power.take(range(peak_index - 1, peak_index + 2), mode="wrap") + 1e-300)
    peak_hz = float(frequencies_hz[peak_index] + frequencies_hz[1] * (left - right) / (2 * (left - 2 * centre + right)))
    half_width_hz = max(LEAK_HALF_WIDTH_HZ, 2 / duration_s)
    tone_power = power[np.abs(frequencies_hz - peak_hz) <= half_width_hz].sum()
    is_dominant = tone_power > MIN_LEAK_POWER_FRACTION * power.sum()
    return peak_hz if is_dominant and half_width_hz < abs(peak_hz) <= MAX_OFFSET_HZ else None


def track_torso_mps(spectrogram: Spectrogram) -> Floats:
    """Return the velocity of the strongest moving reflector in each frame of `spectrogram` that has one."""
    velocity_mps = np.array(spectrogram.grid.velocity_mps)
    is_moving = np.abs(velocity_mps) >= min(MIN_MOVING_SPEED_MPS, np.abs(velocity_mps).max())
    db = spectrogram.db[:, is_moving]
    contrast_db = db.max(1) - np.median(db, axis=1)
    return velocity_mps[is_moving][db.argmax(1)][contrast_db >= contrast_db.max() / 3]


def find_clutter_row(db: Floats) -> int | None:
    """Return the row of `db` [frames, rows] with a persistent ridge or notch, as clutter leaves at 0 m/s."""
    profile = np.median(db, axis=0)
    curvature = np.abs(profile[2:-2] - (profile[:-4] + profile[4:]) / 2)
    index = int(curvature.argmax())
    other_rows = np.abs(np.arange(len(curvature)) - index) > 4
    if len(curvature) < 28 or curvature[index] <= max(3 * curvature[other_rows].max(), 0.1 * np.ptp(profile)):
        return None
    return index + 2
