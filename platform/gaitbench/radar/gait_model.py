"""Boulic and Thalmann's kinematic gait model (1990), with per-person parameters."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.interpolate import PchipInterpolator

from gaitbench.radar.grid import Floats

# Joint angles as (fraction of the gait cycle, degrees).
HIP = ((0.5, -15), (0.9, 25))
KNEE = ((0.0, 3), (0.17, 3), (0.4, 3), (0.75, 70))
ANKLE = ((0.0, -3), (0.08, -18), (0.5, 8), (0.62, -20), (0.85, -3))
# Segments as (length / stature, radius in metres).
HEAD, TORSO = (0.130, 0.10), (0.288, 0.15)
UPPER_ARM, FOREARM = (0.188, 0.06), (0.152, 0.05)
THIGH, SHANK, FOOT = (0.245, 0.07), (0.246, 0.06), (0.143, 0.05)


@dataclass(frozen=True)
class Gait:
    """Gait parameters. All except `stature_m` and `speed_mps` are factors on the model's nominal value."""

    stature_m: float = 1.71
    speed_mps: float = 1.1
    cadence: float = 1.0
    girth: float = 1.0
    hip_swing: float = 1.0
    knee_bend: float = 1.0
    knee_timing: float = 1.0
    arm_swing: float = 1.0
    elbow_bend: float = 1.0
    asymmetry: float = 1.0
    bob: float = 1.0
    surge: float = 1.0
    turn_time: float = 1.0

    @property
    def relative_speed(self) -> float:
        return self.speed_mps / (0.491 * self.stature_m)

    @property
    def cycle_s(self) -> float:
        return float(1.346 / np.sqrt(self.relative_speed) / self.cadence)

    def sample_variation(self, rng: np.random.Generator, log_std: "Gait") -> "Gait":
        """Multiply each parameter by log-normal noise, whose log standard deviation is in `log_std`."""
        traits = vars(self).items()
        return Gait(**{name: value * float(np.exp(rng.normal(0, getattr(log_std, name)))) for name, value in traits})


# Stature, speed, cadence, girth, hip, knee, its timing, arm, elbow, asymmetry, bob, surge, turn.
LOG_STD_BETWEEN_PEOPLE = Gait(0.055, 0.09, 0.06, 0.14, 0.14, 0.16, 0.06, 0.45, 0.4, 0.1, 0.3, 0.35, 0.2)
LOG_STD_BETWEEN_DAYS = Gait(0, 0.028, 0.02, 0.06, 0.055, 0.06, 0.028, 0.2, 0.16, 0.04, 0.14, 0.16, 0.1)
LOG_STD_BETWEEN_WALKS = Gait(0, 0.025, 0.018, 0.03, 0.05, 0.06, 0.026, 0.19, 0.15, 0.04, 0.13, 0.15, 0.12)


@dataclass(frozen=True)
class Body:
    """Ellipsoids in body coordinates: forward, left and up, with the origin on the floor below the hips."""

    centres_m: Floats
    """[3, ellipsoids, time]"""
    axes: Floats
    """[3, ellipsoids, time], unit vectors."""
    radii_m: Floats
    """[ellipsoids, 1]"""
    half_lengths_m: Floats
    """[ellipsoids, 1]"""


@cache
def _tabulate_joint_angle(knots: tuple[tuple[float, int], ...]) -> Floats:
    cycle_fractions, degrees = np.array(knots).T
    periodic_curve = PchipInterpolator(
        np.concatenate([cycle_fractions - 1, cycle_fractions, cycle_fractions + 1]), np.tile(degrees, 3)
    )
    return np.radians(periodic_curve(np.linspace(0, 1, 513)))


def _interpolate_joint_angle(knots: tuple[tuple[float, int], ...], cycles: Floats) -> Floats:
    return np.interp(cycles % 1 * 512, np.arange(513), _tabulate_joint_angle(knots)).astype(np.float32)


def compute_pose(gait: Gait, cycles: Floats, swing_scale: Floats) -> Body:
    """Compute the position and orientation of every body segment.

    Args:
        gait: The person's gait parameters.
        cycles: [time] gait phase, in cycles.
        swing_scale: [time] factor on the swing amplitudes: 1 at full speed, towards 0 in a turn.
    """
    phase_rad, speed, stature = (2 * np.pi * (cycles % 1)).astype(np.float32), gait.relative_speed, gait.stature_m
    ellipsoids: list[tuple[Floats, Floats, float, float]] = []

    def add_segment(joint: Floats, angle: Floats, segment: tuple[float, float], scatterer_count: int = 2) -> Floats:
        """Attach `segment` at `joint`, rotated `angle` forward of vertical, and return its distal end."""
        axis, length = np.stack([np.sin(angle), 0 * angle, -np.cos(angle)]), segment[0] * stature
        for scatterer_index in range(
            scatterer_count
        ):  # A limb's ends move at different speeds, which one point would not show.
            centre = joint + axis * (length * (scatterer_index + 0.5) / scatterer_count)
            ellipsoids.append((centre, axis, segment[1] * gait.girth, length / 2 / scatterer_count**0.5))
        return joint + axis * length

    surge = 0.021 * gait.surge * swing_scale * np.sin(2 * phase_rad - 2.0)
    bob = 0.015 * speed * gait.bob * swing_scale * np.sin(2 * phase_rad - 1.3)
    hips = np.stack([surge, 0 * surge, 0.491 * stature + bob])
    upright = np.pi - 0.05 - 0.02 * swing_scale * np.sin(2 * phase_rad)
    neck = add_segment(hips, upright, TORSO)
    add_segment(neck, upright, HEAD, scatterer_count=1)
    for side, side_gain in ((1, gait.asymmetry), (-1, 1 / gait.asymmetry)):
        side_cycles, lateral_offset_m = cycles + (side < 0) / 2, np.array([[0], [side * 0.09], [0]], np.float32)
        thigh = _interpolate_joint_angle(HIP, side_cycles) * gait.hip_swing * side_gain**0.5 * swing_scale
        shank = (
            thigh
            - _interpolate_joint_angle(KNEE, side_cycles + 0.5 * (gait.knee_timing - 1)) * gait.knee_bend * swing_scale
        )
        ankle = add_segment(add_segment(hips + lateral_offset_m, thigh, THIGH), shank, SHANK)
        add_segment(
            ankle,
            shank + np.pi / 2 + _interpolate_joint_angle(ANKLE, side_cycles) * swing_scale,
            FOOT,
            scatterer_count=1,
        )
        swing = -side * np.cos(phase_rad) * swing_scale
        shoulder = swing * float(np.radians(9.88 * speed)) * gait.arm_swing * side_gain**2
        elbow = shoulder + np.radians(29 + 15 * swing) * gait.elbow_bend
        add_segment(add_segment(neck + 2 * lateral_offset_m, shoulder, UPPER_ARM, scatterer_count=1), elbow, FOREARM)
    centres, axes, radii, half_lengths = zip(*ellipsoids, strict=True)
    column_vectors = [np.array(values, np.float32)[:, None] for values in (radii, half_lengths)]
    return Body(np.stack(centres, 1), np.stack(axes, 1), *column_vectors)
