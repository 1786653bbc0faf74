"""Plots of rates with their intervals. They import Matplotlib only for types, so that their tables print quickly."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gaitbench.reporting.analyses import COLUMN_WIDTH_INCHES, Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LABEL_LENGTH = 24
Series = Mapping[str, Sequence[tuple[float, Record, str]]]
"""By legend entry, its points: a position, a record, and the name of the record's field that has the rate."""


def _shorten_label(label: str) -> str:
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[: MAX_LABEL_LENGTH - 1]}…"


def _draw_series(figure: Figure, axes: Axes, series: Series, spacing: float, *, is_horizontal: bool) -> None:
    """Draw each series with a small offset, which is a fraction of `spacing`, so that intervals do not overlap."""
    lines = []
    for index, points in enumerate(series.values()):
        offset = spacing * (index - (len(series) - 1) / 2) / len(series)
        positions = [position + offset for position, _, _ in points]
        values, lows, highs = (
            [100 * record[field + suffix] for _, record, field in points] for suffix in ("", "_low", "_high")
        )
        color = f"C{index % 10}"
        style: dict[str, Any] = {"color": color, "marker": "os^Dv"[(index + index // 10) % 5], "markersize": 3.5}
        (axes.hlines if is_horizontal else axes.vlines)(positions, lows, highs, color=color, linewidth=1, alpha=0.5)
        if is_horizontal:
            lines += axes.plot(values, positions, linestyle="", clip_on=False, **style)
        else:
            lines += axes.plot(positions, values, linewidth=1.2, clip_on=False, **style)
    axes.grid(axis="x" if is_horizontal else "y", alpha=0.25)
    labels = list(map(_shorten_label, series))
    if labels != [""]:
        column_count = max(1, int(12 * figure.get_figwidth() // (max(map(len, labels)) + 6)))
        figure.set_figheight(figure.get_figheight() + 0.17 * -(-len(labels) // column_count))
        figure.legend(lines, labels, loc="outside lower center", ncols=column_count, columnspacing=1)


def _set_curve_height(figure: Figure) -> None:
    figure.set_figheight(2.3 if figure.get_figwidth() <= COLUMN_WIDTH_INCHES else 3.4)


def plot_curves(series: Series, figure: Figure, *, ticks: Mapping[float, str], x_label: str, y_label: str) -> None:
    """Draw a line per series, as percentages over the positions in `ticks`."""
    _set_curve_height(figure)
    axes = figure.subplots()
    _draw_series(figure, axes, series, 0.06 * (max(ticks) - min(ticks)), is_horizontal=False)
    axes.set(xlabel=x_label, ylabel=y_label, ylim=(0, 100))
    if len(ticks) <= 10:
        axes.set_xticks(list(ticks), list(ticks.values()))
    else:
        axes.locator_params(axis="x", integer=True)


def plot_categories(series: Series, figure: Figure, *, categories: Sequence[str], x_label: str) -> None:
    """Draw a row per category, with a point per series. A point's position is its index in `categories`."""
    figure.set_figheight(0.8 + len(categories) * (0.12 + 0.09 * len(series)))
    axes = figure.subplots()
    _draw_series(figure, axes, series, 0.7, is_horizontal=True)
    labels = [textwrap.fill(category, MAX_LABEL_LENGTH, max_lines=2, placeholder="…") for category in categories]
    axes.set_yticks(range(len(categories)), labels)
    axes.set(xlabel=x_label, xlim=(0, 100), ylim=(len(categories) - 0.5, -0.5))


def plot_roc(records: Sequence[Record], summary: Record, figure: Figure) -> None:
    """Draw the ROC curve in `records`, with the equal error rate and the bundle's threshold from `summary`."""
    _set_curve_height(figure)
    axes, error_percent = figure.subplots(), 100 * summary["equal_error_rate"]
    x_values, y_values = ([100 * r[field] for r in records] for field in ("strangers_accepted", "enrolled_accepted"))
    axes.plot(x_values, y_values, linewidth=1.2, clip_on=False)
    axes.plot(error_percent, 100 - error_percent, "s", markersize=4, clip_on=False, label="Equal error rate")
    if summary["strangers_accepted"] is not None:
        rates = 100 * summary["strangers_accepted"], 100 * summary["enrolled_accepted"]
        axes.plot(*rates, "o", markersize=4, clip_on=False, label="Threshold")
    axes.set(xlabel="Strangers accepted (%)", ylabel="Known people identified (%)", xlim=(0, 100), ylim=(0, 100))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2)
