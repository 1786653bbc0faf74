"""Groups: a person's recordings that are not independent, such as the snapshots or augmented copies of one walk."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from gaitbench.data.recording import Dataset, Recording

GROUP_REMEDY = "give them one value in a `group` column of recordings.csv, which keeps them on one side of every split"
MISSING_VALUES = {"na", "n/a", "#n/a", "nan", "none", "null", "-", "?"}


def partition_by_keys[T](items: Sequence[T], get_keys: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """Return the connected components of `items`, where two are linked if `get_keys` gives them a common key.

    The components are ordered by their first item, and each keeps the order of `items`.
    """
    parents = list(range(len(items)))  # Union-find. SciPy's would add its import time to every command.

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_indices: dict[Hashable, int] = {}
    for index, item in enumerate(items):
        for key in get_keys(item):
            parents[find_root(index)] = find_root(first_indices.setdefault(key, index))
    components = defaultdict(list)
    for index, item in enumerate(items):
        components[find_root(index)].append(item)
    return list(components.values())


def partition_into_groups(recordings: Sequence[Recording]) -> list[list[Recording]]:
    """Return the groups of `recordings` in the manifest's order. A recording without a group forms its own."""
    return partition_by_keys(recordings, lambda recording: [recording.group_key])


def count_groups(recordings: Sequence[Recording]) -> int:
    """Return the number of groups in `recordings`, counting each recording without a group as one."""
    return len({recording.group_key for recording in recordings})


def _is_grouping_column(cells: list[tuple[str, str]], person_count: int) -> bool:
    """Return whether `cells`, pairs of person and value, divide people's recordings by values that no two share."""
    distinct_cells = set(cells)
    is_shared_between_people = len({value for _, value in distinct_cells}) < len(distinct_cells)
    if is_shared_between_people or len(distinct_cells) == len(cells):
        return False
    # A person with a single episode must not turn off grouping for everyone else.
    value_counts = Counter(person for person, _ in distinct_cells)
    return sum(count > 1 for count in value_counts.values()) >= person_count / 2


def _infer_groups(dataset: Dataset) -> list[str]:
    """Set each recording's group from the conditions that divide people's recordings, and return their headings."""
    cells_by_column = defaultdict(list)
    for recording in dataset.recordings:
        for column, value in recording.conditions.items():
            if value.casefold() not in MISSING_VALUES:
                cells_by_column[column].append((recording.person, value))
    person_count = len(dataset.group_by_person())
    columns = [column for column, cells in cells_by_column.items() if _is_grouping_column(cells, person_count)]

    def get_cells(recording: Recording) -> list[tuple[str, str]]:
        cells = recording.conditions.items()
        return [
            (column, value) for column, value in cells if column in columns and value.casefold() not in MISSING_VALUES
        ]

    group_names: dict[str, str] = {}
    for first, *others in partition_by_keys(dataset.recordings, get_cells):
        if others:
            name = ", ".join(value if len(columns) == 1 else f"{column}={value}" for column, value in get_cells(first))
            group_names.update((recording.id, name) for recording in (first, *others))
    dataset.recordings = [replace(recording, group=group_names.get(recording.id)) for recording in dataset.recordings]
    return columns


def _is_label_of_people(recordings: list[Recording]) -> bool:
    """Return whether the `group` column classifies people, as with the values control and patient."""
    cells = {(recording.person, recording.group) for recording in recordings}
    people, values = {person for person, _ in cells}, {group for _, group in cells}
    return len(values) < len(cells) == len(people) < len(recordings)


def assign_groups(dataset: Dataset) -> None:
    """Set `Recording.group` in `dataset` from the `group` column, or else from other columns, and add a note."""
    if not any(recording.group for recording in dataset.recordings):
        columns = _infer_groups(dataset)
    elif _is_label_of_people(dataset.recordings):
        dataset.problems.append(
            "the group column has one value per person, which people share. It is for the parts or copies of one"
            " walk: give each walk its own value, or rename the column if it classifies people"
        )
        return
    else:
        columns = ["group"]
    sizes = Counter(recording.group_key for recording in dataset.recordings)
    dataset.recordings = [r if sizes[r.group_key] > 1 else replace(r, group=None) for r in dataset.recordings]
    if len(sizes) < len(dataset.recordings):
        note = (
            f"Recordings with the same {' or '.join(columns)} stay on one side of every split:"
            f" {len(dataset.recordings)} recordings form {len(sizes)} groups"
        )
        dataset.notes.append(note if columns == ["group"] else f"{note}. A group column overrides this")
