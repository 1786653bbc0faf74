"""Splits a cohort's recordings into the training, validation and test segments of one fold."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

from gaitbench.data.protocols import (
    PROTOCOLS,
    EvaluationProtocol,
    FoldConfig,
    PersonSplit,
    Segment,
    SegmentGroup,
    hash_person,
)
from gaitbench.data.recording import Recording
from gaitbench.data.spectrograms import CohortSpectrograms
from gaitbench.errors import UserError
from gaitbench.radar.clip_spec import ClipSpec

MIN_OPEN_SET_PEOPLE = 5


@dataclass(frozen=True)
class TrainValidationSplit:
    """The data of one fit in a trial."""

    train: list[Segment]
    valid: list[Segment]


@dataclass(frozen=True)
class Split:
    """The segments of one fold."""

    validations: list[TrainValidationSplit]
    """All the data that a search receives. A trial's score is its mean over these."""
    refit: list[Segment]
    test: list[Segment]
    """Ordered by file name, recording ID and start frame."""
    enrollment: list[Segment]
    """Under open-set, the segments from which the tested people are enrolled. Otherwise empty."""

    @property
    def trained_people(self) -> list[str]:
        """The people in `refit`, sorted by name."""
        return sorted({segment.person for segment in self.refit})

    @property
    def refit_data_ratio(self) -> float:
        """The frames of `refit`, divided by the training frames of all `validations`."""
        trial_frame_count = sum(segment.stop - segment.start for part in self.validations for segment in part.train)
        return sum(segment.stop - segment.start for segment in self.refit) / trial_frame_count

    @property
    def tested_people(self) -> list[str]:
        """The people in `test`, sorted by name."""
        return sorted({segment.person for segment in self.test})


def subsample_segments(segments: list[Segment], fraction: float, clip_frames: int) -> list[Segment]:
    """Keep the first `fraction` of each person's frames, and at least one clip of `clip_frames` frames."""
    if fraction >= 1:
        return segments
    frame_quotas: dict[str, float] = defaultdict(float)
    for segment in segments:
        frame_quotas[segment.person] += fraction * (segment.stop - segment.start)
    remaining_frames = {person: max(round(quota), clip_frames) for person, quota in frame_quotas.items()}
    subsampled = []
    for segment in segments:
        frame_count = min(remaining_frames[segment.person], segment.stop - segment.start)
        if frame_count >= clip_frames:
            subsampled.append(segment._replace(stop=segment.start + frame_count))
            remaining_frames[segment.person] -= frame_count
    return subsampled


def _limit_recordings(
    segments: list[Segment], recording_count: int | None, recordings_by_id: Mapping[str, Recording]
) -> list[Segment]:
    """Keep the segments of each person's first `recording_count` recordings. A group counts as one recording."""
    if recording_count is None:
        return segments
    indices_by_person: dict[str, dict[Hashable, int]] = defaultdict(dict)
    limited = []
    for segment in segments:
        indices = indices_by_person[segment.person]
        if indices.setdefault(recordings_by_id[segment.recording_id].group_key, len(indices)) < recording_count:
            limited.append(segment)
    return limited


def _flatten_groups(groups: Iterable[SegmentGroup]) -> list[Segment]:
    return list(chain.from_iterable(groups))


