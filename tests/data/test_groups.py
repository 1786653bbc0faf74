from itertools import product

import pytest

from gaitbench.data.cohorts import get_default_protocol, list_eligible_people, list_unusable_recordings
from tests.support import open_test_dataset, write_dataset, write_manifest


def open_with_columns(**columns):
    """Three people with six recordings each. Each column is a function of the person's and the recording's index."""
    directory = write_dataset("data", people="abc", walks=6)
    rows = [
        {"file": f"p{person}-{index}.npy", "person": f"p{person}"}
        | {heading: get_cell(person, index) for heading, get_cell in columns.items()}
        for person, index in product(range(3), range(6))
    ]
    write_manifest(directory, rows)
    return open_test_dataset(directory)


def get_episode(person, index):
    return f"e{person}{index // 2}"


def list_groups(dataset):
    return [recording.group for recording in dataset.recordings]


def test_episode_column_groups_recordings_by_default():
    dataset = open_with_columns(episode=get_episode, gait=lambda person, index: index % 2)
    assert list_groups(dataset) == [get_episode(*indices) for indices in product(range(3), range(6))]
    assert dataset.recordings[1].conditions == {"episode": "e00", "gait": "1"}
    [note] = dataset.notes
    assert "same episode stay on one side of every split: 18 recordings form 9 groups" in note


@pytest.mark.parametrize(
    "get_cell",
    [
        pytest.param(lambda person, index: f"{person}-{index}", id="unique per recording"),
        pytest.param(lambda person, index: f"name{person}", id="constant per person"),
        pytest.param(lambda person, index: index // 2, id="shared between people"),
        pytest.param(lambda person, index: "limps" if person == 0 and index < 2 else "", id="sparse remark"),
    ],
)
def test_other_columns_do_not_group(get_cell):
    dataset = open_with_columns(extra=get_cell)
    assert list_groups(dataset) == [None] * 18 and not dataset.notes


def test_person_with_one_episode_is_grouped_and_ineligible():
    dataset = open_with_columns(episode=lambda person, index: get_episode(person, index if person else 0))
    assert list_groups(dataset)[:6] == ["e00"] * 6
    assert list_eligible_people(dataset, "held-out-recording") == ["p1", "p2"]


def test_missing_values_do_not_count_as_shared_between_people():
    dataset = open_with_columns(episode=lambda person, index: "NA" if index > 3 else get_episode(person, index))
    assert list_groups(dataset)[:6] == ["e00", "e00", "e01", "e01", None, None]


def test_nested_columns_group_by_the_coarser_one():
    dataset = open_with_columns(episode=get_episode, session=lambda person, index: f"s{person}{index // 4}")
    groups = list_groups(dataset)
    assert len(set(groups[:4])) == 1 and len(set(groups)) == 6


def test_group_values_are_per_person():
    dataset = open_with_columns(group=lambda person, index: index // 2)
    assert len({recording.group_key for recording in dataset.recordings}) == 9 and not dataset.problems


def test_group_column_with_unique_values_overrides_inferred_groups():
    dataset = open_with_columns(episode=get_episode, group=lambda person, index: index)
    assert list_groups(dataset) == [None] * 18 and not dataset.notes


def test_group_column_that_classifies_people_is_a_problem():
    [problem] = open_with_columns(group=lambda person, index: "patient" if person else "control").problems
    assert "rename the column" in problem


def test_one_group_per_person_defaults_to_time_blocks():
    assert get_default_protocol(open_with_columns(group=lambda person, index: person)) == "time-blocks"


def test_group_in_two_given_splits_is_a_problem():
    dataset = open_with_columns(episode=get_episode, split=lambda person, index: "test" if index == 5 else "train")
    problems = list_unusable_recordings(dataset, "given")
    assert len(problems) == 3 and "p0-5.npy is in test and p0-4.npy in train" in problems[0]
