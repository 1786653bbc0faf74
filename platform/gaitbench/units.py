"""Parsing and formatting of durations and counts."""

import math
import re

from gaitbench.errors import UserError

_SECONDS_BY_UNIT_PATTERN = {"h|hrs?|hours?": 3600, "m|mins?|minutes?": 60, "s|secs?|seconds?": 1, "ms": 0.001}
_QUANTITY_PATTERN = r"(\d+\.?\d*|\.\d+)\s*([a-z]+)\s*"
_MAX_DURATION_S = 1e8


def _parse_unit(unit: str) -> float:
    """Return the length of `unit` in seconds, or NaN if it is not a time unit."""
    for pattern, unit_s in _SECONDS_BY_UNIT_PATTERN.items():
        if re.fullmatch(pattern, unit):
            return unit_s
    return math.nan


def parse_duration(duration: str | float, option: str) -> float:
    """Convert a positive duration to seconds.

    Args:
        duration: A string such as "90s", "15m" or "1h30m", or a number of seconds.
        option: The option's name, for the error message.
    """
    duration_s = duration if isinstance(duration, int | float) else math.nan
    if isinstance(duration, str):
        text = duration.strip().lower()
        if re.fullmatch(f"(?:{_QUANTITY_PATTERN})+", text):
            duration_s = 0.0
            for number, unit in re.findall(_QUANTITY_PATTERN, text):
                duration_s += float(number) * _parse_unit(unit)
    if not 0 < duration_s < _MAX_DURATION_S:
        raise UserError(f"{option} {duration} is not a duration. Use a positive number with a unit: 3s, 15m or 1h30m.")
    return float(duration_s)


def format_duration(duration_s: float) -> str:
    """Format `duration_s` in seconds, minutes or hours, depending on its magnitude."""
    if duration_s < 100:
        return f"{duration_s:.0f} s"
    return f"{duration_s / 60:.1f} min" if duration_s < 6000 else f"{duration_s / 3600:.1f} h"


def format_count(count: int) -> str:
    """Format `count` in thousands (k) or millions (M)."""
    return f"{count / 1e6:.1f} M" if count >= 1e6 else f"{count / 1e3:.0f} k"
