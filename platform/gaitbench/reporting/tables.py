"""The tables of the leaderboard, the history and an audit, and their text formats."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from gaitbench.evaluation.audit import CHECK_DESCRIPTIONS
from gaitbench.evaluation.history import HistoryEntry
from gaitbench.evaluation.leaderboard import group_by_ranking
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.reporting.columns import (
    COLUMNS,
    DEFAULT_COLUMNS,
    Ranking,
    build_legend,
    format_interval,
    format_optional,
)
from gaitbench.reporting.columns import format_settings as format_settings
from gaitbench.reporting.markup import Table, render_csv, render_latex, render_markdown
from gaitbench.reporting.row_marks import format_row_notes
from gaitbench.store.records import AuditCheck

HISTORY_LEGEND = (
    "Every scoring of each test set, oldest first. Recording and Clip are balanced test accuracies."
    " Current: whether a leaderboard row shows the result."
)


def build_table(title: str, records: Sequence[Mapping[str, str]], subtitle: str = "") -> Table:
    """Return a table with a row per record. The first record's keys are the headings."""
    cells = [list(record.values()) for record in records]
    return Table(title=title, subtitle=subtitle, headings=list(records[0]), cells=cells)


def _build_ranking_table(ranking: Ranking, column_names: Sequence[str]) -> Table:
    columns, best_row = [COLUMNS[name] for name in column_names], ranking[0]
    notes = {} if "notes" in column_names else {row.label: format_row_notes(row) for row in ranking}
    return Table(
        title=best_row.title,
        subtitle=f"Held out: {best_row.held_out}. Chance: {best_row.chance:.3f}.",
        headings=[column.heading for column in columns],
        cells=[[column.format_cell(row, ranking) for column in columns] for row in ranking],
        text_column_indices=[index for index, column in enumerate(columns) if column.is_text],
        best_row_index=0 if len(ranking) > 1 else None,
        tied_row_indices=[index for index, row in enumerate(ranking) if row.label in best_row.cohort_tied_labels],
        footnotes=[f"{label}: {note}." for label, note in notes.items() if note],
    )


def build_ranking_tables(rows: Iterable[LeaderboardRow], column_names: Sequence[str] = DEFAULT_COLUMNS) -> list[Table]:
    """Return a table per ranking. Without the column `notes`, the rows' marks become footnotes."""
    return [_build_ranking_table(ranking, column_names) for ranking in group_by_ranking(rows)]


def _list_records(rows: Iterable[LeaderboardRow], *excluded_fields: str) -> list[dict[str, Any]]:
    return [{name: value for name, value in row.to_dict().items() if name not in excluded_fields} for row in rows]


def format_markdown(rows: Sequence[LeaderboardRow], column_names: Sequence[str] = DEFAULT_COLUMNS) -> str:
    return render_markdown(build_ranking_tables(rows, column_names), build_legend(column_names))


def format_latex(rows: Sequence[LeaderboardRow], column_names: Sequence[str] = DEFAULT_COLUMNS) -> str:
    return render_latex(build_ranking_tables(rows, column_names), build_legend(column_names))


TABLE_FORMATTERS = {"markdown": format_markdown, "latex": format_latex}
RECORD_FORMATTERS: dict[str, Callable[[Sequence[LeaderboardRow]], str]] = {
    "json": lambda rows: json.dumps(_list_records(rows, "by_person"), indent=1),
    "csv": lambda rows: render_csv(_list_records(rows, "by_person", "people")),
}


def _format_history_cells(entry: HistoryEntry) -> dict[str, str]:
    return {
        "Time": entry.time,
        "Kind": entry.kind,
        "Test": format_optional(entry.test),
        "Seed": format_optional(entry.seed),
        "Trial": format_optional(entry.trial),
        "Repeat": format_optional(entry.repeat),
        "Recording": format_optional(entry.recording_balanced_accuracy, ".3f"),
        "Clip": format_optional(entry.clip_balanced_accuracy, ".3f"),
        "Chance": format_optional(entry.chance, ".3f"),
        "Held out": entry.held_out or "-",
        "Current": "yes" if entry.current else "no",
        "Search": entry.search,
    }


def build_history_tables(entries: Iterable[HistoryEntry]) -> list[Table]:
    """Return a table per test set. `entries` are sorted by test set."""
    return [
        build_table(f"Test set {test_set_id}", list(map(_format_history_cells, group)))
        for test_set_id, group in groupby(entries, lambda entry: entry.test_set)
    ]


HISTORY_FORMATTERS: dict[str, Callable[[Sequence[HistoryEntry]], str]] = {
    "json": lambda entries: json.dumps(list(map(asdict, entries)), indent=1),
    "csv": lambda entries: render_csv(list(map(asdict, entries))),
    "markdown": lambda entries: render_markdown(build_history_tables(entries), HISTORY_LEGEND),
    "latex": lambda entries: render_latex(build_history_tables(entries), HISTORY_LEGEND),
}


def build_audit_table(title: str, checks: Iterable[AuditCheck]) -> Table:
    records = [
        {
            "Check": check.name,
            "Recording": f"{check.recording_accuracy:.3f}",
            "Clip": format_interval(check.clip_accuracy, check.clip_accuracy_low, check.clip_accuracy_high),
            "Chance": f"{check.chance:.3f}",
            "Meaning": CHECK_DESCRIPTIONS[check.name],
        }
        for check in checks
    ]
    return build_table(title, records)
