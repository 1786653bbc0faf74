"""Validates decoded raw samples and passes them to the signal chain. All readers of raw formats share it."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gaitbench.data.read_options import ReadOptions
from gaitbench.radar.diagnostics import find_carrier_leak_hz
from gaitbench.radar.grid import PowerSpectrogram, Spectrogram

if TYPE_CHECKING:  # The chain imports SciPy, which a cached data set never needs.
    from gaitbench.radar.processing import Complex, SlowTimeSignal

type Signal = SlowTimeSignal | PowerSpectrogram | Spectrogram
"""What a reader returns. Only a SlowTimeSignal lets the STFT window size vary."""

MAX_DURATION_S = 4 * 3600
MIN_ROWS, MAX_ROWS = 8, 8192
DEFAULT_RANGE_MIN_M = 0.3
CHUNK_VALUE_COUNT = 2**21
FMCW_OPTIONS = ("samples_per_chirp", "chirp_time_s", "carrier_hz", "bandwidth_hz")
NO_DIRECTION_NOTE = "the signal is real, so it has speed but no direction"


def require_finite(values: NDArray[Any]) -> NDArray[Any]:
    if invalid_count := values.size - np.count_nonzero(np.isfinite(values)):
        raise ValueError(f"{invalid_count:,} of its {values.size:,} values are not finite numbers")
    return values


def check_duration(duration_s: float) -> None:
    if duration_s > MAX_DURATION_S:
        raise ValueError(
            f"it lasts {duration_s / 3600:.1f} hours, over the limit of {MAX_DURATION_S // 3600}; split it"
        )


def add_notes[T: SlowTimeSignal | PowerSpectrogram | Spectrogram](signal: T, notes: Iterable[str]) -> T:
    """Return `signal` with `notes` appended to its `info`."""
    return replace(signal, info=replace(signal.info, notes=(*signal.info.notes, *notes)))


def convert_iq(samples: NDArray[Any], options: ReadOptions) -> Complex:
    """Convert to complex64, with I and Q swapped on request. A conjugate equals a swap up to a constant phase."""
    complex_samples = require_finite(samples.astype(np.complex64, copy=False))
    return np.conj(complex_samples) if options.swap_iq or options.iq_order == "qi" else complex_samples


def get_range_gate(options: ReadOptions, bin_count: int, default_max_m: float = math.inf) -> slice:
    """Return the bins of an FMCW range FFT, among the first `bin_count`, that the range gate of `options` selects."""
    from gaitbench.radar.processing import compute_range_gate

    range_min_m = DEFAULT_RANGE_MIN_M if options.range_min_m is None else options.range_min_m
    range_max_m = default_max_m if options.range_max_m is None else options.range_max_m
    return compute_range_gate(bin_count, options.require_fields("bandwidth_hz")[0], range_min_m, range_max_m)


def _build_cw_bursts(samples: NDArray[Any], options: ReadOptions) -> PowerSpectrogram:
    from gaitbench.radar.processing import build_burst_spectrogram, compute_burst_power

    rate_hz, carrier_hz, burst_length, frame_rate_hz = options.require_fields(
        "sample_rate_hz", "carrier_hz", "samples_per_burst", "frame_rate_hz"
    )
    if samples.shape[1] % burst_length:
        raise ValueError(f"its {samples.shape[1]:,} samples are not whole bursts of samples_per_burst {burst_length}")
    if burst_length / rate_hz > 1.01 / frame_rate_hz:
        raise ValueError(
            f"a burst of {burst_length} samples at sample_rate_hz {rate_hz:g} is longer than the interval between"
            f" bursts at frame_rate_hz {frame_rate_hz:g}"
        )
    check_duration(samples.shape[1] / burst_length / frame_rate_hz)
    bursts = convert_iq(samples, options).reshape(len(samples), -1, burst_length).swapaxes(0, 1)
    return build_burst_spectrogram(
        compute_burst_power(bursts, rate_hz, carrier_hz),
        frame_rate_hz=frame_rate_hz,
        sample_rate_hz=rate_hz,
        carrier_hz=carrier_hz,
        has_direction=np.iscomplexobj(samples),
    )


def build_cw_signal(samples: NDArray[Any], options: ReadOptions) -> Signal:
    """Build the signal of a CW radar from real or complex `samples`, [time] or [antennas, time]."""
    from gaitbench.radar.processing import SlowTimeSignal

    samples = np.atleast_2d(samples)
    has_direction = np.iscomplexobj(samples)
    notes = [] if has_direction else [NO_DIRECTION_NOTE]
    if options.samples_per_burst:
        return add_notes(_build_cw_bursts(samples, options), notes)
    rate_hz, carrier_hz = options.require_fields("sample_rate_hz", "carrier_hz")
    check_duration(samples.shape[1] / rate_hz)
    if not has_direction:
        return add_notes(SlowTimeSignal(require_finite(samples.astype(np.float32)), rate_hz, carrier_hz), notes)
    samples, offset_hz = convert_iq(samples, options), options.frequency_offset_hz
    if offset_hz is None:
        offset_hz = find_carrier_leak_hz(samples[0], rate_hz)
        if offset_hz:
            notes.append(f"a carrier leak at {offset_hz:.0f} Hz was shifted to 0 Hz; frequency_offset_hz overrides it")
    if offset_hz:
        # The ADC's offset would move out of the clutter notch. The taper keeps the leak out of its estimate.
        taper = np.hanning(samples.shape[1]).astype(np.float32)
        samples = samples - (samples @ (taper / taper.sum()))[:, None]
        for start in range(0, samples.shape[1], CHUNK_VALUE_COUNT):
            chunk = samples[:, start : start + CHUNK_VALUE_COUNT]
            chunk *= np.exp(-2j * np.pi * offset_hz / rate_hz * (start + np.arange(chunk.shape[1])))
    return add_notes(SlowTimeSignal(samples, rate_hz, carrier_hz), notes)


def _apply_range_fft(chirps: NDArray[Any], options: ReadOptions, default_max_m: float = math.inf) -> Complex:
    """Transform `chirps` [..., samples] to the gated range bins [..., bins]."""
    from gaitbench.radar.processing import compute_range_bins

    # A real signal's upper bins mirror the lower ones, with the opposite velocity.
    bin_count = chirps.shape[-1] if np.iscomplexobj(chirps) else chirps.shape[-1] // 2
    return compute_range_bins(convert_iq(chirps, options), get_range_gate(options, bin_count, default_max_m))


def build_fmcw_frames(chunks: Iterable[NDArray[Any]], options: ReadOptions) -> PowerSpectrogram:
    """Build a spectrogram from chirps that are uniformly spaced only within a frame.

    Args:
        chunks: Consecutive arrays of beat samples [frames, loops, virtual antennas, samples].
        options: The radar's parameters. The interval between loops is `chirp_time_s` × `transmitters`.
    """
    from gaitbench.radar.processing import build_burst_spectrogram, compute_burst_power

    _, chirp_time_s, carrier_hz, _, frame_rate_hz = options.require_fields(*FMCW_OPTIONS, "frame_rate_hz")
    loop_time_s, power_chunks = chirp_time_s * (options.transmitters or 1), []
    for chunk in chunks:
        frame_count, loop_count = chunk.shape[:2]
        if loop_count * loop_time_s > 1.01 / frame_rate_hz and options.preprocessing_version != 1:
            raise ValueError(
                f"{loop_count} loops × {options.transmitters or 1} transmitters × chirp_time_s {chirp_time_s:g} is"
                f" longer than a frame at frame_rate_hz {frame_rate_hz:g}; chirp_time_s is from one chirp to the next"
            )
        bursts = _apply_range_fft(chunk, options).reshape(frame_count, loop_count, -1).swapaxes(1, 2)
        power_chunks.append(compute_burst_power(bursts, 1 / loop_time_s, carrier_hz))
    power = np.concatenate(power_chunks)
    check_duration(len(power) / frame_rate_hz)
    return build_burst_spectrogram(
        power, frame_rate_hz=frame_rate_hz, sample_rate_hz=1 / loop_time_s, carrier_hz=carrier_hz
    )


def build_fmcw_signal(samples: NDArray[Any], options: ReadOptions, default_max_m: float = math.inf) -> Signal:
    """Build the signal of an FMCW radar.

    Args:
        samples: Real or complex beat samples [antennas, time], in the order frame, loop, transmitter, sample.
        options: The radar's parameters. With `loops`, the chirps are uniformly spaced only within a frame.
        default_max_m: The far end of the range gate, unless `options` sets it.
    """
    from gaitbench.radar.processing import SlowTimeSignal
    from gaitbench.radar.reference_pipelines import compute_glasgow_spectrogram

    required_names = (*FMCW_OPTIONS, "frame_rate_hz") if options.loops else FMCW_OPTIONS
    samples_per_chirp, chirp_time_s, carrier_hz, *_ = options.require_fields(*required_names)
    transmitter_count, loop_count = options.transmitters or 1, options.loops or 1
    antenna_count, sample_count = samples.shape
    frame_length = loop_count * transmitter_count * samples_per_chirp
    if sample_count % frame_length or not sample_count:
        unit = "chirps" if frame_length == samples_per_chirp else "frames"
        raise ValueError(f"its {sample_count:,} samples are not whole {unit} of {frame_length:,}; is it truncated?")
    frames = np.moveaxis(samples.reshape(antenna_count, -1, loop_count, transmitter_count, samples_per_chirp), 0, 3)
    chunk_length = max(1, CHUNK_VALUE_COUNT // (frame_length * antenna_count))
    chunks = (
        frames[start : start + chunk_length].reshape(
            -1, loop_count, transmitter_count * antenna_count, samples_per_chirp
        )
        for start in range(0, len(frames), chunk_length)
    )
    if options.loops:
        return build_fmcw_frames(chunks, options)
    loop_time_s = chirp_time_s * transmitter_count
    check_duration(len(frames) * loop_time_s)
    if options.chain == "glasgow":
        return compute_glasgow_spectrogram(convert_iq(frames[:, 0, 0, 0], options), loop_time_s, carrier_hz)
    range_bins = np.concatenate([_apply_range_fft(chunk, options, default_max_m) for chunk in chunks])
    return SlowTimeSignal(range_bins.reshape(len(frames), -1).T, 1 / loop_time_s, carrier_hz)


def _gate_range_profiles(profiles: NDArray[Any], options: ReadOptions) -> NDArray[Any]:
    if options.range_min_m is None and options.range_max_m is None:
        return profiles
    first_bin_m, bin_spacing_m = options.require_fields("range_start_m", "range_step_m")
    ranges_m = first_bin_m + bin_spacing_m * np.arange(profiles.shape[-1])
    range_max_m = math.inf if options.range_max_m is None else options.range_max_m
    is_selected = (ranges_m >= (options.range_min_m or 0)) & (ranges_m <= range_max_m)
    if not is_selected.any():
        raise ValueError(f"the range gate lies outside its bins, from {ranges_m[0]:.3g} to {ranges_m[-1]:.3g} m")
    return profiles[..., is_selected]


def build_range_time_signal(profiles: NDArray[Any], options: ReadOptions) -> SlowTimeSignal:
    """Build the signal of an impulse radar from complex baseband or real RF `profiles` [antennas, time, range]."""
    from scipy.signal import hilbert

    from gaitbench.radar.processing import SlowTimeSignal

    has_gate = options.range_min_m is not None or options.range_max_m is not None
    gate_names = ("range_start_m", "range_step_m") if has_gate else ()
    frame_rate_hz, carrier_hz, *_ = options.require_fields("frame_rate_hz", "carrier_hz", *gate_names)
    check_duration(profiles.shape[1] / frame_rate_hz)
    if not np.iscomplexobj(profiles):
        profiles = hilbert(require_finite(profiles.astype(np.float32)), axis=-1)
    channels = convert_iq(_gate_range_profiles(profiles, options), options).swapaxes(1, 2)
    return SlowTimeSignal(channels.reshape(-1, profiles.shape[1]), frame_rate_hz, carrier_hz)
