"""Chooses the protocol and the people of a benchmark."""

from collections.abc import Sequence

from gaitbench.data.conditions import format_names
from gaitbench.data.groups import count_groups, partition_into_groups
from gaitbench.data.hold_out import HoldOut
from gaitbench.data.loading import raise_if_problems
from gaitbench.data.protocols import PROTOCOLS, hash_person
from gaitbench.data.recording import Dataset
from gaitbench.errors import UserError
from gaitbench.progress import Progress


def _filter_eligible_people(dataset: Dataset, protocol: str) -> list[str]:
    is_eligible = PROTOCOLS[protocol].is_eligible
    return [person for person, recordings in dataset.group_by_person().items() if is_eligible(recordings)]


def get_default_protocol(dataset: Dataset, targets: Sequence[int] = ()) -> str:
    """Return the strictest protocol that the cohort supports.

    Args:
        dataset: The data set to draw from.
        targets: The cohort sizes. Held-out-day needs enough eligible people for the largest. If it is empty, they
            must be at least half as many as the next strictest protocol would use.
    """
    if any(recording.split for recording in dataset.recordings):
        return "given"
    has_one_group_each = all(count_groups(recordings) == 1 for recordings in dataset.group_by_person().values())
    fallback = "time-blocks" if has_one_group_each else "held-out-recording"
    required_count = max(targets) if targets else len(_filter_eligible_people(dataset, fallback)) / 2
    if len(_filter_eligible_people(dataset, "held-out-day")) >= max(2, required_count):
        return "held-out-day"
    return fallback


def list_unusable_recordings(dataset: Dataset, protocol: str) -> list[str]:
    """Return a problem for each recording or group of `dataset` whose labels `protocol` cannot split by."""
    missing = "{} has no {}, which the protocol {} needs in recordings.csv"
    if protocol == "held-out-day" and not any(recording.day for recording in dataset.recordings):
        return [missing.format(recording.file, "day", protocol) for recording in dataset.recordings]
    if protocol != "given":
        return []
    problems = [missing.format(r.file, "split", protocol) for r in dataset.recordings if not r.split]
    for first, *others in partition_into_groups([recording for recording in dataset.recordings if recording.split]):
        problems += [
            f"{other.description} is in {other.split} and {first.description} in {first.split}, but both are in the"
            f" group {first.group}; give them one split"
            for other in others
            if other.split != first.split
        ]
    return problems


def list_eligible_people(dataset: Dataset, protocol: str, targets: Sequence[int] = ()) -> list[str]:
    """Return the people of `dataset` whom `protocol` can use in cohorts of `targets` people, in manifest order."""
    eligible = _filter_eligible_people(dataset, protocol)
    if protocol == "shuffled-clips":  # It exists for comparison with the default protocol, so it uses the same people.
        return _filter_eligible_people(dataset, get_default_protocol(dataset, targets)) or eligible
    return eligible


def _describe_requirement(dataset: Dataset, protocol: str) -> str:
    needs = PROTOCOLS[protocol].needs
    return f"{needs} (a group counts as one recording)" if any(r.group for r in dataset.recordings) else needs


def list_protocol_notes(dataset: Dataset, protocol: str, targets: Sequence[int] = ()) -> list[str]:
    """Return notes on the people and recordings of `dataset` that `protocol` excludes, and on days that it mixes."""
    notes = []
    eligible = set(list_eligible_people(dataset, protocol, targets))
    excluded = [person for person in dataset.group_by_person() if person not in eligible]
    if excluded:
        cohort_protocol = get_default_protocol(dataset, targets) if protocol == "shuffled-clips" else protocol
        requirement = _describe_requirement(dataset, cohort_protocol)
        notes.append(f"Left out, as {cohort_protocol} needs {requirement}: {format_names(excluded)}")
    recordings = [recording for recording in dataset.recordings if recording.person in eligible]
    undated = [recording.description for recording in recordings if not recording.day]
    if protocol == "held-out-day" and undated:
        notes.append(f"Left out, as held-out-day needs each recording's day: {format_names(undated)}")
    if protocol == "time-blocks" and any(recording.group for recording in recordings):
        notes.append("time-blocks uses only the longest recording of each group, since they may overlap")
    multi_day_count = len(_filter_eligible_people(dataset, "held-out-day"))
    if protocol == "held-out-recording" and multi_day_count >= 2:
        notes.append(
            f"held-out-recording trains and tests on the same days. --protocol held-out-day tests on another day, for"
            f" the {multi_day_count} people who have {_describe_requirement(dataset, 'held-out-day')}"
        )
    return notes


