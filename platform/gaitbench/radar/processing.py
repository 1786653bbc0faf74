"""The signal chain for all raw formats: range FFT, clutter filter, spectrogram."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, signal

from gaitbench.radar.grid import (
    NO_INFO,
    Floats,
    Grid,
    PowerSpectrogram,
    SignalInfo,
    Spectrogram,
    compute_resampling_weights,
    resample_frames,
)
from gaitbench.radar.levels import LevelReference, apply_level_reference

Complex = NDArray[np.complexfloating]
SPEED_OF_LIGHT_MPS = 299_792_458.0
GRID = Grid.from_step(rows=192, velocity_step_mps=0.05, frame_rate_hz=40.0)
"""The output grid for every window size and radar, so that all trials cost the same."""
SPEED_GRID = Grid(GRID.velocity_mps[len(GRID.velocity_mps) // 2 :], GRID.frame_rate_hz)
"""The output grid for a real signal, which has no direction."""
CLUTTER_MPS = 0.097  # 3.75 Hz at 5.8 GHz, as in Glasgow's chain.
FFT_CHUNK_SIZE = 2**18


def compute_doppler_scale(carrier_hz: float) -> float:
    return 2 * carrier_hz / SPEED_OF_LIGHT_MPS


def compute_range_gate(bin_count: int, bandwidth_hz: float, range_min_m: float, range_max_m: float) -> slice:
    """Select the bins of a range FFT from `range_min_m` to `range_max_m`, among the first `bin_count`."""
    bin_m = SPEED_OF_LIGHT_MPS / (2 * bandwidth_hz)
    first, last = math.ceil(range_min_m / bin_m - 0.05), math.floor(min(range_max_m / bin_m + 0.05, bin_count - 1))
    if first > last:
        raise ValueError(
            f"no range bin lies from {range_min_m:g} to {range_max_m:g} m; the bins are {bin_m:.3g} m apart"
        )
    return slice(first, last + 1)


def compute_range_bins(beat: Complex, gate: slice) -> Complex:
    """Transform chirps [..., samples] to [..., bins], conjugated because beat phase decreases on approach."""
    return np.conj(fft.fft(beat, axis=-1)[..., gate])


def apply_high_pass(samples: Complex | Floats, cutoff_hz: float, rate_hz: float) -> Complex:
    """Apply a fourth-order Butterworth filter along the last axis, in one causal pass."""
    filtered: Complex = signal.sosfilt(signal.butter(4, cutoff_hz, "highpass", fs=rate_hz, output="sos"), samples)
    return filtered.astype(np.complex64)


def compute_doppler_spectra(segments: Complex, window: Floats, fft_size: int, exponent: int = 2) -> Floats:
    """Transform [frames, channels, samples] to [frames, fft_size]: centred |FFT| ** exponent, channels summed."""
    chunk_length = max(1, FFT_CHUNK_SIZE // (segments.shape[1] * fft_size))  # A chunk stays in the CPU cache.
    padded = np.zeros((chunk_length, segments.shape[1], fft_size), np.complex64)
    spectra, taper = np.empty((len(segments), fft_size), np.float32), window.astype(np.complex64)
    for first in range(0, len(segments), chunk_length):
        chunk = segments[first : first + chunk_length]
        np.multiply(chunk, taper, out=padded[: len(chunk), :, : len(window)])
        magnitude = np.abs(fft.fft(padded[: len(chunk)], axis=2))
        np.sum(magnitude if exponent == 1 else magnitude**exponent, axis=1, out=spectra[first : first + chunk_length])
    return np.fft.fftshift(spectra, axes=1)


@cache
def _get_grid_weights(fft_size: int, span_mps: float) -> Floats:
    return compute_resampling_weights(
        (np.arange(fft_size) - fft_size // 2) * span_mps / fft_size, np.array(GRID.velocity_mps)
    )


def _compute_grid_power(segments: Complex, span_mps: float) -> Floats:
    """Transform [frames, channels, samples] to power [frames, rows]; `span_mps` is the unambiguous interval."""
    sample_count = segments.shape[2]
    fft_size = fft.next_fast_len(
        max(2 * sample_count, min(16 * sample_count, round(span_mps / GRID.velocity_step_mps)))
    )
    return compute_doppler_spectra(segments, np.hamming(sample_count), fft_size) @ _get_grid_weights(fft_size, span_mps)


def _build_on_grid(power: Floats, info: SignalInfo, has_direction: bool) -> PowerSpectrogram:
    if has_direction:
        return PowerSpectrogram(power, GRID, info)
    return PowerSpectrogram(power[:, -len(SPEED_GRID.velocity_mps) :], SPEED_GRID, info)


@dataclass(frozen=True)
class SlowTimeSignal:
    """A uniformly sampled slow-time signal, in which an approaching target has a positive frequency."""

    samples: Complex | Floats
    """[channels, time]; a channel is a range bin or a receiver. Real samples have speed but no direction."""
    rate_hz: float
    carrier_hz: float
    info: SignalInfo = NO_INFO

    @cached_property
    def _filtered_signal(self) -> tuple[Complex, float]:
        """The samples after decimation to GRID's velocity range and clutter filtering, and their rate in Hz."""
        hz_per_mps = compute_doppler_scale(self.carrier_hz)
        if not 1 <= self.rate_hz / hz_per_mps <= 2e6:
            raise ValueError(
                f"a sample rate of {self.rate_hz:g} Hz at carrier_hz {self.carrier_hz:g} covers"
                f" ±{self.rate_hz / hz_per_mps / 2:.3g} m/s; check the units"
            )
        samples = self.samples - self.samples.mean(1, keepdims=True)  # Avoids the filter's step response.
        decimation = max(1, int(self.rate_hz / (3 * GRID.velocity_mps[-1] * hz_per_mps)))
        if decimation > 1:
            samples = signal.resample_poly(samples, 1, decimation, axis=1)
        rate_hz = self.rate_hz / decimation
        return apply_high_pass(samples, CLUTTER_MPS * hz_per_mps, rate_hz), rate_hz

    def compute_power(self, window_size: int) -> PowerSpectrogram:
        """Compute the STFT on GRID, with a Hamming window of `window_size` milliseconds."""
        samples, rate_hz = self._filtered_signal
        window_length = max(2, round(window_size * rate_hz / 1000))
        if samples.shape[1] < window_length:
            raise ValueError(f"it is shorter than one window of {window_size} ms")
        frame_count = max(1, round(samples.shape[1] / rate_hz * GRID.frame_rate_hz))
        centres = np.round(np.arange(frame_count) * rate_hz / GRID.frame_rate_hz).astype(int)
        windows = sliding_window_view(
            np.pad(samples, ((0, 0), (window_length // 2, window_length))), window_length, axis=1
        ).swapaxes(0, 1)
        span_mps = rate_hz / compute_doppler_scale(self.carrier_hz)
        power = [
            _compute_grid_power(windows[chunk_centres], span_mps)
            for chunk_centres in np.array_split(centres, math.ceil(frame_count / 256))
        ]
        info = replace(self.info, max_speed_mps=self.rate_hz / 2 / compute_doppler_scale(self.carrier_hz))
        return _build_on_grid(np.concatenate(power), info, np.iscomplexobj(self.samples))

    def compute_spectrogram(self, window_size: int, level_reference: LevelReference | None = None) -> Spectrogram:
        """Compute the STFT in dB, with a window of `window_size` milliseconds, against `level_reference`."""
        return apply_level_reference(self.compute_power(window_size), level_reference)


def compute_burst_power(bursts: Complex, chirp_rate_hz: float, carrier_hz: float) -> Floats:
    """Transform [frames, channels, chirps], uniformly spaced only within a frame, to power [frames, rows]."""
    taper = np.hamming(bursts.shape[2]).astype(np.float32)
    static_component = bursts @ (taper / taper.sum())  # An unweighted mean would leak moving targets to zero velocity.
    return _compute_grid_power(bursts - static_component[..., None], chirp_rate_hz / compute_doppler_scale(carrier_hz))


def build_burst_spectrogram(
    power: Floats, *, frame_rate_hz: float, sample_rate_hz: float, carrier_hz: float, has_direction: bool = True
) -> PowerSpectrogram:
    """Resample the result of `compute_burst_power` to GRID's frame rate.

    Args:
        power: [frames, rows].
        frame_rate_hz: The rate of the bursts.
        sample_rate_hz: The slow-time sample rate within a burst.
        carrier_hz: The carrier frequency.
        has_direction: False for a real signal, whose negative velocities mirror the positive ones.
    """
    info = SignalInfo(max_speed_mps=sample_rate_hz / 2 / compute_doppler_scale(carrier_hz))
    return _build_on_grid(resample_frames(power, frame_rate_hz, GRID.frame_rate_hz), info, has_direction)
