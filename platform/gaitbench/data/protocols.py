"""The protocols: rules that divide one person's recordings into training and test segments."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from gaitbench.data.groups import count_groups, partition_by_keys, partition_into_groups
from gaitbench.data.recording import Recording
from gaitbench.errors import UserError
from gaitbench.radar.clip_spec import ClipSpec

FOLD_COUNT = 3
TIME_BLOCK_COUNT = 5
OPEN_SET_TEST_FRACTION = 0.3
GAP_S = 2.0
"""The gap between time blocks: about two gait cycles, and much longer than an STFT window."""


class Segment(NamedTuple):
    """The frames from `start` up to `stop` of a recording. No clip crosses a segment's boundary."""

    recording_id: str
    person: str
    start: int
    stop: int


SegmentGroup = list[Segment]
"""Segments that stay on one side of every split."""


class PersonSplit(NamedTuple):
    """One person's segments. If `valid` is None, validation takes a part of `train`, and the refit uses all of it."""

    train: list[SegmentGroup]
    test: list[SegmentGroup]
    valid: list[SegmentGroup] | None = None
    refit_on_valid: bool = True


@dataclass(frozen=True, kw_only=True)
class FoldConfig:
    """The inputs of a protocol, other than the recordings."""

    fold: int
    """The fold number, from 1."""
    seed: int
    clip_spec: ClipSpec
    frame_counts: Mapping[str, int]
    """By recording ID."""

    def make_segments(self, recordings: Sequence[Recording]) -> list[Segment]:
        """Return one full-length segment per recording."""
        return [Segment(r.id, r.person, 0, self.frame_counts[r.id]) for r in recordings]

    def make_segment_groups(self, recordings: Sequence[Recording]) -> list[SegmentGroup]:
        """Return the full-length segments of each group in `recordings`."""
        return [self.make_segments(group) for group in partition_into_groups(recordings)]


@dataclass(frozen=True, kw_only=True)
class EvaluationProtocol:
    """A rule that splits recordings, and its requirements."""

    needs: str
    """The requirement that `is_eligible` checks, for messages."""
    is_eligible: Callable[[list[Recording]], bool]
    """Whether one person's recordings can be split."""
    split_person: Callable[[list[Recording], FoldConfig], PersonSplit]
    folds: int = FOLD_COUNT
    """The highest fold number."""
    leaky: bool = False
    """Whether training and test clips overlap."""
    unseen_fraction: float = 0.0
    """The fraction of the people who are enrolled and tested, and never trained on."""


def hash_person(person: str, seed: int) -> bytes:
    """Return a pseudorandom sort key for `person` that does not depend on the other people."""
    return hashlib.sha256(f"{seed}:{person}".encode()).digest()


def _hold_out_every_third(groups: list[SegmentGroup], fold: int) -> PersonSplit:
    # Training starts after the first test group, so that each fold validates on a different group.
    indices = [*range(fold, len(groups)), *range(fold - 1)]
    return PersonSplit([groups[i] for i in indices if i % FOLD_COUNT != fold - 1], groups[fold - 1 :: FOLD_COUNT])


def _split_by_recording(recordings: list[Recording], config: FoldConfig) -> PersonSplit:
    return _hold_out_every_third(config.make_segment_groups(recordings), config.fold)


def _has_three_recordings(recordings: list[Recording]) -> bool:
    return count_groups(recordings) >= FOLD_COUNT


def _split_as_given(recordings: list[Recording], config: FoldConfig) -> PersonSplit:
    train, test, valid = (
        config.make_segment_groups([r for r in recordings if r.split == name]) for name in ("train", "test", "valid")
    )
    return PersonSplit(train, test, valid or None, refit_on_valid=False)


def _has_given_splits(recordings: list[Recording]) -> bool:
    split_names = [group[0].split for group in partition_into_groups(recordings)]
    return "test" in split_names and split_names.count("train") >= (1 if "valid" in split_names else 2)


def _group_by_day(recordings: list[Recording]) -> list[list[Recording]]:
    """Return the recordings of each day. Days that share a group count as one."""
    dated = [recording for recording in recordings if recording.day]
    return partition_by_keys(dated, lambda recording: (recording.day, recording.group_key))


