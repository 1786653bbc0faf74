"""A chart is a plot together with its numbers. It is drawn for a screen, or at the width of a journal's column."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaitbench.reporting.figures import Plot, render_plot
from gaitbench.reporting.row_marks import list_benchmark_marks
from gaitbench.store.keys import BenchmarkKey

COLUMN_WIDTH_INCHES = 3.5
"""One column of an IEEE journal, 88.9 mm."""
PAPER_STYLE = {"font.size": 8, "xtick.labelsize": 7, "ytick.labelsize": 7, "legend.fontsize": 7, "savefig.dpi": 600}
MAX_NAME_LENGTH = 22
Records = Sequence[Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Chart:
    name: str
    """What it shows. It begins the title, and names the exported files."""
    benchmark: BenchmarkKey
    subtitle: str
    records: Records
    """The plotted numbers, as the rows of a CSV file. Scores are fractions."""
    draw: Plot
    """Draws on a figure whose width is fixed, and sets its height."""
    screen_width_inches: float = 8

    @property
    def title(self) -> str:
        return f"{self.name}: {self.subtitle}"


def render_chart(chart: Chart, file_format: str, *, for_paper: bool = False) -> bytes:
    """Encode `chart`. A paper has its own captions, so there the title only marks simulated or leaky results."""
    width_inches = COLUMN_WIDTH_INCHES if for_paper else chart.screen_width_inches
    title = ", ".join(list_benchmark_marks(chart.benchmark)) if for_paper else chart.title

    def plot(figure: Figure) -> None:
        figure.set_figwidth(width_inches)
        chart.draw(figure)
        if title:
            figure.suptitle(textwrap.fill(title, round(14 * width_inches)), fontsize="medium")

    return render_plot(plot, file_format, PAPER_STYLE if for_paper else None)


def is_narrow(figure: Figure) -> bool:
    return figure.get_figwidth() <= COLUMN_WIDTH_INCHES


def shorten_name(name: str) -> str:
    half_length = MAX_NAME_LENGTH // 2
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[: half_length - 1]}…{name[-half_length:]}"


def get_line_style(index: int) -> dict[str, Any]:
    """Return a colour, marker and dash pattern that are distinct for `index` below 50."""
    return {
        "color": colormaps["tab10"](index % 10),
        "marker": "os^Dv"[(index + index // 10) % 5],
        "linestyle": ("-", "--", ":")[index // 10 % 3],
        "markersize": 3.5,
        "linewidth": 1.2,
    }


def group_by_model(records: Records) -> dict[str, list[Mapping[str, Any]]]:
    groups = defaultdict(list)
    for record in records:
        groups[record["model"]].append(record)
    return groups


def add_legend(figure: Figure, lines_by_label: Mapping[str, Any]) -> None:
    """Put the legend beside the axes, or below them in a narrow figure, and make room for it."""
    lines, labels = list(lines_by_label.values()), list(lines_by_label)
    if is_narrow(figure):
        column_count = max(1, min(3, 44 // (max(map(len, labels)) + 4)))
        figure.set_figheight(figure.get_figheight() + 0.15 * len(labels) / column_count)
        figure.legend(lines, labels, loc="outside lower center", ncols=column_count, columnspacing=1)
    else:
        figure.legend(lines, labels, loc="outside right center", fontsize="small", ncols=1 + len(labels) // 19)


def draw_lines(axes: Axes, records: Records, x_field: str, y_field: str, y_scale: float = 100) -> dict[str, Any]:
    """Draw a line for each value of the field `model`, and return the lines by that value."""
    lines = {}
    for index, (label, points) in enumerate(group_by_model(records).items()):
        x_values, y_values = [point[x_field] for point in points], [y_scale * point[y_field] for point in points]
        [lines[label]] = axes.plot(x_values, y_values, clip_on=False, **get_line_style(index))
    axes.grid(alpha=0.25)
    return lines


def plot_lines(
    records: Records, figure: Figure, *, x_field: str, y_field: str, x_label: str, y_label: str, log_x: bool = False
) -> None:
    """Draw a line per model with a tick at each x, and `y_field` as a percentage."""
    figure.set_figheight(2.3 if is_narrow(figure) else 3.6)
    axes = figure.subplots()
    add_legend(figure, draw_lines(axes, records, x_field, y_field))
    axes.set(xlabel=x_label, ylabel=y_label, ylim=(0, 100), xscale="log" if log_x else "linear")
    ticks = sorted({record[x_field] for record in records})
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