def _draw_nested_cohorts(eligible: Sequence[str], targets: Sequence[int], seed: int) -> list[list[str]]:
    shuffled = sorted(eligible, key=lambda person: hash_person(person, seed))
    return [sorted(shuffled[:size]) for size in targets or [len(shuffled)]]


def _describe_shortage(dataset: Dataset, eligible_count: int, targets: Sequence[int]) -> str:
    request = f"--targets {max(targets)} asks for more people" if targets else "A search needs two people"
    return f"{request}, but only {eligible_count} of the {len(dataset.group_by_person())} in {dataset.name} have what"


def draw_cohorts(dataset: Dataset, protocol: str, targets: Sequence[int], seed: int) -> list[list[str]]:
    """Return cohorts, each sorted by name. With the same `seed`, a smaller cohort is a subset of a larger one.

    Args:
        dataset: The data set to draw from.
        protocol: The protocol whose requirement the people must meet.
        targets: The cohort sizes. If it is empty, there is one cohort of all eligible people.
        seed: Selects the people.
    """
    eligible = list_eligible_people(dataset, protocol, targets)
    if len(eligible) < max(targets, default=2):
        remedy = "fewer --targets or another --protocol" if targets else "another --protocol"
        raise UserError(
            f"{_describe_shortage(dataset, len(eligible), targets)} {protocol} needs:"
            f" {_describe_requirement(dataset, protocol)}. Choose {remedy}."
        )
    return _draw_nested_cohorts(eligible, targets, seed)


def choose_hold_out_cohorts(
    dataset: Dataset, hold_out: HoldOut, *, targets: Sequence[int], seed: int, progress: Progress
) -> list[list[str]]:
    """Return one cohort per target count, of people who take part in every fold of `hold_out`.

    The other arguments are those of `choose_cohorts`.
    """
    for note in dataset.notes + hold_out.list_notes(dataset):
        progress.note(f"{note}.")
    protocol, recordings_by_person = hold_out.protocol, dataset.group_by_person()
    eligible = [person for person, recordings in recordings_by_person.items() if protocol.is_eligible(recordings)]
    if len(eligible) < max(targets, default=2):
        raise UserError(f"{_describe_shortage(dataset, len(eligible), targets)} --hold-out needs: {protocol.needs}.")
    if excluded := sorted(recordings_by_person.keys() - set(eligible)):
        progress.note(f"Left out, as --hold-out needs {protocol.needs}: {format_names(excluded)}.")
    return _draw_nested_cohorts(eligible, targets, seed)


def choose_cohorts(
    dataset: Dataset,
    *,
    protocol: str | None,
    targets: Sequence[int],
    folds: Sequence[int],
    seed: int,
    progress: Progress,
) -> tuple[str, list[list[str]]]:
    """Return the protocol, and one cohort per target count.

    Args:
        dataset: The data set to draw from.
        protocol: The requested protocol, or None for the default.
        targets: The cohort sizes. If it is empty, there is one cohort of all eligible people.
        folds: The requested fold numbers.
        seed: Selects the people.
        progress: Receives the data set's notes, and the names of excluded people.

    Raises:
        UserError: The data set has problems, or does not support the request.
    """
    protocol = protocol or get_default_protocol(dataset, targets)
    raise_if_problems(dataset.problems + list_unusable_recordings(dataset, protocol))
    definition = PROTOCOLS[protocol]
    if max(folds) > definition.folds:
        raise UserError(f"--folds {max(folds)} does not exist: {protocol} has {definition.folds}.")
    for note in dataset.notes:  # Before drawing, since a note on groups can explain why too few people are eligible.
        progress.note(f"{note}.")
    cohorts = draw_cohorts(dataset, protocol, targets, seed)
    for note in list_protocol_notes(dataset, protocol, targets):
        progress.note(f"{note}.")
    return protocol, cohorts
