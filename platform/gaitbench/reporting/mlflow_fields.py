"""What MLflow's runs hold. Measurements are metrics. Other facts are parameters, or tags if they can change."""

from typing import Any

from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.reporting.columns import COLUMNS, Ranking
from gaitbench.reporting.row_marks import format_row_notes, list_benchmark_marks, list_row_marks
from gaitbench.store.records import Study

VIEW_TAG = "gaitbench.view"
ROW_PARAMS = (
    *("dataset", "simulated", "protocol", "held_out", "leaky", "targets", "folds", "clip_s", "hop_s", "train_share"),
    *("model", "label", "repeats", "seed"),
)
ROW_COUNT_TAGS = ("trials", "times_tested")
NOT_METRICS = (*ROW_PARAMS, *ROW_COUNT_TAGS, "rank", "chance")
"""A row's other numeric fields are metrics."""


def get_study_params(study: Study) -> dict[str, Any]:
    benchmark = study.key.benchmark
    return {
        "dataset": benchmark.dataset,
        "simulated": benchmark.simulated,
        "protocol": benchmark.protocol,
        "leaky": benchmark.leaky,
        "model": study.key.model,
        "targets": len(benchmark.people),
        "fold": study.fold,
    }


def get_row_params(row: LeaderboardRow) -> dict[str, Any]:
    fields = row.to_dict()
    params = {name: fields[name] for name in ROW_PARAMS}
    for fold, settings in zip(row.benchmark.folds, row.settings, strict=True):
        prefix = f"fold{fold}." if len(row.folds) > 1 else ""
        params |= {prefix + name: value for name, value in settings.items()}
    return params


def get_row_metrics(row: LeaderboardRow) -> dict[str, float]:
    fields = row.to_dict()
    return {name: value for name, value in fields.items() if type(value) in (int, float) and name not in NOT_METRICS}


def get_display_tags(row: LeaderboardRow, ranking: Ranking) -> dict[str, str]:
    """Return the cells of `row` in its ranking's view. They are text, because MLflow does not round a metric."""
    return {
        "rank": str(row.rank).zfill(len(str(len(ranking)))),  # Tags are sorted as text.
        **{name: COLUMNS[name].format_cell(row, ranking) for name in ("recording", "clip", "tied")},
        "chance": f"{row.chance:.3f}",
        "marks": ", ".join([*list_benchmark_marks(row.benchmark), *(mark.name for mark in list_row_marks(row))]),
    }


def get_row_tags(row: LeaderboardRow, ranking: Ranking) -> dict[str, str]:
    """Return the tags that can change while the row's run stays. Two benchmarks can have one title, but not one ID."""
    fields = row.to_dict()
    return {
        **get_display_tags(row, ranking),
        **{name: str(fields[name]) for name in ROW_COUNT_TAGS},
        "ranking": f"{row.title} [{row.benchmark.id}]",
        "notes": format_row_notes(row),
        "tied_with": "; ".join(row.cohort_tied_labels),
        "population_tied_with": "; ".join(row.population_tied_labels),
    }
