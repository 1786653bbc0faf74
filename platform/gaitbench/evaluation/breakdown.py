"""Breaks the rows of a ranking down by a condition of their test recordings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from gaitbench.data.conditions import ConditionTable, find_name, get_conditions, make_column_error
from gaitbench.errors import UserError
from gaitbench.evaluation.accuracy import Accuracy, describe_accuracies
from gaitbench.evaluation.leaderboard import group_by_ranking
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.store.inputs import MISSING_INPUTS_REMEDY, read_cohort
from gaitbench.store.predictions import RECORDING_COLUMNS, read_predictions, read_table
from gaitbench.store.workspace import Workspace

MAX_DEFAULT_VALUE_COUNT = 12
"""A column with more values, such as a serial number, is broken down only on request."""


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    """One ranking by one condition."""

    title: str
    """The ranking's."""
    column: str
    records: list[dict[str, Any]]
    """One per row and value, under public names. `value` is None for the recordings that have none."""


@dataclass(frozen=True)
class _RankingConditions:
    ranking: Sequence[LeaderboardRow]
    table: ConditionTable
    ids_by_file: dict[str, str]

    def list_recording_ids(self, clips: pl.DataFrame) -> list[str | None]:
        """Predictions that were migrated from format 1 have only the file's name."""
        pairs = clips.select(RECORDING_COLUMNS).iter_rows()
        return [recording_id or self.ids_by_file.get(file) for file, recording_id in pairs]

    def list_default_columns(self) -> list[str]:
        tested_ids = set(self.list_recording_ids(read_table(self.ranking[0].scores.predictions_path)))
        return [
            column
            for column, values in self.table.columns.items()
            if 2 <= len({value for key, value in values.items() if key in tested_ids}) <= MAX_DEFAULT_VALUE_COUNT
        ]

    def _break_down_row(self, row: LeaderboardRow, column: str) -> list[dict[str, Any]]:
        clips, predictions = read_table(row.scores.predictions_path), read_predictions(row.scores.predictions_path)
        values = [*self.table.list_values(column), None]
        index_by_value = {value: index for index, value in enumerate(values)}
        value_by_id, recording_ids = self.table.columns[column], self.list_recording_ids(clips)
        clip_indices = np.array([index_by_value[value_by_id.get(key or "")] for key in recording_ids])
        is_pooled = clips.select(pl.struct("repeat", "fold", *RECORDING_COLUMNS).is_first_distinct()).to_series()
        is_counted = clips.select(pl.struct(*RECORDING_COLUMNS).is_first_distinct()).to_series()
        recording_indices = clip_indices[is_pooled.to_numpy()]
        recording_counts = np.bincount(clip_indices[is_counted.to_numpy()])
        by_recording, by_clip = predictions["recording"], predictions["clip"]
        is_recording_correct, is_clip_correct = by_recording.is_correct, by_clip.is_correct
        records = []
        for index in np.flatnonzero(recording_counts).tolist():
            recording_mask, clip_mask = recording_indices == index, clip_indices == index
            accuracies = describe_accuracies(
                Accuracy.from_outcomes(by_recording.labels[recording_mask], is_recording_correct[recording_mask]),
                Accuracy.from_outcomes(by_clip.labels[clip_mask], is_clip_correct[clip_mask]),
            )
            records.append(
                {
                    "ranking": row.benchmark.id,
                    "title": row.title,
                    "rank": row.rank,
                    "label": row.label,
                    "column": column,
                    "value": values[index],
                    "people": len(np.unique(by_clip.labels[clip_mask])),
                    "recordings": int(recording_counts[index]),
                    **accuracies,
                }
            )
        return records

    def break_down(self, column: str) -> Breakdown:
        records = [record for row in self.ranking for record in self._break_down_row(row, column)]
        return Breakdown(title=self.ranking[0].title, column=column, records=records)


def _load_conditions(workspace: Workspace, rows: Sequence[LeaderboardRow]) -> list[_RankingConditions]:
    rankings = []
    for ranking in group_by_ranking(rows):
        if cohort := read_cohort(workspace, ranking[0].benchmark):
            table = ConditionTable.from_cells({r.id: get_conditions(r) for r in cohort.recordings})
            rankings.append(_RankingConditions(ranking, table, {r.file: r.id for r in cohort.recordings}))
    return rankings


def build_breakdowns(workspace: Workspace, rows: Sequence[LeaderboardRow], by: str | None = None) -> list[Breakdown]:
    """Return the breakdowns of each ranking in `rows`.

    Args:
        workspace: Has the conditions of the rows' recordings.
        rows: Whole rankings.
        by: A condition. Rankings without it are skipped. The default is each condition that has from 2 to
            `MAX_DEFAULT_VALUE_COUNT` values among a ranking's test recordings.

    Raises:
        UserError: No ranking has the condition `by`.
    """
    rankings = _load_conditions(workspace, rows)
    if by is None:
        return [ranking.break_down(column) for ranking in rankings for column in ranking.list_default_columns()]
    if rows and not rankings:
        raise UserError(f"--by {by}: the conditions of {rows[0].title} are not stored. {MISSING_INPUTS_REMEDY}")
    columns = [find_name(by, ranking.table.columns) for ranking in rankings]
    if rankings and not any(columns):
        names = dict.fromkeys(column for ranking in rankings for column in ranking.table.columns)
        raise make_column_error(by, list(names), f"--by {by}")
    return [ranking.break_down(column) for ranking, column in zip(rankings, columns, strict=True) if column]
