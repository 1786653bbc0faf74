"""A CW radar in a WAV file: I and Q as the left and right channels, or one real channel."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitbench.data import signals
from gaitbench.data.read_options import ReadOptions
from gaitbench.radar.grid import Floats

SUFFIXES = (".wav",)
MAX_ANALYSED_SAMPLES = 2**20
MIN_CHANNEL_POWER_RATIO = 1e-3
MIN_IQ_SPECTRAL_OVERLAP = 0.5
MAX_GAIT_SPEED_MPS = 6.0


def _is_square_wave(samples: Floats) -> bool:
    """Return whether the zero-mean `samples` alternate between two levels with a constant period."""
    periods = np.diff(np.flatnonzero((samples[:-1] < 0) & (samples[1:] >= 0)))
    if len(periods) < 8:
        return False
    is_two_level = np.mean(np.abs(samples) > 0.5 * np.quantile(np.abs(samples), 0.9)) > 0.9
    return bool(is_two_level and np.median(np.abs(periods / np.median(periods) - 1)) < 0.01)


def _detect_channel(channels: NDArray[Any], rate_hz: float, carrier_hz: float) -> str:
    """Return the value of `wav_channel` for the stereo `channels` [time, 2], or raise ValueError if it is ambiguous."""
    from scipy.signal import welch

    from gaitbench.radar.processing import compute_doppler_scale

    start = max(0, (len(channels) - MAX_ANALYSED_SAMPLES) // 2)
    excerpt = signals.require_finite(channels[start : start + MAX_ANALYSED_SAMPLES].T.astype(np.float64))
    excerpt -= excerpt.mean(1, keepdims=True)
    variances, names = excerpt.var(1), ("left", "right")
    if variances.min() <= MIN_CHANNEL_POWER_RATIO * variances.max():
        return names[variances.argmax()]
    if abs(np.corrcoef(excerpt)[0, 1]) > 0.999:  # One signal, saved twice.
        return "left"
    frequencies_hz, spectra = welch(excerpt, rate_hz, nperseg=max(2, min(excerpt.shape[1], round(rate_hz))))
    spectra /= spectra.sum(1, keepdims=True)
    overlap = np.sqrt(spectra[0] * spectra[1]).sum()
    is_sync = [_is_square_wave(channel) for channel in excerpt]
    if sum(is_sync) == 1:
        signal_index = is_sync.index(False)
        is_beat_frequency = frequencies_hz > MAX_GAIT_SPEED_MPS * compute_doppler_scale(carrier_hz)
        # In ranging mode the signal is at beat frequencies, or periodic with the sweep.
        if spectra[signal_index, is_beat_frequency].sum() > 0.5 or overlap > MIN_IQ_SPECTRAL_OVERLAP:
            raise ValueError(
                "it looks like FMCW sweeps with a sync channel, which are too slow to sample a gait; record in CW"
                f" mode, or set wav_channel to {names[signal_index]} if that channel is a CW signal"
            )
        return names[signal_index]
    if overlap < MIN_IQ_SPECTRAL_OVERLAP:
        raise ValueError("its channels have different spectra, unlike I and Q; set wav_channel to left, right or iq")
    return "iq"


def read_recording(path: Path, options: ReadOptions) -> signals.Signal:
    from scipy.io import wavfile

    with path.open("rb") as file:  # SciPy would read a truncated file as a shorter one.
        header = file.read(8)
    if header[:4] == b"RIFF" and path.stat().st_size + 1 < int.from_bytes(header[4:], "little") + 8 < 2**31:
        raise ValueError("it is shorter than its header says; is it truncated?")
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # Unknown metadata chunks.
        rate_hz, channels = wavfile.read(path)
    options = ReadOptions(sample_rate_hz=rate_hz).with_defaults(options)
    if len(channels) < 2:
        raise ValueError("it has no samples")
    if channels.ndim == 1:
        return signals.build_cw_signal(channels, options)
    if channels.shape[1] != 2:
        raise ValueError(f"it has {channels.shape[1]} channels, but must be mono or stereo")
    burst_names = ("frame_rate_hz",) if options.samples_per_burst else ()
    carrier_hz, *_ = options.require_fields("carrier_hz", *burst_names)
    channel = options.wav_channel or _detect_channel(channels, rate_hz, carrier_hz)
    if channel == "iq":
        return signals.build_cw_signal(channels.astype("float32").view("complex64")[:, 0], options)
    signal = signals.build_cw_signal(channels[:, 0 if channel == "left" else 1], options)
    return signals.add_notes(signal, [f"only the {channel} channel was read"])
