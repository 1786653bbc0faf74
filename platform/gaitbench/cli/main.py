"""The `gaitbench` command, and its exit codes."""

import signal
from typing import Any

import click

from gaitbench.cli import bundles, data, doctor, experiments, results, training
from gaitbench.environment import reduce_garbage_collection
from gaitbench.errors import TrainingFailed, UserError


class _UsageError(click.ClickException):
    exit_code = 2


class _CommandGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for signal_number in (signal.SIGTERM, signal.SIGHUP):  # Raise KeyboardInterrupt, so that cleanup runs.
            if signal.getsignal(signal_number) == signal.SIG_DFL:
                signal.signal(signal_number, signal.default_int_handler)
        reduce_garbage_collection()
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (UserError, OSError) as error:
            raise _UsageError(str(error)) from error
        except TrainingFailed as error:
            raise click.ClickException(str(error)) from error
        except KeyboardInterrupt:
            click.echo("Interrupted. Finished trials are stored, and the same command resumes the rest.", err=True)
            ctx.exit(130)


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="gaitbench")
def main() -> None:
    """Find which model, with which settings, best identifies people by their radar gait."""


for module in (training, results, experiments, bundles, data, doctor):
    for command in module.COMMANDS:
        main.add_command(command)
