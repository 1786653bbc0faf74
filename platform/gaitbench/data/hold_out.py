"""The protocol of `--hold-out`, which tests on a value of a condition that training does not see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from gaitbench.data.conditions import ConditionTable, format_names, get_conditions
from gaitbench.data.groups import partition_into_groups
from gaitbench.data.protocols import FOLD_COUNT, EvaluationProtocol, FoldConfig, PersonSplit
from gaitbench.data.recording import Dataset, Recording
from gaitbench.errors import UserError

HOLD_OUT_PROTOCOL = "held-out-condition"
Groups = list[list[Recording]]


@dataclass(frozen=True, kw_only=True)
class HoldOut:
    """A parsed `--hold-out`. Fold n tests on the n-th value, whichever folds a command runs."""

    column: str
    values: Sequence[str]
    """All values of `column`, in natural order."""
    folds: tuple[int, ...]
    """Those that the command runs."""
    value_by_recording: Mapping[str, str]
    """By recording ID."""

    @property
    def tested_values(self) -> dict[int, str]:
        """By fold."""
        return {fold: self.values[fold - 1] for fold in self.folds}

    @property
    def protocol(self) -> EvaluationProtocol:
        tested = format_names(list(self.tested_values.values()))
        quantifier = "each" if len(self.folds) > 1 else "the"
        return EvaluationProtocol(
            needs=f"a recording with {quantifier} {self.column} {tested}, and two without",
            is_eligible=self._is_eligible,
            split_person=self._split_person,
            folds=len(self.values),
        )

    def _partition_by_value(self, groups: Groups, value: str) -> tuple[Groups, Groups]:
        """Return the groups without `value`, and those with it.

        A group that has both, such as one walk seen by two radars, must stay on one side. Every third such group
        contributes only its recordings with `value`, and the others only their remaining recordings.
        """
        remaining_groups, held_out_groups, mixed_indices = [], [], count()
        for group in groups:
            held_out = [recording for recording in group if self.value_by_recording[recording.id] == value]
            remaining = [recording for recording in group if self.value_by_recording[recording.id] != value]
            if held_out and (not remaining or next(mixed_indices) % FOLD_COUNT == 0):
                held_out_groups.append(held_out)
            else:
                remaining_groups.append(remaining)
        return remaining_groups, held_out_groups

    def _split_off_test(self, recordings: list[Recording], fold: int) -> tuple[Groups, Groups]:
        groups = partition_into_groups([r for r in recordings if r.id in self.value_by_recording])
        return self._partition_by_value(groups, self.values[fold - 1])

    def _is_eligible(self, recordings: list[Recording]) -> bool:
        partitions = (self._split_off_test(recordings, fold) for fold in self.folds)
        return all(len(train) >= 2 and test for train, test in partitions)

    def _split_person(self, recordings: list[Recording], config: FoldConfig) -> PersonSplit:
        train, test = self._split_off_test(recordings, config.fold)
        test_groups = list(map(config.make_segments, test))
        for value in (*self.values[config.fold :], *self.values[: config.fold - 1]):
            remaining, valid = self._partition_by_value(train, value)
            if remaining and valid:
                train_groups, valid_groups = (list(map(config.make_segments, part)) for part in (remaining, valid))
                return PersonSplit(train_groups, test_groups, valid_groups)
        return PersonSplit(list(map(config.make_segments, train)), test_groups)

    def list_notes(self, dataset: Dataset) -> list[str]:
        """Return notes on the recordings and labels of `dataset` that this protocol does not use."""
        notes = []
        unlabelled = [r.description for r in dataset.recordings if r.id not in self.value_by_recording]
        if unlabelled:
            notes.append(f"Left out, as --hold-out needs each recording's {self.column}: {format_names(unlabelled)}")
        if any(recording.split for recording in dataset.recordings):
            notes.append("--hold-out ignores the given split into train, valid and test")
        groups = partition_into_groups([r for r in dataset.recordings if r.id in self.value_by_recording])
        if any(len({self.value_by_recording[recording.id] for recording in group}) > 1 for group in groups):
            notes.append(
                f"Some groups have several values of {self.column}. A third of them are only tested on, and the others"
                " only trained on"
            )
        return notes


def parse_hold_out(dataset: Dataset, text: str, folds: Sequence[int] | None) -> HoldOut:
    """Resolve `--hold-out` against a data set's conditions.

    Args:
        dataset: The recordings, after `--where`.
        text: COLUMN=VALUE for one fold, or COLUMN for a fold per value.
        folds: The command's `--folds`, if it has any. They select among the folds of COLUMN.
    """
    option, (name, separator, value) = f"--hold-out {text}", text.partition("=")
    table = ConditionTable.from_cells({recording.id: get_conditions(recording) for recording in dataset.recordings})
    column = table.resolve_column(name, option)
    values = table.list_values(column)
    if separator:
        if folds:
            raise UserError(f"{option} is one fold. Remove --folds, or pass --hold-out {column}.")
        folds = [1 + values.index(table.resolve_value(column, value, option))]
    if len(values) < 2:
        raise UserError(f"{option} leaves nothing to train on: the only {column} is {values[0]}.")
    if folds and max(folds) > len(values):
        raise UserError(f"--folds {max(folds)} does not exist: {option} has {len(values)}, one per value.")
    return HoldOut(
        column=column,
        values=values,
        folds=tuple(folds or range(1, len(values) + 1)),
        value_by_recording=table.columns[column],
    )
