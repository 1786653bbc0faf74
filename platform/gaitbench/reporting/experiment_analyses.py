"""The tables and plots of breakdowns by condition, sweeps and ablations."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from gaitbench.evaluation.ablations import Ablation, build_ablations
from gaitbench.evaluation.accuracy import CLIP_ACCURACY, RECORDING_ACCURACY
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.evaluation.sweeps import Sweep, build_sweeps
from gaitbench.reporting.analyses import Analysis, Record, format_accuracy_cells, format_rate
from gaitbench.reporting.interval_plots import Series, plot_categories, plot_curves
from gaitbench.store.workspace import Workspace

if TYPE_CHECKING:
    from gaitbench.evaluation.breakdown import Breakdown

NO_VALUE = "(no value)"
FIELD_BY_LEVEL = {"recording": RECORDING_ACCURACY, "clip": CLIP_ACCURACY}


def _group_by_label(records: Sequence[Record], field: str, get_position: Callable[[Record], float]) -> Series:
    series = defaultdict(list)
    for record in records:
        series[record["label"]].append((get_position(record), record, field))
    return series


def _describe_breakdown(breakdown: Breakdown) -> Analysis:
    records = breakdown.records
    cells = [
        {
            "#": str(record["rank"]),
            "Model": record["label"],
            f"Value of {breakdown.column}": record["value"] or NO_VALUE,
            "People": str(record["people"]),
            "Recordings": str(record["recordings"]),
            **format_accuracy_cells(record),
        }
        for record in records
    ]
    values = list(dict.fromkeys(record["value"] for record in records))
    series = _group_by_label(records, RECORDING_ACCURACY, lambda record: values.index(record["value"]))
    categories, x_label = [value or NO_VALUE for value in values], "Accuracy per recording (%)"
    return Analysis(
        name=f"Accuracy by {breakdown.column}",
        subject=breakdown.title,
        records=records,
        cells=cells,
        note="Each line averages over the people who were tested with that value.",
        plot=partial(plot_categories, series, categories=categories, x_label=x_label),
    )


def analyse_conditions(workspace: Workspace, rows: Sequence[LeaderboardRow], by: str | None = None) -> list[Analysis]:
    """Return an analysis per ranking and condition. The arguments are those of `build_breakdowns`."""
    from gaitbench.evaluation.breakdown import build_breakdowns  # It imports polars.

    return list(map(_describe_breakdown, build_breakdowns(workspace, rows, by)))


def _describe_sweep(sweep: Sweep) -> Analysis:
    is_clip_sweep = sweep.field == "clip_s"
    tick_labels = {value: "all" if value is None else f"{value:g}" for value in sweep.values}
    records_by_label: dict[str, dict[float | None, Record]] = defaultdict(dict)
    for record in sweep.records:
        records_by_label[record["label"]][record["value"]] = record

    def format_cell(record: Record | None, field: str) -> str:
        if record is None:
            return "-"
        return format_rate(record, field) + ("*" if record["starved"] else "")

    unit = " s" if is_clip_sweep else ""
    cells = [
        {"Per": level, "Model": label}
        | {text + unit: format_cell(records.get(value), field) for value, text in tick_labels.items()}
        for level, field in FIELD_BY_LEVEL.items()
        for label, records in records_by_label.items()
    ]
    # Counts are spaced evenly, since "all" is no number. A clip's length matters per clip, as a recording pools them.
    positions = {value: (value or 0) if is_clip_sweep else index for index, value in enumerate(sweep.values)}
    level = "clip" if is_clip_sweep else "recording"
    plot = partial(
        plot_curves,
        _group_by_label(sweep.records, FIELD_BY_LEVEL[level], lambda record: positions[record["value"]]),
        ticks={positions[value]: text for value, text in tick_labels.items()},
        x_label="Clip length (s)" if is_clip_sweep else "Training recordings per person",
        y_label=f"Accuracy per {level} (%)",
    )
    note = "Each value has its own search."
    if any(record["starved"] for record in sweep.records):
        note += " * Undertrained: the budget cut its epochs."
    name = f"Accuracy against {'clip length' if is_clip_sweep else 'training recordings'}"
    return Analysis(name=name, subject=sweep.title, records=sweep.records, cells=cells, note=note, plot=plot)


def analyse_sweeps(rows: Sequence[LeaderboardRow]) -> list[Analysis]:
    """Return an analysis per sweep in the leaderboard `rows`."""
    return list(map(_describe_sweep, build_sweeps(rows)))


def _describe_ablation(ablation: Ablation) -> Analysis:
    def format_pair(record: Record, suffix: str, format_spec: str) -> str:
        if record is ablation.records[0]:
            return ""
        return " / ".join(format(record[f"{level}_{suffix}"], format_spec) for level in FIELD_BY_LEVEL)

    cells = [
        {
            "Change": record["change"],
            "Was": record["original"] or "",
            **format_accuracy_cells(record),
            "Difference": format_pair(record, "difference", "+.3f"),
            "p": format_pair(record, "p", ".3f"),
        }
        for record in ablation.records
    ]
    series = {
        f"Per {level}": [(index, record, field) for index, record in enumerate(ablation.records)]
        for level, field in FIELD_BY_LEVEL.items()
    }
    categories = [record["change"] for record in ablation.records]
    return Analysis(
        name=f"Ablation of {ablation.label}",
        subject=ablation.title,
        records=ablation.records,
        cells=cells,
        note=(
            "Difference and p are per recording / per clip, against the unchanged refit. p is from a paired test on"
            " these people (Holm), and does not cover another training seed."
        ),
        plot=partial(plot_categories, series, categories=categories, x_label="Accuracy (%)"),
    )


def analyse_ablations(workspace: Workspace, rows: Sequence[LeaderboardRow]) -> list[Analysis]:
    """Return an analysis for each of `rows` that has an ablation in `workspace`."""
    return list(map(_describe_ablation, build_ablations(workspace, rows)))


def analyse_workspace(workspace: Workspace, rows: Sequence[LeaderboardRow]) -> dict[str, list[Analysis]]:
    """Return the analyses of the leaderboard `rows` by kind: `conditions`, `sweeps` and `ablations`."""
    return {
        "conditions": analyse_conditions(workspace, rows),
        "sweeps": analyse_sweeps(rows),
        "ablations": analyse_ablations(workspace, rows),
    }
