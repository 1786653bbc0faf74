"""The command that checks a machine or a cluster."""

from typing import Any

import click

from gaitbench import api
from gaitbench.cli import options
from gaitbench.cli.display import print_table, showing_progress


@click.command()
@options.address
@options.workspace
@options.define_storage_option()
@options.tracking_uri
def doctor(**kwargs: Any) -> None:
    """Check that every node and GPU can train and store results."""
    with showing_progress() as progress:
        checks = api.doctor(progress=progress, **kwargs).to_dicts()
    from gaitbench.reporting.tables import build_table

    records = [
        {"Node": c["node"], "Check": c["check"], "Result": "ok" if c["passed"] else "FAILED", "Detail": c["detail"]}
        for c in checks
    ]
    print_table(build_table("", records))
    failures = [{"Node": c["node"], "Check": c["check"], "Remedy": c["remedy"]} for c in checks if not c["passed"]]
    if failures:
        print_table(build_table("", failures))
        raise click.ClickException(f"{len(failures)} of {len(checks)} checks failed.")
    click.echo(f"All {len(checks)} checks passed.")


COMMANDS = (doctor,)