def _split_by_day(recordings: list[Recording], config: FoldConfig) -> PersonSplit:
    days, fold = [config.make_segment_groups(day) for day in _group_by_day(recordings)], config.fold
    if fold > len(days):
        raise UserError(
            f"--folds {fold} needs {fold} days, but {recordings[0].person} has {len(days)}."
            " Choose fewer --folds, or another --protocol."
        )
    next_day, *other_days = days[fold:] + days[: fold - 1]
    if not other_days:
        return PersonSplit(next_day, days[fold - 1])
    return PersonSplit(list(chain(*other_days)), days[fold - 1], next_day)


def _has_enough_days(recordings: list[Recording]) -> bool:
    days = _group_by_day(recordings)
    return len(days) > 2 or (len(days) == 2 and min(map(count_groups, days)) >= 2)


def _split_into_time_blocks(recordings: list[Recording], config: FoldConfig) -> PersonSplit:
    train, valid, test = [], [], []
    clip_frames, frame_rate_hz = config.clip_spec.frame_count, config.clip_spec.frame_rate_hz
    gap_frames = round(GAP_S * frame_rate_hz)
    for group in partition_into_groups(recordings):
        # A group's recordings may overlap at unknown offsets, so the blocks of two of them could share frames.
        recording = max(group, key=lambda member: config.frame_counts[member.id])
        [segment] = config.make_segments([recording])
        stride = (segment.stop + gap_frames) // TIME_BLOCK_COUNT
        if stride - gap_frames < clip_frames:
            required_s = (TIME_BLOCK_COUNT * (clip_frames + gap_frames) - gap_frames) / frame_rate_hz
            raise UserError(
                f"{recording.description} is too short for time-blocks, which needs {required_s:.0f} s at this --clip."
            )
        blocks = [
            [segment._replace(start=i * stride, stop=(i + 1) * stride - gap_frames)] for i in range(TIME_BLOCK_COUNT)
        ]
        test.append(blocks.pop(-config.fold))
        valid.append(blocks.pop(-config.fold % len(blocks)))
        train += blocks
    return PersonSplit(train, test, valid)


def _split_shuffled_clips(recordings: list[Recording], config: FoldConfig) -> PersonSplit:
    person, clip_spec = recordings[0].person, config.clip_spec
    clips = [
        segment._replace(start=int(start), stop=int(start) + clip_spec.frame_count)
        for segment in config.make_segments(recordings)
        for start in clip_spec.get_start_frames(segment.stop)
    ]
    if len(clips) < FOLD_COUNT:
        raise UserError(f"{person} has fewer than {FOLD_COUNT} clips. Use a shorter --clip.")
    permutation = np.random.default_rng(list(hash_person(person, config.seed))).permutation(len(clips))
    return _hold_out_every_third([[clips[i]] for i in permutation], config.fold)


PROTOCOLS: dict[str, EvaluationProtocol] = {
    "held-out-recording": EvaluationProtocol(
        needs="three recordings", is_eligible=_has_three_recordings, split_person=_split_by_recording
    ),
    "given": EvaluationProtocol(
        needs="recordings marked test, train, and valid or a second train",
        is_eligible=_has_given_splits,
        split_person=_split_as_given,
        folds=1,
    ),
    "held-out-day": EvaluationProtocol(
        needs="three days, or two days of two recordings",
        is_eligible=_has_enough_days,
        split_person=_split_by_day,
        folds=1000,
    ),
    "time-blocks": EvaluationProtocol(
        needs="a recording", is_eligible=bool, split_person=_split_into_time_blocks, folds=TIME_BLOCK_COUNT
    ),
    "open-set": EvaluationProtocol(
        needs="three recordings",
        is_eligible=_has_three_recordings,
        split_person=_split_by_recording,
        unseen_fraction=OPEN_SET_TEST_FRACTION,
    ),
    "shuffled-clips": EvaluationProtocol(
        needs="a recording", is_eligible=bool, split_person=_split_shuffled_clips, leaky=True
    ),
}
