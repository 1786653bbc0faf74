"""Summarises recordings that were read the same way, and flags values that no walking person produces."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from gaitbench.data.cache import DEFAULT_WINDOW_SIZE, SpectrogramCache
from gaitbench.data.read_options import SELECTOR_NAMES
from gaitbench.data.recording import Recording
from gaitbench.radar import diagnostics

TORSO_SPEED_RANGE_MPS = (0.3, 3.0)
AXIS_SPEED_RANGE_MPS = (1.5, 30.0)
MIN_UNALIASED_SPEED_MPS = 2.0
MAX_CLUTTER_OFFSET_MPS = 0.3
MIN_CONSTANT_DURATION_S = 5.0


@dataclass(frozen=True, kw_only=True)
class RecordingSummary:
    name: str
    duration_s: float
    torso_speed_mps: float
    """The median over the frames."""
    has_constant_velocity: bool
    clutter_velocity_mps: float
    """The velocity of a persistent ridge or notch, or 0 if there is none."""
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class FormatSummary:
    """Recordings with the same suffix, read options and velocity range."""

    suffix: str
    velocity_range_mps: tuple[float, float]
    """The velocity axis, limited to the radar's unambiguous interval."""
    max_speed_mps: float
    recordings: list[RecordingSummary]

    @property
    def torso_speed_mps(self) -> float:
        return float(np.median([recording.torso_speed_mps for recording in self.recordings]))


def summarize_formats(recordings: Mapping[str, Recording], cache: SpectrogramCache) -> list[FormatSummary]:
    """Group the ingested `recordings`, which are keyed by description, and measure each."""
    summaries_by_format = defaultdict(list)
    for name, recording in recordings.items():
        spectrogram = cache.load(recording, DEFAULT_WINDOW_SIZE)
        velocity_mps, max_speed_mps = spectrogram.grid.velocity_mps, spectrogram.info.max_speed_mps
        torso_mps, clutter_row = diagnostics.track_torso_mps(spectrogram), diagnostics.find_clutter_row(spectrogram.db)
        is_long = spectrogram.duration_s >= MIN_CONSTANT_DURATION_S
        summary = RecordingSummary(
            name=name,
            duration_s=spectrogram.duration_s,
            torso_speed_mps=float(np.median(np.abs(torso_mps))),
            has_constant_velocity=is_long and bool(np.mean(torso_mps == np.median(torso_mps)) > 0.98),
            clutter_velocity_mps=0.0 if clutter_row is None else velocity_mps[clutter_row],
            notes=spectrogram.info.notes,
        )
        velocity_range_mps = (max(min(velocity_mps), -max_speed_mps), min(max(velocity_mps), max_speed_mps))
        options = frozenset(item for item in recording.options.to_dict().items() if item[0] not in SELECTOR_NAMES)
        suffix = PurePosixPath(recording.file).suffix.lower()
        low, high, limit = (round(value, 1) for value in (*velocity_range_mps, max_speed_mps))
        summaries_by_format[suffix, (low, high), limit, options].append(summary)
    return [
        FormatSummary(suffix=suffix, velocity_range_mps=range_mps, max_speed_mps=limit, recordings=summaries)
        for (suffix, range_mps, limit, _), summaries in summaries_by_format.items()
    ]


def format_names(names: list[str]) -> str:
    """Return the first of `names`, with the count of the others."""
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more"


def list_format_warnings(summary: FormatSummary, clip_s: float) -> list[str]:
    """Return a warning for each implausible value in `summary`, and for recordings shorter than `clip_s`."""
    recordings, warnings = summary.recordings, []
    all_names = format_names([recording.name for recording in recordings])
    if short_names := [recording.name for recording in recordings if recording.duration_s < clip_s - 0.01]:
        warnings.append(
            f"{format_names(short_names)}: shorter than a clip of {clip_s:g} s; check the rates, or set --clip"
        )
    if not TORSO_SPEED_RANGE_MPS[0] <= summary.torso_speed_mps <= TORSO_SPEED_RANGE_MPS[1]:
        warnings.append(
            f"{all_names}: the torso's median speed is {summary.torso_speed_mps:.2f} m/s, and people walk at about 1;"
            " check the rates, carrier_hz, axes and zero_velocity_row"
        )
    axis_speed_mps = max(map(abs, summary.velocity_range_mps))
    if summary.max_speed_mps < MIN_UNALIASED_SPEED_MPS:
        warnings.append(f"{all_names}: speeds over {summary.max_speed_mps:g} m/s alias, and feet reach about 4")
    elif not AXIS_SPEED_RANGE_MPS[0] <= axis_speed_mps <= AXIS_SPEED_RANGE_MPS[1]:
        warnings.append(f"{all_names}: the velocity axis ends at {axis_speed_mps:g} m/s; check velocity_step_mps")
    if constant_names := [recording.name for recording in recordings if recording.has_constant_velocity]:
        warnings.append(
            f"{format_names(constant_names)}: the strongest reflector has a constant velocity, like interference or a"
            " carrier leak; check frequency_offset_hz and zero_velocity_row"
        )
    clutter_mps = float(np.median([recording.clutter_velocity_mps for recording in recordings]))
    if abs(clutter_mps) > MAX_CLUTTER_OFFSET_MPS and math.isinf(summary.max_speed_mps):
        warnings.append(f"{all_names}: a line like static clutter is at {clutter_mps:.2f} m/s; check zero_velocity_row")
    return warnings
