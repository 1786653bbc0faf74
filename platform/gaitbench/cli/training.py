"""The commands that train."""

import shlex
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from gaitbench import api
from gaitbench.cli import options
from gaitbench.cli.analyses import print_sweeps
from gaitbench.cli.display import print_leaderboard, print_table, showing_progress
from gaitbench.config.defaults import DEFAULT_BUDGET, DEFAULT_MODELS, DEFAULT_WORKSPACE
from gaitbench.store.records import AuditCheck
from gaitbench.units import format_count, format_duration

if TYPE_CHECKING:
    import polars as pl

complete_model = options.create_completer(options.list_builtin_model_names)
complete_space = options.create_completer(partial(options.list_packaged_names, "searchspaces"))
complete_suite = options.create_completer(partial(options.list_packaged_names, "benchmarks"))


def _print_summary(rows: pl.DataFrame, workspace: str) -> None:
    """Print the rankings that `rows` belong to, and the commands that use them."""
    benchmark_ids = set() if rows.is_empty() else set(rows["ranking"])
    print_leaderboard(workspace, benchmark_ids)
    if len(benchmark_ids) > 1:
        print_sweeps(workspace, benchmark_ids)
    flag = "" if workspace == DEFAULT_WORKSPACE else f" --workspace {shlex.quote(workspace)}"
    click.echo(f"\nBrowse every trial: gaitbench ui{flag}\nPlots and tables:   gaitbench report{flag}")
    if not rows.is_empty():
        click.echo(f"Use the first row:  gaitbench predict {shlex.quote(rows['bundle'][0])} FILE")


def _print_trials(trials: pl.DataFrame) -> None:
    from gaitbench.reporting.dataframes import to_records
    from gaitbench.reporting.tables import build_table, format_settings

    for trial in to_records(trials):
        cells = {
            "Validation recording": f"{trial['valid_recording_accuracy']:.3f}",
            "Validation clip": f"{trial['valid_clip_accuracy']:.3f}",
            "Epochs run": f"{trial['share_done']:.0%}",
            "Time": format_duration(trial["duration_s"]),
            "Params": format_count(trial["parameters"]),
            "Settings": format_settings(trial["settings"]),
        }
        print_table(build_table(trial["search"], [cells]))


@click.command(epilog=f"Without --trials or --budget, the budget is {DEFAULT_BUDGET}.")
@click.option(
    "--models", metavar="NAME,...", shell_complete=complete_model, help=f"Or FILE.py:CLASS [{','.join(DEFAULT_MODELS)}]"
)
@click.option(
    "--space",
    metavar="paper|cpu|gpu|FILE",
    shell_complete=complete_space,
    help="The settings to search [gpu if there is one, else cpu].",
)
@options.dry_run
@options.trials
@options.workers_per_trial
@options.shared
def search(dry_run: bool, **kwargs: Any) -> None:
    """Search each model's settings, then refit, test and rank the best."""
    with showing_progress() as progress:
        result = (api.search_plan if dry_run else api.search)(progress=progress, **kwargs)
    if dry_run:
        _print_plan(result.to_dicts())
    else:
        _print_summary(result, kwargs["workspace"])


@click.command()
@click.option(
    "--model", required=True, shell_complete=complete_model, help="One of `gaitbench models`, or FILE.py:CLASS."
)
@options.config
@click.option("--workers", type=int, help="Workers that share the fit [1].")
@click.option("--test", is_flag=True, help="Also refit, test and enter the leaderboard.")
@options.shared
def train(**kwargs: Any) -> None:
    """Score one configuration on validation data."""
    with showing_progress() as progress:
        trained = api.train(progress=progress, **kwargs)
    _print_trials(trained.validated)
    if kwargs["test"]:
        _print_summary(trained.rows, kwargs["workspace"])


def _is_lower_bound(search: dict[str, Any]) -> bool:
    """Until a trial has been measured, each is assumed to take its whole time limit."""
    return bool(search["trials_done"] == 0 and search["expected_trials"] != search["trials_left"])


def _print_plan(searches: list[dict[str, Any]]) -> None:
    from gaitbench.reporting.tables import build_table

    records = [
        {
            "Search": search["search"],
            "Training clips": f"{search['training_clips']:,}",
            "Trials done": str(search["trials_done"]),
            "Trials left": "by budget" if search["trials_left"] is None else str(search["trials_left"]),
            "Expected trials": str(search["expected_trials"]) + (" or more" if _is_lower_bound(search) else ""),
            "Refits left": str(search["refits_left"]),
            "Time": "unknown" if search["seconds_left"] is None else format_duration(search["seconds_left"]),
        }
        for search in searches
    ]
    print_table(build_table("", records))
    durations_s = [search["seconds_left"] for search in searches]
    if None in durations_s:
        estimate = "Set --budget to bound the time"
    else:
        estimate = f"That takes about {format_duration(sum(durations_s))}"
    pending_count = sum(search["refits_left"] > 0 for search in searches)
    click.echo(f"{pending_count} of {len(searches)} searches have work left. {estimate}.")
    click.echo(f"Slots: {searches[0]['slots']}.")
    if None not in durations_s:
        click.echo(
            f"Device time: {sum(search['device_hours'] for search in searches):.2f} {searches[0]['device']} hours."
        )


@click.command()
@click.argument("suite", default="quick", shell_complete=complete_suite)
@click.option("--models", metavar="NAME,...", shell_complete=complete_model, help="Only the entries of these models.")
@options.dry_run
@options.trials
@options.workers_per_trial
@options.shared
def benchmark(dry_run: bool, **kwargs: Any) -> None:
    """Run a suite: quick, paper-tcn, paper-dsda or a YAML file.

    Options replace those in the suite. A second run resumes the first.
    """
    with showing_progress() as progress:
        result = (api.benchmark_plan if dry_run else api.benchmark)(progress=progress, **kwargs)
    if dry_run:
        _print_plan(result.to_dicts())
    else:
        _print_summary(result, kwargs["workspace"])


@click.command()
@click.option("--model", shell_complete=complete_model, help="The model to audit with [gaitnet].")
@options.config
@options.shared
def audit(**kwargs: Any) -> None:
    """Measure what a score owes to leaks, sites and days."""
    with showing_progress() as progress:
        result = api.audit(progress=progress, **kwargs)
    from gaitbench.reporting.tables import build_audit_table

    print_table(build_audit_table(result.title, map(AuditCheck.from_dict, result.checks.to_dicts())))
    click.echo("\n".join(result.verdict))


COMMANDS = (search, train, benchmark, audit)
