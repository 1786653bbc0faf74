"""A search space maps each setting to the distribution of its values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Categorical:
    choices: tuple[Any, ...]

    @property
    def initial_value(self) -> Any:
        return self.choices[0]

    @property
    def size(self) -> float:
        return len(self.choices)

    def serialize(self) -> Any:
        return list(self.choices)


@dataclass(frozen=True, kw_only=True)
class NumericRange:
    """From `low` to `high` inclusive, uniform in the value or, with `log`, in its logarithm."""

    low: float
    high: float
    log: bool
    initial_value: float

    @property
    def is_integer(self) -> bool:
        return type(self.low) is int

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.is_integer else math.inf

    def clip_value(self, value: float) -> float:
        """Return the nearest value in the range that is an integer or, for floats, has four significant digits."""
        return min(max(round(value) if self.is_integer else float(f"{value:.4g}"), self.low), self.high)

    def to_unit(self, value: float) -> float:
        """Return the position of `value` in the range, from 0 to 1."""
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def from_unit(self, position: float) -> float:
        """Return the value nearest to `position`, which is on the scale of `to_unit`."""
        low, high = self.low, self.high
        return self.clip_value(low * (high / low) ** position if self.log else low + (high - low) * position)

    def serialize(self) -> Any:
        return {"low": self.low, "high": self.high, "log": self.log, "start": self.initial_value}


Distribution = Categorical | NumericRange
Space = dict[str, Distribution]


def get_initial_settings(space: Space) -> dict[str, Any]:
    """Return the settings of a search's first trial."""
    return {name: distribution.initial_value for name, distribution in space.items()}


def count_configurations(space: Space) -> float:
    """Return the number of different settings in `space`, which is infinite if it has a range of floats."""
    return math.prod(distribution.size for distribution in space.values())


def serialize_space(space: Space) -> dict[str, Any]:
    """Return the stored form, which is also hashed into an experiment's ID."""
    return {name: distribution.serialize() for name, distribution in space.items()}


def deserialize_space(stored: Mapping[str, Any]) -> Space:
    return {
        name: Categorical(tuple(value))
        if isinstance(value, list)
        else NumericRange(low=value["low"], high=value["high"], log=value["log"], initial_value=value["start"])
        for name, value in stored.items()
    }
