"""Conditions: the day, the site and the manifest's extra columns, by which recordings are filtered and held out."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

from gaitbench.data.recording import Dataset, Recording
from gaitbench.errors import UserError

MISSING_VALUES = {"na", "n/a", "#n/a", "nan", "null", "?"}
"""Cells that count as empty. `none` and `-` do not, since they can be a condition's value, as in bag=none."""
NUMBER_PATTERN = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d{1,3})?", re.ASCII)


def fold_name(name: str) -> str:
    """Return the key under which names are equal if they differ only in case, spacing or Unicode normal form."""
    return " ".join(unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold()).split())


def format_names(names: Sequence[str], max_count: int = 20) -> str:
    """Join the first `max_count` of `names` with commas, and append the count of the others."""
    listed = ", ".join(names[:max_count])
    return f"{listed} and {len(names) - max_count} more" if len(names) > max_count else listed


def find_name(name: str, choices: Iterable[str]) -> str | None:
    """Return the member of `choices` that equals `name` under `fold_name`, or None."""
    key = fold_name(name)
    return next((choice for choice in choices if fold_name(choice) == key), None)


def _fold_value(value: str) -> Decimal | str:
    """Return the key under which values are equal: `fold_name`, or for a number its value, so that 45 equals 45.0."""
    text = fold_name(value)
    return Decimal(text) if NUMBER_PATTERN.fullmatch(text) else text


def _get_sort_key(value: str) -> tuple[bool, Decimal | str]:
    """Order numbers by value, and after them texts naturally: day5 before day10."""
    key = _fold_value(value)
    if isinstance(key, Decimal):
        return False, key
    return True, re.sub(r"\d+", lambda digits: digits[0].zfill(12), key) + f"\0{key}"


def get_conditions(recording: Recording) -> dict[str, str]:
    """Return the conditions of `recording` that have a value, by column."""
    cells = {"day": recording.day, "site": recording.site, **recording.conditions}
    return {column: value for column, value in cells.items() if value and value.casefold() not in MISSING_VALUES}


@dataclass(frozen=True)
class ConditionTable:
    """The conditions of several recordings. A value that is spelled in several ways has its first spelling."""

    columns: Mapping[str, Mapping[str, str]]
    """By column, and then by recording ID. A recording without a value is absent."""

    @classmethod
    def from_cells(cls, cells_by_recording: Mapping[str, Mapping[str, str]]) -> Self:
        """Build the table from each recording's values by column, keyed by recording ID."""
        columns: dict[str, dict[str, str]] = defaultdict(dict)
        spellings: dict[tuple[str, Decimal | str], str] = {}
        for recording_id, cells in cells_by_recording.items():
            for column, value in cells.items():
                key = value if column == "person" else _fold_value(value)  # The people 1 and 01 are two.
                columns[column][recording_id] = spellings.setdefault((column, key), value)
        return cls(dict(columns))

    def list_values(self, column: str) -> list[str]:
        """Return the distinct values of `column` in natural order."""
        return sorted(set(self.columns[column].values()), key=_get_sort_key)

    def resolve_column(self, name: str, option: str) -> str:
        """Return the column that `name` spells, or raise a `UserError` that names `option` and lists the columns."""
        column = find_name(name, self.columns)
        if column is None:
            raise make_column_error(name, list(self.columns), option)
        return column

    def resolve_value(self, column: str, value: str, option: str) -> str:
        """Return the value of `column` that `value` spells, or raise a `UserError` that lists the values."""
        values = self.list_values(column)
        equal_values = (choice for choice in values if _fold_value(choice) == _fold_value(value))
        match = find_name(value, values) or next(equal_values, None)
        if match is None:
            raise UserError(f"{option}: no recording has the {column} {value!r}. Choose from {format_names(values)}.")
        return match


def make_column_error(name: str, columns: Sequence[str], option: str) -> UserError:
    """Return the error for the column `name` in `option`, which is not one of `columns`."""
    remedy = f"Choose from {format_names(columns)}." if columns else "Add it as a column of recordings.csv."
    return UserError(f"{option}: there is no condition {name!r}. {remedy}")


def filter_dataset(dataset: Dataset, where: Sequence[str]) -> tuple[Dataset, tuple[str, ...]]:
    """Keep the recordings that have, in every column that `where` names, one of the values that it gives.

    Args:
        dataset: The data set to filter. It is not modified.
        where: Filters of the form COLUMN=VALUE. COLUMN is a condition or `person`.

    Returns:
        The filtered data set, and a filter per column in the manifest's spelling, such as "gait=stride|walk".
    """
    if not where:
        return dataset, ()
    table = ConditionTable.from_cells({r.id: get_conditions(r) | {"person": r.person} for r in dataset.recordings})
    values_by_column = defaultdict(set)
    for text in where:
        name, separator, value = text.partition("=")
        column = table.resolve_column(name, f"--where {text}")
        if not separator:
            raise UserError(f"--where {text} needs a value, as in --where {column}={table.list_values(column)[0]}.")
        values_by_column[column].add(table.resolve_value(column, value, f"--where {text}"))
    recordings = [
        recording
        for recording in dataset.recordings
        if all(table.columns[column].get(recording.id) in values for column, values in values_by_column.items())
    ]
    filters = tuple(f"{column}={'|'.join(sorted(values))}" for column, values in sorted(values_by_column.items()))
    if not recordings:
        raise UserError(f"--where: no recording has {' and '.join(filters)}. Remove one of the filters.")
    return replace(dataset, recordings=recordings), filters