def _make_holdout_validation(person_splits: list[PersonSplit]) -> TrainValidationSplit:
    train, valid = [], []
    for person_split in person_splits:
        validation_count = 0 if person_split.valid else max(1, len(person_split.train) // 4)
        train += person_split.train[validation_count:]
        valid += person_split.valid or person_split.train[:validation_count]
    return TrainValidationSplit(_flatten_groups(train), _flatten_groups(valid))


def _make_cross_validations(groups_by_person: list[list[SegmentGroup]], cv: int) -> list[TrainValidationSplit]:
    """Assign groups round-robin in person order, so that every person has training data in each of `cv` parts."""
    groups = list(chain(*groups_by_person))
    if len(groups) < cv or min(map(len, groups_by_person)) < 2:
        raise UserError(
            f"--cv {cv} needs {cv} training recordings, and two for each person; a group counts as one."
            " Choose a smaller --cv."
        )
    return [
        TrainValidationSplit(
            _flatten_groups(group for index, group in enumerate(groups) if index % cv != part),
            _flatten_groups(groups[part::cv]),
        )
        for part in range(cv)
    ]


def _hold_out_people(
    person_splits: list[PersonSplit], unseen_fraction: float, seed: int
) -> tuple[list[PersonSplit], list[PersonSplit]]:
    """Return the splits of the trained people, and those of the people who are only enrolled and tested."""
    if not unseen_fraction:
        return person_splits, []
    if len(person_splits) < MIN_OPEN_SET_PEOPLE:
        raise UserError("--protocol open-set needs five people: three to train on and two to enrol.")
    shuffled = sorted(person_splits, key=lambda person_split: hash_person(person_split.test[0][0].person, seed))
    unseen_count = max(2, round(unseen_fraction * len(shuffled)))
    trained = [PersonSplit(person_split.train, [], person_split.test) for person_split in shuffled[:-unseen_count]]
    return trained, shuffled[-unseen_count:]


def _check_no_shared_frames(
    split: Split, recordings_by_id: Mapping[str, Recording], content_hashes: Mapping[str, str]
) -> None:
    test_segments_by_hash = defaultdict(list)
    for segment in split.test:
        test_segments_by_hash[content_hashes[segment.recording_id]].append(segment)
    trial_segments = chain(*(validation.train + validation.valid for validation in split.validations))
    for segment in dict.fromkeys(chain(split.refit, split.enrollment, trial_segments)):
        for test_segment in test_segments_by_hash.get(content_hashes[segment.recording_id], []):
            start, stop = max(segment.start, test_segment.start), min(segment.stop, test_segment.stop)
            if start < stop:
                raise UserError(
                    f"Frames {start} to {stop} of {recordings_by_id[segment.recording_id].description} are training"
                    f" data and also test data, as {recordings_by_id[test_segment.recording_id].description}."
                    " Remove one of the two recordings."
                )


def make_split(
    recordings_by_person: list[list[Recording]],
    protocol: str | EvaluationProtocol,
    spectrograms: CohortSpectrograms,
    clip_spec: ClipSpec,
    *,
    fold: int,
    seed: int,
    cv: int | None,
    train_share: float,
    train_recordings: int | None = None,
) -> Split:
    """Split a cohort for one fold.

    Args:
        recordings_by_person: Each person's recordings, in the manifest's order.
        protocol: A protocol, or its key in `PROTOCOLS`.
        spectrograms: The frame counts and content hashes of these recordings.
        clip_spec: The clip length and hop.
        fold: The fold number, from 1.
        seed: Selects the tested people under open-set, and the test clips under shuffled-clips.
        cv: The number of cross-validation parts, or None for one validation set.
        train_share: The fraction of each person's training frames to keep.
        train_recordings: The number of each person's training recordings to keep, or None for all.

    Raises:
        UserError: The recordings do not support this split, or training and test data share frames.
    """
    config = FoldConfig(fold=fold, seed=seed, clip_spec=clip_spec, frame_counts=spectrograms.frame_counts)
    definition = PROTOCOLS[protocol] if isinstance(protocol, str) else protocol
    person_splits = [definition.split_person(recordings, config) for recordings in recordings_by_person]
    trained, unseen = _hold_out_people(person_splits, definition.unseen_fraction, seed)
    refits = [s.train + s.valid if s.valid and s.refit_on_valid else s.train for s in trained]
    validations = _make_cross_validations(refits, cv) if cv else [_make_holdout_validation(trained)]
    recordings_by_id = {recording.id: recording for recording in chain(*recordings_by_person)}

    def reduce_training_data(segments: list[Segment]) -> list[Segment]:
        limited = _limit_recordings(segments, train_recordings, recordings_by_id)
        return subsample_segments(limited, train_share, clip_spec.frame_count)

    split = Split(
        validations=[TrainValidationSplit(reduce_training_data(v.train), v.valid) for v in validations],
        refit=reduce_training_data(_flatten_groups(chain(*refits))),
        test=sorted(
            _flatten_groups(group for person_split in trained + unseen for group in person_split.test),
            key=lambda segment: (recordings_by_id[segment.recording_id].file, segment.recording_id, segment.start),
        ),
        enrollment=_flatten_groups(group for person_split in unseen for group in person_split.train),
    )
    if not definition.leaky:
        _check_no_shared_frames(split, recordings_by_id, spectrograms.content_hashes)
    return split
