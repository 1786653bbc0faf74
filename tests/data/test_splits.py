from dataclasses import replace
from itertools import product

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from gaitbench.data.cohorts import draw_cohorts
from gaitbench.data.protocol_names import PROTOCOL_NAMES
from gaitbench.data.protocols import GAP_S, PROTOCOLS, Segment
from gaitbench.data.recording import Dataset, Recording
from gaitbench.data.spectrograms import CohortSpectrograms
from gaitbench.data.splits import make_split, subsample_segments
from gaitbench.errors import UserError
from gaitbench.radar.clip_spec import ClipSpec

CLIP_SPEC = ClipSpec(3, 0.5, 10)
PERSON_LABELS = st.lists(
    st.tuples(st.sampled_from("123"), st.sampled_from(["train", "valid", "test"])), min_size=1, max_size=9
)


def make_dataset(labels_by_person):
    """All recordings have one file name, so only their IDs distinguish them."""
    recordings = [
        Recording("all.npz", f"p{person}", None, day, None, split_name, digest=f"{person}/{'x' * index}")
        for person, labels in enumerate(labels_by_person)
        for index, (day, split_name) in enumerate(labels)
    ]
    return Dataset("generated", recordings)


def make_unlabelled_dataset(recording_counts):
    return make_dataset([[(None, None)] * count for count in recording_counts])


def split_dataset(dataset, protocol, *, fold=1, cv=None, train_share=1, content_hashes=None):
    people = [r for r in dataset.group_by_person().values() if PROTOCOLS[protocol].is_eligible(r)]
    if not people:
        reject()
    spectrograms = CohortSpectrograms(
        grid=None,
        has_variable_window=False,
        frame_counts={r.id: 300 + len(r.id) for r in dataset.recordings},
        content_hashes={r.id: r.id for r in dataset.recordings} | (content_hashes or {}),
        cache=None,
    )
    return make_split(people, protocol, spectrograms, CLIP_SPEC, fold=fold, seed=0, cv=cv, train_share=train_share)


def compute_min_gap(first, second):
    """The fewest frames between a segment of `first` and one of `second` in the same recording."""
    pairs = [(a, b) for a, b in product(first, second) if a.recording_id == b.recording_id]
    return min((max(a.start - b.stop, b.start - a.stop) for a, b in pairs), default=1e9)


def test_every_protocol_name_has_a_definition():
    assert tuple(PROTOCOLS) == PROTOCOL_NAMES


@pytest.mark.parametrize("protocol", [name for name in PROTOCOL_NAMES if name not in ("shuffled-clips", "open-set")])
@given(people=st.lists(PERSON_LABELS, min_size=3, max_size=6), fold=st.integers(1, 2), cv=st.sampled_from([None, 2]))
def test_splits_are_disjoint_and_cover_every_person(protocol, people, fold, cv):
    dataset = make_dataset(people)
    try:
        split = split_dataset(dataset, protocol, fold=fold, cv=cv)
    except UserError as error:
        assert cv and "--cv" in str(error)
        return
    min_gap = GAP_S * 10 if protocol == "time-blocks" else 1e9
    assert compute_min_gap(split.refit, split.test) >= min_gap and split.trained_people == split.tested_people
    for validation in split.validations:
        assert compute_min_gap(validation.train, validation.valid) >= min_gap
        assert compute_min_gap(validation.train + validation.valid, split.test) >= min_gap
        assert sorted({segment.person for segment in validation.train}) == split.tested_people and validation.valid
    recordings_by_id = {r.id: r for r in dataset.recordings}
    refit, test = ([recordings_by_id[s.recording_id] for s in segments] for segments in (split.refit, split.test))
    if protocol == "given":
        assert {r.split for r in refit} == {"train"} and {r.split for r in test} == {"test"}
    if protocol == "held-out-day":
        assert not {(r.person, r.day) for r in refit} & {(r.person, r.day) for r in test}


@given(counts=st.lists(st.integers(3, 6), min_size=5, max_size=12), cv=st.sampled_from([None, 2]))
def test_open_set_never_trains_or_validates_on_a_tested_person_in_any_fold(counts, cv):
    splits = [split_dataset(make_unlabelled_dataset(counts), "open-set", fold=fold, cv=cv) for fold in (1, 2, 3)]
    for split in splits:
        trained = {segment.person for v in split.validations for segment in v.train + v.valid + split.refit}
        assert trained == set(split.trained_people) and not trained & set(split.tested_people)
        assert split.tested_people == splits[0].tested_people
        assert {segment.person for segment in split.enrollment} == set(split.tested_people)
        assert not set(split.enrollment) & set(split.test)
        assert len(trained) + len(split.tested_people) == len(counts)


