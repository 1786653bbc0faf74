"""Charts of one leaderboard row's test results."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.radar.grid import Floats
from gaitbench.reporting.charts import Chart, Records, is_narrow, shorten_name
from gaitbench.reporting.confusion import compute_sensitivity_and_specificity, rank_confusions
from gaitbench.reporting.figures import draw_spectrogram
from gaitbench.training.metrics import Ints

MAX_MATRIX_NAMES, MAX_NARROW_MATRIX_NAMES = 20, 12
"""With more people, the whole matrix has no names, and a second one shows the most confused people."""
NAMES_PER_INCH = 9


def _draw_matrix(axes: Axes, percentages: Floats, names: Sequence[str] | None) -> AxesImage:
    image = axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    axes.set(xlabel="Predicted person", ylabel="True person")
    if names is not None:
        axes.set_xticks(range(len(names)), map(shorten_name, names), rotation=90)
        axes.set_yticks(range(len(names)), map(shorten_name, names))
        for label, predicted in np.argwhere(percentages >= 0.5).tolist():
            value = percentages[label, predicted]
            colour = "white" if value > 60 else "black"
            axes.text(predicted, label, f"{value:.0f}", ha="center", va="center", fontsize="small", color=colour)
    return image


def _plot_confusion(people: Sequence[str], counts: Ints, figure: Figure) -> None:
    percentages = 100 * counts / counts.sum(1, keepdims=True)
    name_count = MAX_NARROW_MATRIX_NAMES if is_narrow(figure) else MAX_MATRIX_NAMES
    confused_indices = list(dict.fromkeys(index for pair in rank_confusions(counts) for index in pair))[:name_count]
    figure.set_figheight(3.1 if is_narrow(figure) else 5.6)
    if len(people) <= name_count or not confused_indices:
        image = _draw_matrix(figure.subplots(), percentages, people if len(people) <= name_count else None)
    else:
        if is_narrow(figure):
            figure.set_figheight(5.8)
        overview_axes, detail_axes = figure.subplot_mosaic("a;b" if is_narrow(figure) else "aabbb").values()
        _draw_matrix(overview_axes, percentages, None)
        overview_axes.set_title(f"All {len(people)} people, by index", fontsize="medium")
        detail = percentages[np.ix_(confused_indices, confused_indices)]
        image = _draw_matrix(detail_axes, detail, [people[index] for index in confused_indices])
        detail_axes.set_title("The most confused people", fontsize="medium")
    figure.colorbar(image, ax=figure.axes, label="Share of the person's test clips (%)", shrink=0.6, aspect=30)


def build_confusion_chart(row: LeaderboardRow, counts: Ints) -> Chart:
    """Return the confusion matrix of `row`, from its clip `counts` [true person, predicted person]."""
    people, total_counts = row.scores.people, counts.sum(1).tolist()
    records = [
        {
            "person": people[label],
            "predicted": people[predicted],
            "clips": int(counts[label, predicted]),
            "share": int(counts[label, predicted]) / total_counts[label],
        }
        for label, predicted in np.argwhere(counts).tolist()
    ]
    return Chart(
        name=f"Confusion, {row.label}",
        benchmark=row.benchmark,
        subtitle=row.benchmark.title,
        records=records,
        draw=partial(_plot_confusion, people, counts),
        screen_width_inches=7 if len(people) <= MAX_MATRIX_NAMES else 10.5,
    )


def _plot_person_rates(records: Records, figure: Figure) -> None:
    figure.set_figheight(3.2 if is_narrow(figure) else 4.4)
    top_axes, bottom_axes = figure.subplots(2, sharex=True)
    for axes, field in ((top_axes, "sensitivity"), (bottom_axes, "specificity")):
        axes.plot([100 * record[field] for record in records], "o", markersize=3, clip_on=False)
        axes.set_ylabel(f"{field.capitalize()} (%)")
        axes.grid(axis="y", alpha=0.25)
    top_axes.set(ylim=(0, 100), xlim=(-1, len(records)))
    lowest_specificity = 100 * min(record["specificity"] for record in records)
    bottom_axes.set(xlabel="Person, by ascending sensitivity per clip", ylim=(min(99, lowest_specificity) - 0.5, 100))
    if len(records) <= NAMES_PER_INCH * (figure.get_figwidth() - 0.8):
        names = [shorten_name(record["person"]) for record in records]
        bottom_axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)


def build_person_rates_chart(row: LeaderboardRow, counts: Ints) -> Chart:
    """Return each person's sensitivity and specificity, from the clip `counts` [true person, predicted person]."""
    sensitivities, specificities = compute_sensitivity_and_specificity(counts)
    records = [
        {"person": row.scores.people[i], "sensitivity": float(sensitivities[i]), "specificity": float(specificities[i])}
        for i in np.argsort(sensitivities, stable=True)
    ]
    return Chart(
        name=f"Per person, {row.label}",
        benchmark=row.benchmark,
        subtitle=row.benchmark.title,
        records=records,
        draw=partial(_plot_person_rates, records),
        screen_width_inches=7 if len(records) <= 50 else 12,
    )


def _plot_attention(example: Mapping[str, Any], clip_s: float, figure: Figure) -> None:
    figure.set_figheight(2 if is_narrow(figure) else 3.4)
    axes, weights = figure.subplots(), np.array(example["weights"])
    image = draw_spectrogram(axes, np.transpose(example["db"]), clip_s, example["velocity_mps"])
    image.set_cmap("gray")
    overlay_axes, edges_s = axes.twinx(), np.linspace(0, clip_s, len(weights) + 1)
    overlay_axes.stairs(100 * weights, edges_s, baseline=None, color="darkorange", linewidth=2)
    overlay_axes.set_ylabel("Attention (% per frame)", color="darkorange")
    overlay_axes.set_ylim(0, 120 * weights.max())
    figure.colorbar(image, ax=overlay_axes, label="Power (dB)")


def build_attention_chart(row: LeaderboardRow, example: Mapping[str, Any]) -> Chart:
    """Return the chart of `example`, which `Workspace.read_attention_example` returned."""
    clip_s, weights = row.benchmark.clip_s, example["weights"]
    return Chart(
        name=f"Attention over one test clip, {row.label}",
        benchmark=row.benchmark,
        subtitle=row.benchmark.title,
        records=[{"start_s": i * clip_s / len(weights), "attention": weight} for i, weight in enumerate(weights)],
        draw=partial(_plot_attention, example, clip_s),
        screen_width_inches=7,
    )
