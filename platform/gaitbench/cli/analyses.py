"""Prints breakdowns, sweeps, ablations and evaluations."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import click

from gaitbench.api.experiments import open_leaderboard
from gaitbench.cli import options
from gaitbench.cli.display import print_tables

if TYPE_CHECKING:
    from gaitbench.reporting.analyses import Analysis

format_option = options.define_format_option("json", "csv", "markdown", "latex")


def print_analyses(analyses: Sequence[Analysis], output_format: str) -> None:
    """Print the tables of `analyses` in `output_format`, which is one of `format_option`'s."""
    from gaitbench.reporting.analyses import INTERVAL_LEGEND, format_analyses, list_tables

    if output_format == "table":
        print_tables(list_tables(analyses), INTERVAL_LEGEND)
    else:
        click.echo(format_analyses(analyses, output_format))


def print_breakdown(workspace: str, by: str, output_format: str) -> None:
    """Print each ranking in the directory `workspace` by the condition `by`."""
    from gaitbench.reporting.experiment_analyses import analyse_conditions

    print_analyses(analyse_conditions(*open_leaderboard(workspace), by), output_format)


def print_sweeps(workspace: str, benchmark_ids: Collection[str]) -> None:
    """Print the sweeps in the directory `workspace` that have at least two rankings of `benchmark_ids`."""
    from gaitbench.reporting.experiment_analyses import analyse_sweeps

    analyses = analyse_sweeps(open_leaderboard(workspace)[1])
    selected = [a for a in analyses if len({record["ranking"] for record in a.records} & set(benchmark_ids)) > 1]
    if selected:
        click.echo()
        print_analyses(selected, "table")
