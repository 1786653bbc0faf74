"""Adds white Gaussian noise to a recording, at a given signal-to-noise ratio.

The ratio compares the mean power of the recording's spectrogram, after the clutter filter, with that of the noise over
the same velocities. The recording's own noise counts as signal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gaitbench.radar.grid import Floats, PowerSpectrogram, Spectrogram
from gaitbench.radar.processing import Complex, SlowTimeSignal


def _sample_complex_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Complex:
    """Return circular Gaussian noise of unit power."""
    return ((rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)).astype(np.complex64)


def _add_noise_to_samples(
    signal: SlowTimeSignal, amplitudes: Sequence[float], window_size: int, rng: np.random.Generator
) -> Iterator[SlowTimeSignal]:
    complex_noise = _sample_complex_noise(signal.samples.shape, rng)
    noise = complex_noise if np.iscomplexobj(signal.samples) else complex_noise.real
    signal_power, noise_power = (
        part.compute_power(window_size).power.mean(dtype=float) for part in (signal, replace(signal, samples=noise))
    )
    for amplitude in amplitudes:
        yield replace(signal, samples=signal.samples + float(amplitude * np.sqrt(signal_power / noise_power)) * noise)


def _add_noise_to_cells(power: Floats, amplitudes: Sequence[float], rng: np.random.Generator) -> Iterator[Floats]:
    """The phase of a cell is unknown, but does not affect its power after circular noise is added."""
    magnitude, noise = np.sqrt(power), _sample_complex_noise(power.shape, rng) * float(np.sqrt(power.mean(dtype=float)))
    for amplitude in amplitudes:
        yield np.abs(magnitude + amplitude * noise) ** 2


def add_noise(
    signal: SlowTimeSignal | PowerSpectrogram | Spectrogram,
    snr_db: Sequence[float],
    window_size: int,
    rng: np.random.Generator,
) -> Iterator[SlowTimeSignal | PowerSpectrogram | Spectrogram]:
    """Yield a noisy copy of `signal` for each ratio. All have the same noise, at different levels.

    Args:
        signal: A reader's result. A slow-time signal gets noise in its samples, and a spectrogram in each cell.
        snr_db: The signal-to-noise ratios.
        window_size: The STFT window, in milliseconds, with which a slow-time signal's power is measured.
        rng: The source of the noise.
    """
    amplitudes = [10 ** (-ratio_db / 20) for ratio_db in snr_db]
    if isinstance(signal, SlowTimeSignal):
        yield from _add_noise_to_samples(signal, amplitudes, window_size, rng)
    elif isinstance(signal, PowerSpectrogram):
        yield from (replace(signal, power=power) for power in _add_noise_to_cells(signal.power, amplitudes, rng))
    else:  # The result keeps the peak and the floor of the original, as a level reference would.
        peak_db, floor_db = float(signal.db.max()), float(signal.db.min())
        for power in _add_noise_to_cells(10 ** ((signal.db - peak_db) / 10), amplitudes, rng):
            yield replace(signal, db=np.maximum(10 * np.log10(power / power.max() + 1e-30) + peak_db, floor_db))
