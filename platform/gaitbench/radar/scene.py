"""Simulates the radar return of a person who walks back and forth in a room."""

from dataclasses import dataclass

import numpy as np

from gaitbench.radar.gait_model import Gait, compute_pose
from gaitbench.radar.grid import Floats
from gaitbench.radar.processing import SPEED_OF_LIGHT_MPS, Complex


@dataclass(frozen=True)
class Room:
    radar_height_m: float
    min_range_m: float
    path_length_m: float
    """The distance between turns."""
    noise_std: float
    """Relative to the RMS amplitude of the person's return."""
    clutter: tuple[tuple[float, float], ...]
    """(range in metres, amplitude) of static reflectors."""

    @classmethod
    def sample(cls, rng: np.random.Generator) -> "Room":
        clutter = tuple((rng.uniform(1, 10), rng.uniform(1, 8)) for _ in range(4))
        return cls(rng.uniform(0.8, 1.2), rng.uniform(2.5, 4), rng.uniform(2.4, 3), rng.uniform(0.1, 0.2), clutter)


@dataclass(frozen=True)
class Scatterers:
    ranges_m: Floats
    """[scatterers, time]"""
    amplitudes: Floats
    """[scatterers, time]"""


def _sample_smooth_noise(rng: np.random.Generator, time_s: Floats, knot_interval_s: float) -> Floats:
    """Interpolate standard normal values that are `knot_interval_s` apart."""
    knots = np.arange(0, time_s[-1] + 2 * knot_interval_s, knot_interval_s)
    return np.interp(time_s, knots, rng.normal(size=len(knots)))


def simulate_walk(gait: Gait, room: Room, rng: np.random.Generator, duration_s: float, rate_hz: float) -> Scatterers:
    """Simulate the body's scatterers for `duration_s`, sampled at `rate_hz`."""
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    turn_duration_s = 1.1 * gait.turn_time
    pass_duration_s = room.path_length_m * rng.uniform(0.9, 1.1) / gait.speed_mps + turn_duration_s * 0.4
    pass_count = rng.uniform(0, 2) + (time_s + 0.1 * _sample_smooth_noise(rng, time_s, 2.0)) / pass_duration_s
    turn_progress = np.clip((pass_count - np.round(pass_count)) * pass_duration_s / (turn_duration_s / 2), -1, 1)
    forward_factor = np.sin(turn_progress * np.pi / 2)
    heading = (
        np.pi * (np.round(pass_count) + (forward_factor - 1) / 2)
        + rng.normal(0, 0.12)
        + 0.05 * _sample_smooth_noise(rng, time_s, 1.5)
    )
    speed_mps = (
        gait.speed_mps * (0.15 + 0.85 * np.abs(forward_factor)) * (1 + 0.035 * _sample_smooth_noise(rng, time_s, 0.8))
    )
    cycles = rng.uniform() + np.cumsum(1 + 0.03 * _sample_smooth_noise(rng, time_s, 0.8)) / (gait.cycle_s * rate_hz)
    body = compute_pose(gait, cycles, (0.45 + 0.55 * forward_factor**2).astype(np.float32))

    down_range_m, cross_range_m = (
        np.cumsum(speed_mps * projection(heading)) / rate_hz for projection in (np.cos, np.sin)
    )
    down_range_m, cross_range_m = (
        room.min_range_m + down_range_m - down_range_m.min(),
        cross_range_m - cross_range_m.mean() + rng.normal(0, 0.3),
    )
    cos, sin = np.cos(heading), np.sin(heading)
    radar_position_m = [
        -down_range_m * cos - cross_range_m * sin,
        down_range_m * sin - cross_range_m * cos,
        np.full_like(down_range_m, room.radar_height_m),
    ]
    line_of_sight_m = body.centres_m - np.array(radar_position_m, np.float32)[:, None]  # In body coordinates.
    ranges_m = np.sqrt((line_of_sight_m * line_of_sight_m).sum(0))
    cos2 = ((line_of_sight_m * body.axes).sum(0) / ranges_m) ** 2
    radius, half_length = body.radii_m, body.half_lengths_m
    amplitudes = (
        np.pi**0.5
        * radius
        * radius
        * half_length
        / (radius * radius * (1 - cos2) + half_length * half_length * cos2)
        / ranges_m**2
    )
    amplitudes *= np.exp(rng.normal(0, 0.15, radius.shape)).astype(np.float32)  # Clothing varies by recording.
    return Scatterers(ranges_m, amplitudes / np.sqrt((amplitudes**2).sum(0).mean()))


def _compute_phasors(amplitudes: Floats, phase: Floats) -> Complex:
    return amplitudes * np.cos(phase) + 1j * (amplitudes * np.sin(phase))


def _sample_complex_noise(rng: np.random.Generator, shape: tuple[int, ...], std: float) -> Complex:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * np.float32(std / 2**0.5)


def simulate_baseband(scatterers: Scatterers, room: Room, rng: np.random.Generator, carrier_hz: float) -> Complex:
    """Simulate a CW signal [time], whose phase decreases with range."""
    phase_rad_per_m = -4 * np.pi * carrier_hz / SPEED_OF_LIGHT_MPS
    clutter_signal = complex(
        sum(amplitude * np.exp(1j * phase_rad_per_m * range_m) for range_m, amplitude in room.clutter)
    )
    target_signal: Complex = _compute_phasors(scatterers.amplitudes, phase_rad_per_m * scatterers.ranges_m).sum(0)
    return target_signal + clutter_signal + _sample_complex_noise(rng, target_signal.shape, room.noise_std)


def simulate_beat(
    scatterers: Scatterers,
    room: Room,
    rng: np.random.Generator,
    *,
    carrier_hz: float,
    bandwidth_hz: float,
    samples_per_chirp: int,
) -> Complex:
    """Simulate FMCW chirps [time, samples] centred on `carrier_hz`, whose phase increases with range."""
    sweep_hz = carrier_hz + bandwidth_hz * (np.arange(samples_per_chirp) / samples_per_chirp - 0.5)
    phase_rad_per_m = (4 * np.pi * sweep_hz / SPEED_OF_LIGHT_MPS).astype(np.float32)
    chirps = _sample_complex_noise(rng, (scatterers.ranges_m.shape[1], samples_per_chirp), room.noise_std)
    chirps += sum(amplitude * np.exp(1j * phase_rad_per_m * range_m) for range_m, amplitude in room.clutter)
    for ranges_m, amplitudes in zip(scatterers.ranges_m, scatterers.amplitudes, strict=True):
        chirps += _compute_phasors(amplitudes[:, None], ranges_m[:, None] * phase_rad_per_m)
    return chirps
