"""The signal chains that the Glasgow and IDRad data sets' authors use."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from gaitbench.radar.grid import Floats, Grid, Spectrogram
from gaitbench.radar.levels import convert_to_db
from gaitbench.radar.processing import (
    Complex,
    apply_high_pass,
    compute_doppler_scale,
    compute_doppler_spectra,
    compute_range_bins,
)

IDRAD_CARRIER_HZ = 77e9
IDRAD_FRAME_RATE_HZ = 15.0
IDRAD_CHIRP_TIME_S = 256e-6  # Assumed. It only labels the velocity axis.
IDRAD_COLUMNS = np.r_[24:127, 130:232]


def compute_glasgow_spectrogram(beat: Complex, chirp_time_s: float, carrier_hz: float) -> Spectrogram:
    """Process `beat` [chirps, samples] in the fixed range bins 10 to 30; 10 s give 981 frames × 800 rows."""
    window_length, hop_length, fft_size, rate_hz = 200, 10, 800, 1 / chirp_time_s
    if len(beat) < window_length or beat.shape[1] <= 30:
        raise ValueError("Glasgow's chain needs 200 chirps of 31 samples or more")
    bins = apply_high_pass(compute_range_bins(beat, slice(10, 31)).T, 3.75, rate_hz)
    segments = sliding_window_view(bins, window_length, axis=1)[:, ::hop_length].swapaxes(0, 1)
    magnitude = compute_doppler_spectra(segments, np.hamming(window_length), fft_size, exponent=1)
    # Flipping the axis, as the authors do, equals conjugation with a one-row shift: zero is at row 399.
    velocity_mps = (np.arange(fft_size) - fft_size // 2 + 1) * rate_hz / fft_size / compute_doppler_scale(carrier_hz)
    return Spectrogram(
        convert_to_db(np.roll(magnitude, -1, axis=1) ** 2), Grid.from_axis(velocity_mps, rate_hz / hop_length)
    )


def compute_idrad_doppler(frames: Floats, thresholded: bool) -> Floats:
    """Transform ADC values [frames, 256 chirps, 256] to [frames, 256]: range-Doppler maps in dB, summed over range."""
    range_window, doppler_window = np.hanning(255), np.hanning(256)
    # The authors pad from offset 384. That adds a constant phase per range bin and changes no magnitude.
    ranges = fft.rfft(frames[..., 1:] * (range_window / range_window.sum() * 2 / 2048), 1024)[..., 20:400]
    magnitude = np.abs(fft.fft(ranges * (doppler_window / doppler_window.sum())[:, None], axis=1))
    db = 20 * np.log10(np.maximum(magnitude, 1e-20))
    if thresholded:
        db = np.maximum(db - db.max((1, 2), keepdims=True), -45)
    return np.fft.fftshift(db.sum(2), axes=1)


def build_idrad_spectrogram(doppler: Floats, chirp_time_s: float, frame_rate_hz: float) -> Spectrogram:
    """Select the authors' 205 of 256 columns, in their order, in which velocity towards the radar descends."""
    velocity_mps = (128 - IDRAD_COLUMNS) / (256 * chirp_time_s) / compute_doppler_scale(IDRAD_CARRIER_HZ)
    return Spectrogram(doppler[:, IDRAD_COLUMNS].astype(np.float32), Grid.from_axis(velocity_mps, frame_rate_hz))