@given(counts=st.lists(st.integers(3, 10), min_size=1, max_size=4))
def test_fold_k_tests_every_third_recording_from_the_kth(counts):
    dataset = make_unlabelled_dataset(counts)
    for fold in (1, 2, 3):
        expected = {r.id for recordings in dataset.group_by_person().values() for r in recordings[fold - 1 :: 3]}
        assert {s.recording_id for s in split_dataset(dataset, "held-out-recording", fold=fold).test} == expected


def test_test_segments_are_ordered_by_file_name_before_recording_id():
    dataset = make_unlabelled_dataset([3, 3, 3])
    dataset.recordings[0] = replace(dataset.recordings[0], file="z.npz")
    assert [s.recording_id for s in split_dataset(dataset, "held-out-recording").test] == ["1/", "2/", "0/"]


@pytest.mark.parametrize("protocol", ["held-out-recording", "open-set"])
def test_split_with_equal_content_in_training_and_test_is_refused(protocol):
    dataset = make_unlabelled_dataset([3] * 5)
    content_hashes = {f"{person}/x": f"{person}/" for person in range(5)}
    with pytest.raises(UserError, match=r"of all\.npz are training data and also test data"):
        split_dataset(dataset, protocol, content_hashes=content_hashes)


@given(seed=st.integers(0, 2**31 - 1))
def test_cohorts_are_nested_and_contain_only_eligible_people(seed):
    dataset = make_unlabelled_dataset([2 if person % 5 == 0 else 3 for person in range(30)])
    small, large, full = (set(draw_cohorts(dataset, "held-out-recording", t, seed)[0]) for t in ([5], [12], []))
    assert small < large < full == {f"p{person}" for person in range(30) if person % 5}


def test_shuffled_clips_share_recordings_and_are_the_only_leaky_protocol():
    split = split_dataset(make_unlabelled_dataset([3, 3]), "shuffled-clips")
    assert compute_min_gap(split.refit, split.test) < 0 and not set(split.refit) & set(split.test)
    assert [name for name in PROTOCOL_NAMES if PROTOCOLS[name].leaky] == ["shuffled-clips"]


def test_ten_fold_validation_uses_each_training_recording_once():
    split = split_dataset(make_unlabelled_dataset([3] * 10), "held-out-recording", cv=10)
    assert len(split.validations) == 10
    assert sorted(segment for validation in split.validations for segment in validation.valid) == sorted(split.refit)


def test_subsampling_keeps_a_fraction_of_each_person():
    segments = [Segment(f"{person}{index}", person, 0, 100) for person in "ab" for index in range(2)]
    actual = [(segment.recording_id, segment.stop) for segment in subsample_segments(segments, 0.7, 30)]
    assert actual == [("a0", 100), ("a1", 40), ("b0", 100), ("b1", 40)]


def test_train_share_subsamples_only_training_segments():
    dataset = make_unlabelled_dataset([3, 3])
    full, half = (split_dataset(dataset, "held-out-recording", train_share=share) for share in (1, 0.5))
    assert half.refit == subsample_segments(full.refit, 0.5, 30) != full.refit
    assert half.validations[0].train == subsample_segments(full.validations[0].train, 0.5, 30)
    assert (half.test, half.validations[0].valid) == (full.test, full.validations[0].valid)


@pytest.mark.parametrize("protocol", ["held-out-recording", "held-out-day", "open-set", "given"])
@given(
    labels=st.lists(st.tuples(st.integers(0, 7), st.sampled_from("123456789")), min_size=5, max_size=12),
    fold=st.integers(1, 2),
    cv=st.sampled_from([None, 2]),
)
def test_group_stays_on_one_side_of_every_split(protocol, labels, fold, cv):
    dataset = make_dataset([[(day, "train" if group % 3 else "test") for group, day in labels]] * 5)
    dataset.recordings = [
        replace(recording, group=f"g{group}")
        for recording, (group, _) in zip(dataset.recordings, labels * 5, strict=True)
    ]
    group_keys = {recording.id: recording.group_key for recording in dataset.recordings}
    split = split_dataset(dataset, protocol, fold=fold, cv=cv)
    for validation in split.validations:
        parts = (validation.train, validation.valid, split.enrollment, split.test)
        keys = [{group_keys[segment.recording_id] for segment in part} for part in parts]
        assert sum(map(len, keys)) == len(set(group_keys.values())) == len(set.union(*keys))
        assert sorted({segment.person for segment in validation.train}) == split.trained_people
    assert not {group_keys[s.recording_id] for s in split.refit} & {group_keys[s.recording_id] for s in split.test}


def test_time_blocks_use_only_the_longest_recording_of_a_group():
    dataset = make_unlabelled_dataset([3])
    dataset.recordings = [replace(recording, group="walk") for recording in dataset.recordings]
    split = split_dataset(dataset, "time-blocks")
    assert {segment.recording_id for segment in split.refit + split.test} == {"0/xx"}
