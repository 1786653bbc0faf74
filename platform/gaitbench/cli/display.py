"""Terminal output: progress on standard error, and tables on standard output."""

import sys
import textwrap
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from gaitbench.progress import Progress
from gaitbench.store.workspace import Workspace

if TYPE_CHECKING:
    import rich.progress

    from gaitbench.reporting.markup import Table

LOG_INTERVAL_S = 15.0
TERMINAL_WIDTH = 100
UNLIMITED_WIDTH = 1_000_000


class _LogProgress(Progress):
    """Prints a task's first and last update, and in between at most one per `LOG_INTERVAL_S`."""

    def __init__(self) -> None:
        self._last_updates: dict[str, tuple[float, str]] = {}

    def note(self, text: str) -> None:
        click.echo(text, err=True)

    def update(self, task: str, done: float, total: float, detail: str = "") -> None:
        last_time, last_detail = self._last_updates.get(task, (-LOG_INTERVAL_S, None))
        if detail != last_detail and (done >= total or time.monotonic() - last_time >= LOG_INTERVAL_S):
            self._last_updates[task] = time.monotonic(), detail
            self.note(f"{task}: {detail}")


class _BarProgress(Progress):
    def __init__(self, bars: rich.progress.Progress) -> None:
        self._bars = bars
        self._task_ids: dict[str, rich.progress.TaskID] = {}

    def note(self, text: str) -> None:
        self._bars.console.out(text, highlight=False)

    def update(self, task: str, done: float, total: float, detail: str = "") -> None:
        if task not in self._task_ids:
            self._task_ids[task] = self._bars.add_task(task, detail=detail)
        self._bars.update(self._task_ids[task], completed=done, total=total, detail=detail)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Yield progress bars if standard error is a terminal, and otherwise a log."""
    if not sys.stderr.isatty():
        yield _LogProgress()
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(16),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bars:
        yield _BarProgress(bars)


def print_table(table: Table, max_width: int = UNLIMITED_WIDTH) -> None:
    """Print `table`, whatever the terminal's width. No cell is truncated, and cells wrap only to fit `max_width`."""
    import rich.table
    from rich.console import Console

    from gaitbench.reporting.markup import collapse_whitespace

    columns = [rich.table.Column(heading, overflow="fold") for heading in table.headings]
    grid = rich.table.Table(*columns, box=None, pad_edge=False, header_style="underline")
    for row in table.cells:
        grid.add_row(*map(collapse_whitespace, row))
    # Cells hold users' names, so `[red]` and `:smile:` in them are not interpreted.
    console = Console(width=max_width, height=1, markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        console.print(grid)
    if table.title:
        click.secho(textwrap.fill(table.title, max_width), bold=True)
    if table.subtitle:
        click.echo(textwrap.fill(table.subtitle, max_width))
    lines = [line.rstrip() for line in capture.get().splitlines()]
    lines += [
        textwrap.fill(note, max_width, initial_indent="   ", subsequent_indent="     ") for note in table.footnotes
    ]
    click.echo("".join(f"{line}\n" for line in lines))


def print_tables(tables: Sequence[Table], legend: str, max_width: int = UNLIMITED_WIDTH) -> None:
    for table in tables:
        print_table(table, max_width)
    click.echo(textwrap.fill(legend, TERMINAL_WIDTH) if tables else "Nothing has been tested yet.")


def print_leaderboard(workspace: str, benchmark_ids: Collection[str] | None = None, columns: str | None = None) -> None:
    """Print rankings.

    Args:
        workspace: The workspace's directory.
        benchmark_ids: The rankings to print. The default is all.
        columns: The value of `--columns`. The default columns fit `TERMINAL_WIDTH`.
    """
    from gaitbench.evaluation.leaderboard import build_leaderboard
    from gaitbench.reporting.columns import TERMINAL_COLUMNS, build_legend, parse_columns
    from gaitbench.reporting.tables import build_ranking_tables

    column_names = TERMINAL_COLUMNS if columns is None else parse_columns(columns)
    rows = build_leaderboard(Workspace.open_existing(workspace))
    selected_rows = [row for row in rows if benchmark_ids is None or row.benchmark.id in benchmark_ids]
    tables, legend = build_ranking_tables(selected_rows, column_names), build_legend(column_names)
    if columns is None:
        print_tables(tables, f"{legend} For F1, time and size: `gaitbench leaderboard --columns all`.", TERMINAL_WIDTH)
    else:
        print_tables(tables, legend)
