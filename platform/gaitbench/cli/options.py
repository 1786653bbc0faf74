"""Options that several commands share."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import Field, fields
from typing import Any, get_args

import click
from click.shell_completion import CompletionItem

from gaitbench.config.defaults import DEFAULT_WORKSPACE
from gaitbench.data.protocol_names import PROTOCOL_NAMES
from gaitbench.data.read_options import ReadOptions
from gaitbench.errors import UserError

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def _parse_integers(_context: click.Context, _parameter: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(number) for number in text.replace(",", " ").split() or [""]]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not whole numbers with commas between them, such as 1,2,3.") from None


def _omit_if_empty(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> Any:
    return values or None


def _compose_decorators(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _define_read_option(field: Field[Any]) -> Decorator:
    flag, help_text = f"--{field.name.replace('_', '-')}", field.metadata["help"]
    value_type, _ = get_args(field.type)  # Each field is `value_type | None`.
    if value_type is bool:
        return click.option(flag, is_flag=True, default=None, help=help_text)
    choices = get_args(value_type)
    return click.option(flag, type=click.Choice(choices, False) if choices else value_type, help=help_text)


def reading(command: Command) -> Command:
    """Add an option per field of `ReadOptions`, and pass them to `command` as `read`.

    Any other option whose value is None is omitted from the call, so that the API's default applies.
    """

    @functools.wraps(command)
    def call_with_read_options(**kwargs: Any) -> Any:
        try:
            read = ReadOptions(**{field.name: kwargs.pop(field.name) for field in fields(ReadOptions)})
        except ValueError as error:
            raise UserError(f"{error}.") from None
        return command(read=read, **{name: value for name, value in kwargs.items() if value is not None})

    return _compose_decorators(*map(_define_read_option, fields(ReadOptions)))(call_with_read_options)


def define_format_option(*formats: str) -> Decorator:
    return click.option("--format", "output_format", type=click.Choice(["table", *formats], False), default="table")


def create_completer(list_names: Callable[[], Iterable[str]]) -> Callable[[Any, Any, str], list[CompletionItem]]:
    """Return a `shell_complete` callback that offers `list_names()`, also after a comma, or else file names."""

    def complete(_context: Any, _parameter: Any, incomplete: str) -> list[CompletionItem]:
        head, comma, prefix = incomplete.rpartition(",")
        matches = [CompletionItem(head + comma + name) for name in list_names() if name.startswith(prefix)]
        return matches or [CompletionItem(incomplete, "file")]

    return complete


def list_packaged_names(directory: str) -> list[str]:
    from gaitbench.config.yaml_io import list_packaged_files

    return list(list_packaged_files(directory))


def list_builtin_model_names() -> list[str]:
    """Read the names from the `cpu` search space, since importing the registry imports torch."""
    from gaitbench.config.yaml_io import load_mapping

    return sorted(load_mapping("cpu", "--space", "searchspaces").keys() - {"all"})


def define_storage_option(*, required: bool = False) -> Decorator:
    help_text = "Holds a copy of the workspace, under its name [$GAITBENCH_STORAGE]."
    return click.option(
        "--storage", metavar="DIR|s3://...", envvar="GAITBENCH_STORAGE", required=required, help=help_text
    )


workspace = click.option(
    "--workspace",
    metavar="DIR",
    type=click.Path(),
    default=DEFAULT_WORKSPACE,
    show_default=True,
    help="The directory that stores the results.",
)
tracking_uri = click.option(
    "--tracking-uri", metavar="URI|local", help="An MLflow server [$MLFLOW_TRACKING_URI, or the workspace's store]."
)
address = click.option(
    "--address",
    metavar="auto|local|HOST:PORT",
    help="A Ray cluster [the one that this machine is a node of, or local].",
)
data = click.option(
    "--data",
    metavar="simulated|glasgow|PATH",
    shell_complete=create_completer(lambda: ["simulated", "glasgow"]),
    help="The recordings [simulated].",
)
where = click.option(
    "--where",
    metavar="COLUMN=VALUE",
    multiple=True,
    callback=_omit_if_empty,
    help="Use only the recordings with this value in recordings.csv. Repeat it for more values or columns.",
)
address = click.option(
    "--address", metavar="auto|HOST:PORT", help="A running Ray cluster, instead of this machine alone."
)
trust_code = click.option("--trust-code", is_flag=True, help="Run the stored Python source of a custom model.")
config = click.option(
    "--config",
    type=click.Path(),
    help="A YAML or JSON file, or a preset such as glasgow-100 [a search's initial settings].",
)
trials = click.option("--trials", type=int, help="Trials per model, target count and fold.")
dry_run = click.option("--dry-run", is_flag=True, help="List the work and its cost.")
workers_per_trial = click.option("--workers-per-trial", "workers", type=int, help="Workers that share each fit [1].")
shared = _compose_decorators(
    data,
    where,
    click.option("--targets", metavar="N,...", callback=_parse_integers, help="Cohort sizes [all eligible people]."),
    click.option("--budget", metavar="TIME", help="Time for the whole command, such as 15m or 2h."),
    click.option("--protocol", type=click.Choice(PROTOCOL_NAMES, False), help="What is held out [follows the data]."),
    click.option(
        "--hold-out",
        metavar="COLUMN[=VALUE]",
        help="Train without this value of a condition, and test on it. COLUMN alone makes a fold per value.",
    ),
    click.option("--folds", metavar="N,...", callback=_parse_integers, help="Which folds to run [1]."),
    click.option("--clip", metavar="TIME,...", help="Length of a test clip. Several make a sweep [3s]."),
    click.option("--hop", metavar="TIME", help="Step between test clips [0.5s; 1s on IDRad]."),
    click.option(
        "--train-recordings",
        metavar="N,...",
        callback=_parse_integers,
        help="Train on this many recordings of each person. Several make a sweep [all].",
    ),
    click.option("--cv", type=int, help="Validate each trial on this many splits of the training data."),
    click.option("--repeats", type=int, help="Refit and test each best trial with this many seeds [1]."),
    click.option("--seed", type=int, help="Seeds the cohort and the search [0]."),
    workspace,
    address,
    define_storage_option(),
    tracking_uri,
    click.option("--trials-per-gpu", type=int, help="Fits that share each GPU [measured]."),
    reading,
)
