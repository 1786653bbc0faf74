"""Charts that compare leaderboard rows, within a ranking and across rankings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.reporting.charts import Chart, Records, add_legend, get_line_style, is_narrow, plot_lines, shorten_name
from gaitbench.reporting.columns import Ranking

LEVELS = ("recording", "clip")
SCORE_SUFFIXES = ("", "_low", "_high")


def _plot_accuracies(records: Records, figure: Figure) -> None:
    figure.set_figheight(0.9 + (0.2 if is_narrow(figure) else 0.3) * len(records))
    axes, lines = figure.subplots(), {}
    for index, level in enumerate(LEVELS):
        values, lows, highs = (
            [100 * record[f"{level}_balanced_accuracy{suffix}"] for record in records] for suffix in SCORE_SUFFIXES
        )
        y_values, style = np.arange(len(records)) + 0.3 * index - 0.15, get_line_style(index)
        style["linestyle"] = ""
        axes.hlines(y_values, lows, highs, color=style["color"], linewidth=1.2)
        [lines[f"Per {level}"]] = axes.plot(values, y_values, clip_on=False, **style)
    lines["Chance"] = axes.axvline(100 * records[0]["chance"], color="grey", linestyle=":")
    axes.set_yticks(range(len(records)), [shorten_name(record["model"]) for record in records])
    axes.set(xlabel="Balanced test accuracy (%)", xlim=(0, 100), ylim=(len(records) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.25)
    add_legend(figure, lines)


def build_accuracy_chart(ranking: Ranking) -> Chart:
    names = ["chance", *(f"{level}_balanced_accuracy{suffix}" for level in LEVELS for suffix in SCORE_SUFFIXES)]
    records = [
        {"model": fields["label"]} | {name: fields[name] for name in names}
        for fields in map(LeaderboardRow.to_dict, ranking)
    ]
    return Chart(
        name="Accuracy with intervals",
        benchmark=ranking[0].benchmark,
        subtitle=ranking[0].title,
        records=records,
        draw=partial(_plot_accuracies, records),
    )


def _list_trends(
    rows: Sequence[LeaderboardRow],
    get_x: Callable[[LeaderboardRow], float],
    get_group_key: Callable[[LeaderboardRow], Hashable],
) -> Iterator[list[tuple[str, LeaderboardRow]]]:
    """Yield the rows of each group of rankings that differ only in `get_x`, by ascending x, with their line's label.

    Args:
        rows: The whole leaderboard.
        get_x: Returns a row's position on the x axis.
        get_group_key: Returns what a group shares besides its data set, protocol, clips, folds and seed.
    """
    counts = Counter((row.benchmark.id, row.experiment.label) for row in rows)
    groups: dict[Hashable, dict[str, list[LeaderboardRow]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        benchmark = row.benchmark
        setup = benchmark.dataset, benchmark.protocol, benchmark.clip_s, benchmark.hop_s, *benchmark.folds
        selection = benchmark.where, benchmark.held_out_condition, benchmark.train_recordings
        is_ambiguous = counts[benchmark.id, row.experiment.label] > 1
        groups[setup, selection, row.experiment.seed, get_group_key(row)][
            row.label if is_ambiguous else row.experiment.label
        ] += [row]
    for group in groups.values():
        lines = {label: members for label, members in group.items() if len(set(map(get_x, members))) > 1}
        if lines:
            points = [(label, row) for label, members in lines.items() for row in members]
            yield sorted(points, key=lambda point: get_x(point[1]))


def build_target_count_charts(rows: Sequence[LeaderboardRow]) -> list[Chart]:
    plot = partial(plot_lines, x_field="targets", y_field="clip_f1", x_label="People", y_label="Test F1 per clip (%)")
    charts = []
    for points in _list_trends(rows, lambda row: len(row.benchmark.people), lambda row: row.benchmark.train_share):
        benchmark = points[-1][1].benchmark
        records = [
            {"model": label, "targets": len(row.benchmark.people), "clip_f1": row.scores.clip.f1}
            for label, row in points
        ]
        subtitle = benchmark.title.replace(f", {len(benchmark.people)} people", "")
        draw = partial(plot, records)
        charts.append(
            Chart(name="F1 against targets", benchmark=benchmark, subtitle=subtitle, records=records, draw=draw)
        )
    return charts


def build_train_share_charts(rows: Sequence[LeaderboardRow]) -> list[Chart]:
    plot = partial(
        plot_lines,
        x_field="train_share",
        y_field="clip_balanced_error",
        x_label="Share of the training data",
        y_label="Balanced test error per clip (%)",
    )
    charts = []
    for points in _list_trends(rows, lambda row: row.benchmark.train_share, lambda row: row.benchmark.data_id):
        last_row = points[-1][1]
        records = [
            {
                "model": label,
                "train_share": row.benchmark.train_share,
                "clip_balanced_error": 1 - row.scores.clip.balanced_accuracy,
            }
            for label, row in points
        ]
        name, draw = "Error against the share of training data", partial(plot, records)
        charts.append(
            Chart(name=name, benchmark=last_row.benchmark, subtitle=last_row.title, records=records, draw=draw)
        )
    return charts
