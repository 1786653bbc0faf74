"""The columns of a ranking's table. Every view formats a row's numbers through them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from gaitbench.errors import UserError
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.evaluation.scores import Scores
from gaitbench.reporting.row_marks import format_row_notes
from gaitbench.units import format_count, format_duration

Ranking = Sequence[LeaderboardRow]
ACCURACY_LEGEND = (
    "Accuracies are balanced: every person has the same weight. They are measured on the test set, per recording or per"
    " clip. Their 95% intervals are for other people from the same population, and do not cover another room, other"
    " days or another run of the search."
)


@dataclass(frozen=True, kw_only=True)
class Column:
    heading: str
    format_cell: Callable[[LeaderboardRow, Ranking], str]
    legend: str = ""
    is_text: bool = False
    is_default: bool = True
    """Whether the report, Markdown and LaTeX show it without `--columns`."""


def format_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}: {format_setting(value)}" for name, value in settings.items())


def format_setting(value: Any) -> str:
    return f"{value:g}" if type(value) is float else str(value)


def format_interval(value: float, low: float, high: float) -> str:
    return f"{value:.3f} ({low:.2f}-{high:.2f})"


def format_accuracy(scores: Scores) -> str:
    return format_interval(scores.balanced_accuracy, scores.balanced_accuracy_low, scores.balanced_accuracy_high)


def format_optional(value: float | None, format_spec: str = "") -> str:
    return "-" if value is None else format(value, format_spec)


def _format_ranks(labels: Sequence[str], ranking: Ranking) -> str:
    """Return the ranks of the rows with `labels`, with consecutive ranks as a range: `1,3-5`."""
    ranks = [row.rank for row in ranking if row.label in labels]
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs) or "none"


def _define_clip_score(heading: str, field: str, *, is_default: bool = False) -> Column:
    return Column(
        heading=heading, format_cell=lambda row, _: f"{getattr(row.scores.clip, field):.3f}", is_default=is_default
    )


COLUMNS = {
    "rank": Column(heading="#", format_cell=lambda row, _: str(row.rank)),
    "model": Column(heading="Model", format_cell=lambda row, _: row.label, is_text=True),
    "recording": Column(
        heading="Recording", format_cell=lambda row, _: format_accuracy(row.scores.recording), legend=ACCURACY_LEGEND
    ),
    "clip": Column(heading="Clip", format_cell=lambda row, _: format_accuracy(row.scores.clip), legend=ACCURACY_LEGEND),
    "f1": _define_clip_score("Clip F1", "f1", is_default=True),
    "precision": _define_clip_score("Clip precision", "precision"),
    "recall": _define_clip_score("Clip recall", "recall"),
    "auc": _define_clip_score("Clip AUC", "auc"),
    "top5": _define_clip_score("Clip top-5", "top5"),
    "tied": Column(
        heading="Tied",
        format_cell=lambda row, ranking: _format_ranks(row.cohort_tied_labels, ranking),
        legend="Tied: the ranks that a paired test over recordings cannot distinguish from this row (Holm, 5%), for a"
        " claim about these people.",
    ),
    "tied-others": Column(
        heading="Tied (others)",
        format_cell=lambda row, ranking: _format_ranks(row.population_tied_labels, ranking),
        legend="Tied (others): the ranks that a paired test over people cannot distinguish, for a claim about other"
        " people. That test needs at least 6 people.",
    ),
    "validation": Column(
        heading="Validation",
        format_cell=lambda row, _: format_optional(row.validation_accuracy, ".3f"),
        legend="Validation: the winning trial's accuracy per validation clip.",
        is_default=False,
    ),
    "start": Column(
        heading="Start",
        format_cell=lambda row, _: format_optional(row.starting_validation_accuracy, ".3f"),
        legend="Start: the accuracy per validation clip of the settings that the search started from.",
        is_default=False,
    ),
    "trials": Column(heading="Trials", format_cell=lambda row, _: str(row.trial_count)),
    "search": Column(heading="Search", format_cell=lambda row, _: format_duration(row.search_duration_s)),
    "refit": Column(heading="Refit", format_cell=lambda row, _: format_duration(row.refit_duration_s)),
    "params": Column(heading="Params", format_cell=lambda row, _: format_count(row.parameter_count)),
    "latency": Column(heading="Latency", format_cell=lambda row, _: f"{row.latency_ms:.1f} ms"),
    "tests": Column(
        heading="Tests",
        format_cell=lambda row, _: str(row.test_set_use_count),
        legend="Tests: how often this model has been scored on this test set.",
    ),
    "notes": Column(heading="Notes", format_cell=lambda row, _: format_row_notes(row), is_text=True),
}
"""By the name that `--columns` takes."""
DEFAULT_COLUMNS = tuple(name for name, column in COLUMNS.items() if column.is_default)
TERMINAL_COLUMNS = ("rank", "model", "recording", "clip", "tied", "tied-others", "trials", "tests")


def parse_columns(columns: str | Sequence[str]) -> list[str]:
    """Return keys of `COLUMNS`, from a sequence or from text with commas. `all` stands for every key."""
    requested = columns.replace(",", " ").split() if isinstance(columns, str) else columns
    names = [name for text in requested for name in (COLUMNS if text.lower() == "all" else [text.lower()])]
    unknown_names = [name for name in names if name not in COLUMNS]
    if unknown_names or not names:
        problem = f"has no column {', '.join(unknown_names)}" if unknown_names else "is empty"
        raise UserError(f"--columns {problem}. Choose from {', '.join(COLUMNS)}, or all.")
    return list(dict.fromkeys(names))


def build_legend(column_names: Sequence[str]) -> str:
    return " ".join(dict.fromkeys(COLUMNS[name].legend for name in column_names if COLUMNS[name].legend))
