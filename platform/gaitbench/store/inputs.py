"""What studies ran on: each cohort's recordings, each split's segments, and each command's options.

Breakdowns by condition, ablations and archives read these records. A study that an earlier release ran gets them when
its command is run again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from gaitbench.data.protocols import Segment
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.recording import Recording
from gaitbench.data.splits import Split, TrainValidationSplit
from gaitbench.hashing import compute_hash
from gaitbench.radar.grid import Grid
from gaitbench.store.keys import BenchmarkKey, ExperimentKey
from gaitbench.store.workspace import Workspace

COHORT_PREFIX = "cohort-"
LATEST_COMMAND = "latest-command"
"""The record with the `rankings` of the last search, even if that found nothing left to train."""
MISSING_INPUTS_REMEDY = "Run its search command again, which stores them and trains nothing that is finished."


def _serialize_recording(recording: Recording) -> dict[str, Any]:
    return {
        "file": recording.file,
        "person": recording.person,
        "checksum": recording.digest,
        "day": recording.day,
        "site": recording.site,
        "split": recording.split,
        "group": recording.group,
        "conditions": dict(recording.conditions),
        "read_options": replace(recording.options, cfg=None).to_dict(),
    }


def _deserialize_recording(stored: Mapping[str, Any]) -> Recording:
    return Recording(
        file=stored["file"],
        person=stored["person"],
        source=Path(),
        digest=stored["checksum"],
        day=stored["day"],
        site=stored["site"],
        split=stored["split"],
        group=stored["group"],
        conditions=stored["conditions"],
        options=ReadOptions(**stored["read_options"]),
    )


@dataclass(frozen=True, kw_only=True)
class CohortRecord:
    """The recordings of one `BenchmarkKey.data_id`."""

    data: str | None
    """The latest `--data` that had them: a name or an absolute path. An archive has None."""
    name_pattern: str | None
    recordings: Sequence[Recording]
    """In a record that was read from a workspace, their `source` is a placeholder."""

    def to_dict(self) -> dict[str, Any]:
        recordings = list(map(_serialize_recording, self.recordings))
        return {"data": self.data, "name_pattern": self.name_pattern, "recordings": recordings}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        recordings = list(map(_deserialize_recording, stored["recordings"]))
        return cls(data=stored["data"], name_pattern=stored["name_pattern"], recordings=recordings)


@dataclass(frozen=True, kw_only=True)
class SplitRecord:
    """A study's segments, and the grid that their frame numbers refer to."""

    split: Split
    grid: Grid

    def to_dict(self) -> dict[str, Any]:
        def serialize(segments: list[Segment]) -> list[dict[str, Any]]:
            return [
                {"recording": s.recording_id, "person": s.person, "start": s.start, "stop": s.stop} for s in segments
            ]

        split = self.split
        return {
            "validations": [{"train": serialize(v.train), "valid": serialize(v.valid)} for v in split.validations],
            "refit": serialize(split.refit),
            "enrollment": serialize(split.enrollment),
            "test": serialize(split.test),
            "grid": self.grid.to_dict(),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        def deserialize(segments: list[dict[str, Any]]) -> list[Segment]:
            return [Segment(s["recording"], s["person"], s["start"], s["stop"]) for s in segments]

        split = Split(
            validations=[
                TrainValidationSplit(deserialize(v["train"]), deserialize(v["valid"])) for v in stored["validations"]
            ],
            refit=deserialize(stored["refit"]),
            enrollment=deserialize(stored["enrollment"]),
            test=deserialize(stored["test"]),
        )
        return cls(split=split, grid=Grid.from_dict(stored["grid"]))


def get_cohort_name(benchmark: BenchmarkKey) -> str:
    """Return the name of the input record with the recordings of `benchmark`."""
    return COHORT_PREFIX + compute_hash(benchmark.data_id)


def get_split_name(study_key: ExperimentKey) -> str:
    """Return the name of the input record with the segments of the study `study_key`."""
    return "split-" + compute_hash(study_key.benchmark.id, study_key.cv)


def read_cohort(workspace: Workspace, benchmark: BenchmarkKey) -> CohortRecord | None:
    """Return the recordings of `benchmark`, or None if `workspace` has no record of them."""
    stored = workspace.read_input(get_cohort_name(benchmark))
    return None if stored is None else CohortRecord.from_dict(stored)


def has_split(workspace: Workspace, study_key: ExperimentKey) -> bool:
    """Return whether `workspace` has the segments of the study `study_key`."""
    return workspace.get_input_path(get_split_name(study_key)).exists()


def read_split(workspace: Workspace, study_key: ExperimentKey) -> SplitRecord | None:
    """Return the segments of the study `study_key`, or None if `workspace` has no record of them."""
    stored = workspace.read_input(get_split_name(study_key))
    return None if stored is None else SplitRecord.from_dict(stored)
