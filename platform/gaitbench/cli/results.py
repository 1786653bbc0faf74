"""The commands that show results and models."""

import json
from contextlib import suppress
from typing import Any

import click

from gaitbench import api
from gaitbench.api.results import FIGURE_FORMATS, format_leaderboard
from gaitbench.cli import options
from gaitbench.cli.analyses import print_breakdown
from gaitbench.cli.display import print_leaderboard, print_table, print_tables, showing_progress
from gaitbench.errors import UserError
from gaitbench.store.workspace import Workspace


@click.command()
@options.define_format_option("json", "csv", "markdown", "latex")
@click.option("--history", is_flag=True, help="List every scoring of each test set, superseded ones and audits too.")
@click.option(
    "--columns",
    metavar="NAME,...|all",
    help="The columns of a table, Markdown or LaTeX, such as model,recording,clip,params.",
)
@click.option("--by", metavar="COLUMN", help="Break each row down by day, site or another column of recordings.csv.")
@options.workspace
def leaderboard(output_format: str, history: bool, columns: str | None, by: str | None, workspace: str) -> None:
    """Print the rankings."""
    from gaitbench.evaluation.history import build_history
    from gaitbench.reporting import tables

    if by is not None:
        if history or columns is not None:
            raise UserError("--history and --columns do not apply to --by.")
        print_breakdown(workspace, by, output_format)
    elif history:
        if columns is not None:
            raise UserError("--columns does not apply to --history.")
        entries = build_history(Workspace.open_existing(workspace))
        if output_format == "table":
            print_tables(tables.build_history_tables(entries), tables.HISTORY_LEGEND)
        else:
            click.echo(tables.HISTORY_FORMATTERS[output_format](entries))
    elif output_format == "table":
        print_leaderboard(workspace, columns=columns)
    else:
        click.echo(format_leaderboard(workspace, output_format=output_format, columns=columns))


@click.command()
@click.option("-o", "--output", metavar="FILE", type=click.Path(), help="An .html file [report.html in the workspace].")
@click.option(
    "--figures",
    metavar="DIR",
    type=click.Path(),
    help="Also write each figure here, at a journal's column width, with its numbers as CSV.",
)
@click.option(
    "--format", "figure_format", type=click.Choice(FIGURE_FORMATS, False), help="The format of --figures [pdf]."
)
@options.workspace
@options.tracking_uri
def report(**kwargs: Any) -> None:
    """Write one HTML file with every table and plot."""
    with showing_progress() as progress:
        path = api.report(progress=progress, **kwargs)
    click.echo(path)


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True, help="On 127.0.0.1.")
@options.workspace
def ui(**kwargs: Any) -> None:
    """Browse the trials and the leaderboard in MLflow."""
    with suppress(KeyboardInterrupt), showing_progress() as progress:
        api.ui(progress=progress, **kwargs)


@click.command()
@options.define_storage_option(required=True)
@options.workspace
def pull(storage: str, workspace: str) -> None:
    """Fetch a cluster's results from its storage."""
    api.pull(storage, workspace)
    print_leaderboard(workspace)


def _format_model_cells(model: dict[str, Any]) -> dict[str, str]:
    from gaitbench.reporting.tables import format_settings

    return {
        "Model": model["name"],
        "Summary": model["summary"],
        "Parameters": f"{model['parameters']:,}" if model["parameters"] else "by data",
        "Counted for": format_settings(model["input"]),
    }


@click.command()
@options.define_format_option("json")
@click.option("--check", metavar="NAME|FILE.py:CLASS", type=click.Path(), help="Run the contract checks on one model.")
def models(output_format: str, check: str | None) -> None:
    """List the models, or check one."""
    from gaitbench.reporting.dataframes import to_records
    from gaitbench.reporting.tables import build_table

    records = to_records(api.check_model(check) if check else api.models())
    if output_format == "json":
        click.echo(json.dumps(records, indent=1))
    elif check:
        cells = [{"Check": record["check"], "Result": record["problem"] or "passed"} for record in records]
        print_table(build_table(check, cells))
        click.echo(f"Hooks: {records[0]['hooks'] or 'none'}.")
    else:
        print_table(build_table("", list(map(_format_model_cells, records))))
    if any(record.get("problem") for record in records):
        raise SystemExit(1)


COMMANDS = (leaderboard, report, ui, pull, models)
