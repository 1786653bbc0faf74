"""The commands for the tables of a paper, and for its archive."""

from collections.abc import Mapping
from typing import Any

import click

from gaitbench import api
from gaitbench.api.experiments import DEFAULT_ARCHIVE, open_leaderboard, run_ablation
from gaitbench.cli import options
from gaitbench.cli.analyses import format_option, print_analyses
from gaitbench.cli.display import print_leaderboard, print_table, showing_progress
from gaitbench.errors import UserError

MAX_DIFFERENCES_SHOWN = 20


@click.command()
@format_option
@options.workspace
def sweeps(output_format: str, workspace: str) -> None:
    """Print accuracy against clip length and training recordings.

    A sweep is made of the rankings that differ only in --clip, or only in --train-recordings. `report` plots them.
    """
    from gaitbench.reporting.experiment_analyses import analyse_sweeps

    analyses = analyse_sweeps(open_leaderboard(workspace)[1])
    if not analyses:
        raise UserError(f"{workspace} has no sweep. Run `search` with --clip 1s,2s,3s or --train-recordings 1,2,5.")
    print_analyses(analyses, output_format)


@click.command()
@click.option("--model", metavar="LABEL", help="The row to ablate [the best that is not an ensemble].")
@click.option(
    "--set",
    "settings",
    metavar="SETTING=VALUE,...",
    multiple=True,
    help="A change to try, for each value. Repeat it for more settings [augmentations off, and other named choices].",
)
@click.option("--ranking", metavar="ID", help="The start of a ranking's ID [that of the latest search].")
@click.option("--data", type=click.Path(), help="The recordings, if they have moved since the search.")
@format_option
@options.workspace
@options.address
@options.trust_code
def ablate(output_format: str, **kwargs: Any) -> None:
    """Refit a winner with one setting changed at a time.

    Each refit uses the row's splits and seeds, and is compared with an unchanged refit. The results are stored for
    `report` and `pack`, and do not enter the ranking. A second run trains only what is new.
    """
    with showing_progress() as progress:
        analyses = run_ablation(progress=progress, **kwargs)
    print_analyses(analyses, output_format)


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(),
    default=DEFAULT_ARCHIVE,
    show_default=True,
    help="The .zip file to write.",
)
@options.workspace
def pack(**kwargs: Any) -> None:
    """Write one archive from which others can reproduce every table.

    It has the options, search spaces, splits, data checksums, versions, trials, predictions and the source of custom
    models. It has no recordings, weights or templates, but it has the names of people and files.
    """
    with showing_progress() as progress:
        path = api.pack(progress=progress, **kwargs)
    click.echo(path)


def _format_refit_cells(record: Mapping[str, Any]) -> dict[str, str]:
    def format_level(level: str) -> str:
        packed, refit, difference = (record[f"{level}_{name}"] for name in ("packed", "refit", "difference"))
        return f"{packed:.3f} to {refit:.3f} ({difference:+.3f})"

    return {
        "Model": record["label"],
        "Recording": format_level("recording"),
        "Clip": format_level("clip"),
        "Same predictions": f"{record['same_predictions']:.1%}",
        "Epochs": f"{record['share_of_epochs']:.0%}",
    }


@click.command()
@click.argument("archive", type=click.Path())
@click.option(
    "-o", "--output", metavar="DIR", type=click.Path(), help="A new directory for the workspace [the archive's name]."
)
@click.option("--data", type=click.Path(), help="The recordings. With them, every row is refit and compared.")
@options.address
@options.trust_code
def reproduce(**kwargs: Any) -> None:
    """Recompute the tables of an archive from `pack`, and optionally refit.

    ARCHIVE is extracted as a workspace, whose directory `tables` receives every table as CSV, Markdown and LaTeX.
    Its code runs only with --trust-code. The exit status is 1 if a recomputed number differs from the archive's.
    """
    from gaitbench.reporting.tables import build_table

    with showing_progress() as progress:
        result = api.reproduce(progress=progress, **kwargs)
    print_leaderboard(str(result.workspace))
    click.echo()
    refits = result.refits.to_dicts()
    for title in dict.fromkeys(record["title"] for record in refits):
        cells = [_format_refit_cells(record) for record in refits if record["title"] == title]
        print_table(build_table(f"From the archive to the refit: {title}", cells))
    click.echo(f"The tables are in {result.workspace / 'tables'}.")
    if result.differences:
        summary = f"{len(result.differences)} recomputed values differ from the archive's:"
        raise click.ClickException("\n- ".join([summary, *result.differences[:MAX_DIFFERENCES_SHOWN]]))
    click.echo("Every number that is recomputed from the predictions equals the archive's.")


COMMANDS = (sweeps, ablate, pack, reproduce)
