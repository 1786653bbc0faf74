"""Finds recordings that are exact copies of each other, or overlapping parts of one file."""

import math
from collections import defaultdict
from collections.abc import Sequence

from gaitbench.data.groups import GROUP_REMEDY
from gaitbench.data.recording import Dataset, Recording

Interval = tuple[float, float]
LABELS = ("person", "day", "split", "group")


def deduplicate_recordings(dataset: Dataset) -> None:
    """Keep the first recording of each ID in `dataset`. A copy adds a note, or a problem if its labels differ."""
    recordings_by_id: dict[str, Recording] = {}
    for recording in dataset.recordings:
        original = recordings_by_id.setdefault(recording.id, recording)
        if original is recording:
            continue
        conflicts = [name for name in LABELS if getattr(original, name) != getattr(recording, name)]
        if conflicts:
            dataset.problems.append(
                f"{recording.description} is identical to {original.description}, but has another {conflicts[0]};"
                " remove the wrong one"
            )
        else:
            dataset.notes.append(f"{recording.description} is left out: it is identical to {original.description}")
    dataset.recordings = list(recordings_by_id.values())


def _get_selected_intervals(recording: Recording) -> tuple[Interval, Interval, Interval]:
    """Return the pixel columns, the pixel rows and the range gate that `recording` reads from its file."""
    box, options = recording.crop_box, recording.options
    left, top, right, bottom = box if box and len(box) == 4 else (0, 0, math.inf, math.inf)
    range_max_m = math.inf if options.range_max_m is None else options.range_max_m
    return (left, right), (top, bottom), (options.range_min_m or 0, range_max_m)


def _is_overlap_across_groups(first: Recording, second: Recording) -> bool:
    if first.group_key == second.group_key:
        return False
    interval_pairs = zip(_get_selected_intervals(first), _get_selected_intervals(second), strict=True)
    return all(max(a[0], b[0]) < min(a[1], b[1]) for a, b in interval_pairs)


def list_overlap_problems(recordings: Sequence[Recording]) -> list[str]:
    """Return a problem for each of `recordings` whose crop and range gate overlap those of another group's."""
    recordings_by_array = defaultdict(list)
    for recording in recordings:
        recordings_by_array[recording.digest, recording.options.variable].append(recording)
    problems = []
    for parts in recordings_by_array.values():
        active: list[Recording] = []  # A sweep from left to right avoids comparing every pair of crops.
        for recording in sorted(parts, key=_get_selected_intervals):
            left = _get_selected_intervals(recording)[0][0]
            active = [other for other in active if _get_selected_intervals(other)[0][1] > left]
            overlapping = next((other for other in active if _is_overlap_across_groups(other, recording)), None)
            if overlapping:
                problems.append(
                    f"{recording.description} overlaps {overlapping.description};"
                    f" make their crops or range gates disjoint, or {GROUP_REMEDY}"
                )
            active.append(recording)
    return problems
