"""Recordings, and the data sets that list them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gaitbench.data.read_options import NO_OPTIONS, ReadOptions
from gaitbench.hashing import compute_hash

if TYPE_CHECKING:
    from gaitbench.data.signals import Signal

SplitName = Literal["train", "valid", "test"]
MAX_RECORDINGS = 100_000


@dataclass(frozen=True)
class Recording:
    """One capture of one person: a file, or the part of a file that its selectors choose."""

    file: str
    """The display name, as the manifest spells it. Several recordings can share it; `id` is the key."""
    person: str
    source: Path | Callable[[], Signal]
    day: str | None = None
    site: str | None = None
    split: SplitName | None = None
    options: ReadOptions = NO_OPTIONS
    digest: str = ""
    """The hash of the file's bytes. `open_dataset` sets it."""
    group: str | None = None
    """A person's recordings with the same group stay on one side of every split. It is None for a group of one."""
    conditions: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The manifest's other cells that are not empty, by column heading."""

    @property
    def group_key(self) -> tuple[str, str | None, str | None]:
        """Equal for the recordings of one group, and unique for a recording without a group."""
        return (self.person, self.group, None) if self.group else (self.person, None, self.id)

    @property
    def crop_box(self) -> tuple[int, ...] | None:
        """The numbers in the `crop` option: left, top, right and bottom, in pixels. The reader validates them."""
        if not self.options.crop:
            return None
        return tuple(int(number) for number in re.findall(r"-?\d+", self.options.crop))

    @property
    def selectors(self) -> dict[str, str | float | tuple[int, ...]]:
        """The read options that choose a part of the file, where they are set. The keys are hashed into `id`."""
        options = self.options
        selectors: dict[str, str | float | tuple[int, ...] | None] = {
            "variable": options.variable or None,
            "crop": self.crop_box,
            "range_min_m": None if options.range_min_m is None else float(options.range_min_m),
            "range_max_m": None if options.range_max_m is None else float(options.range_max_m),
        }
        return {name: value for name, value in selectors.items() if value is not None}

    @property
    def id(self) -> str:
        """The file's digest, or a hash of the digest and the selectors. It does not depend on the file's name."""
        selectors = self.selectors
        return compute_hash({"digest": self.digest, **selectors}) if selectors else self.digest

    @property
    def description(self) -> str:
        """The file name and the selectors, for messages."""
        selectors = ", ".join(f"{name}={value}" for name, value in self.selectors.items())
        return f"{self.file} ({selectors})" if selectors else self.file


@dataclass
class Dataset:
    """The recordings that a directory lists, in the manifest's order."""

    name: str
    recordings: list[Recording] = field(default_factory=list)
    simulated: bool = False
    hop_s: float = 0.5
    """The default interval between the starts of test clips."""
    notes: list[str] = field(default_factory=list)
    """Messages that do not prevent training, such as which files were excluded."""
    problems: list[str] = field(default_factory=list)
    """Errors that must be fixed before training."""

    def group_by_person(self) -> dict[str, list[Recording]]:
        """Return each person's recordings, in the manifest's order."""
        recordings_by_person: dict[str, list[Recording]] = {}
        for recording in self.recordings:
            recordings_by_person.setdefault(recording.person, []).append(recording)
        return recordings_by_person
