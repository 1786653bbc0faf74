"""The commands that download, simulate and inspect recordings."""

from collections import defaultdict
from statistics import median
from typing import TYPE_CHECKING, Any

import click

from gaitbench import api
from gaitbench.api.data import init_data
from gaitbench.cli import options
from gaitbench.cli.display import print_table, showing_progress
from gaitbench.data.conditions import ConditionTable, format_names, get_conditions
from gaitbench.errors import UserError
from gaitbench.units import format_duration

if TYPE_CHECKING:
    from gaitbench.data.format_summary import FormatSummary
    from gaitbench.data.validation import DataCheck


@click.group()
def data() -> None:
    """Download, simulate or inspect a data set."""


@data.command()
@click.argument("name", default="glasgow")
def fetch(name: str) -> None:
    """Download Glasgow's archive (2 GB) and keep its walks (5 GB)."""
    with showing_progress() as progress:
        directory = api.fetch_data(name, progress=progress)
    click.echo(directory)


@data.command(context_settings={"show_default": True})
@click.argument("folder", type=click.Path())
@click.option("--format", "file_format", default="npy", help="npy, npz, mat, wav, png, dat, bin, glasgow or idrad.")
@click.option("--people", default=10)
@click.option("--days", default=1)
@click.option("--walks", default=3, help="Per person and day.")
@click.option("--duration", default="10s", help="Of each walk.")
@click.option("--seed", default=0)
def simulate(**arguments: Any) -> None:
    """Write simulated walks into a new directory."""
    with showing_progress() as progress:
        directory = api.simulate_data(progress=progress, **arguments)
    click.echo(directory)


def _describe_format(summary: FormatSummary) -> dict[str, str]:
    durations_s = [recording.duration_s for recording in summary.recordings]
    low_mps, high_mps = summary.velocity_range_mps
    return {
        "Files like": summary.recordings[0].name,
        "Count": str(len(durations_s)),
        "Duration (s)": f"{min(durations_s):.1f} to {max(durations_s):.1f}, median {median(durations_s):.1f}",
        "Velocity (m/s)": f"{low_mps:g} to {high_mps:g}",
        "Torso speed (m/s)": f"{summary.torso_speed_mps:.2f}",
    }


def _print_data_check(result: DataCheck) -> None:
    from gaitbench.reporting.tables import build_table

    dataset, durations_s = result.dataset, result.durations_s
    total_s_by_person: dict[str, float] = defaultdict(float)
    for name, recording in result.readable_recordings.items():
        total_s_by_person[recording.person] += durations_s[name]
    records = [
        {
            "Person": person,
            "Recordings": str(len(recordings)),
            "Days": str(len({recording.day for recording in recordings} - {None}) or "-"),
            "Seconds": f"{total_s_by_person[person]:.1f}",
            "Eligible": "yes" if person in result.eligible else "no",
        }
        for person, recordings in dataset.group_by_person().items()
    ]
    if records:
        print_table(build_table(result.title, records))
    click.echo(
        f"{len(records)} people, {len(dataset.recordings)} recordings, {format_duration(sum(durations_s.values()))}."
    )
    conditions = ConditionTable.from_cells({r.id: get_conditions(r) for r in dataset.recordings})
    for column in conditions.columns:
        click.echo(f"Condition {column}: {format_names(conditions.list_values(column), 8)}.")
    if result.formats:
        print_table(build_table("", [_describe_format(summary) for summary in result.formats]))
        click.echo(f"A search would use the protocol {result.protocol}, with {len(result.eligible)} eligible people.")
        click.echo(f"Contact sheet: {result.contact_sheet}")
    for note in result.notes:
        click.echo(f"Note: {note}.")
    for warning in result.warnings:
        click.echo(f"Warning: {warning}.")


@data.command()
@click.argument("directory", type=click.Path())
@options.reading
def init(**arguments: Any) -> None:
    """Write a draft recordings.csv for the files in DIRECTORY."""
    click.echo(f"Wrote {init_data(**arguments)}. Fill in its empty cells, then run `gaitbench data check`.")


@data.command()
@click.argument("path", type=click.Path(), required=False)
@options.data
@options.workspace
@options.reading
def check(path: str | None = None, **arguments: Any) -> None:
    """Read every recording of PATH or --data, and list all problems."""
    if path:
        arguments["data"] = path
    with showing_progress() as progress:
        result = api.check_data(progress=progress, **arguments)
    _print_data_check(result)
    if result.problems:
        raise UserError("\n- ".join(["Fix these problems before training:", *result.problems]))
    click.echo("No errors, but check the warnings above." if result.warnings else "No problems.")


@click.command()
@click.argument("file", type=click.Path())
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(),
    required=True,
    help="Arrays in an .npz file, or a .png, .svg or .pdf plot.",
)
@click.option("--window-size", type=int, help="The STFT window in ms [128].")
@options.reading
def spectrogram(**arguments: Any) -> None:
    """Turn one recording into a spectrogram."""
    api.spectrogram(**arguments)
    click.echo(arguments["output"])


COMMANDS = (data, spectrogram)
