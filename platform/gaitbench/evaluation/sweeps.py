"""Sweeps: the rankings of a workspace that differ only in the clip length, or in the number of training recordings."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from gaitbench.evaluation.accuracy import Accuracy, describe_accuracies
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.store.keys import BenchmarkKey

SweptField = Literal["clip_s", "train_recordings"]


@dataclass(frozen=True, kw_only=True)
class Sweep:
    field: SweptField
    title: str
    """What its rankings share."""
    values: list[float | None]
    """In ascending order. None stands for all training recordings, and is last."""
    records: list[dict[str, Any]]
    """One per model and value, under public names."""


def _get_group_key(row: LeaderboardRow, field: SweptField) -> Hashable:
    """Return all that determines the splits of `row`, except `field`."""
    benchmark = row.benchmark
    swept_values = tuple(getattr(benchmark, name) for name in get_args(SweptField) if name != field)
    protocol = benchmark.protocol, benchmark.held_out_condition, tuple(benchmark.folds), row.experiment.seed
    return (
        benchmark.data_id,
        benchmark.preprocessing_version,
        benchmark.hop_s,
        benchmark.train_share,
        protocol,
        swept_values,
    )


def _describe_shared_parts(benchmark: BenchmarkKey, field: SweptField) -> str:
    return ", ".join(text for name, text in benchmark.title_parts.items() if name != field)


def _build_sweep(rows: Sequence[LeaderboardRow], field: SweptField) -> Sweep | None:
    def get_value(row: LeaderboardRow) -> Any:
        return getattr(row.benchmark, field)

    label_counts = Counter((get_value(row), row.experiment.label) for row in rows)
    rows_by_label = defaultdict(list)
    for row in sorted(rows, key=lambda row: (get_value(row) or math.inf, row.rank)):
        is_ambiguous = label_counts[get_value(row), row.experiment.label] > 1
        rows_by_label[row.label if is_ambiguous else row.experiment.label].append(row)
    swept_rows = [
        replace(row, label=label)
        for label, series in rows_by_label.items()
        if len(set(map(get_value, series))) > 1
        for row in series
    ]
    if not swept_rows:
        return None
    title = _describe_shared_parts(rows[0].benchmark, field)
    if seed := rows[0].experiment.seed:
        title += f", seed {seed}"
    records = [
        {
            "sweep": field,
            "title": title,
            "ranking": row.benchmark.id,
            "label": row.label,
            "value": get_value(row),
            "starved": row.is_undertrained,
            **describe_accuracies(Accuracy.from_scores(row.scores.recording), Accuracy.from_scores(row.scores.clip)),
        }
        for row in swept_rows
    ]
    values = sorted(set(map(get_value, swept_rows)), key=lambda value: value or math.inf)
    return Sweep(field=field, title=title, values=values, records=records)


def build_sweeps(rows: Sequence[LeaderboardRow]) -> list[Sweep]:
    """Return each sweep in the leaderboard `rows`. It has the models that were tested at two values or more."""
    sweeps = []
    for field in get_args(SweptField):
        groups = defaultdict(list)
        for row in rows:
            groups[_get_group_key(row, field)].append(row)
        sweeps += [_build_sweep(group, field) for group in groups.values()]
    return list(filter(None, sweeps))
