"""The functions that train. `**options` are the shared options of the command line, which docs/commands.md lists."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitbench.config.defaults import DEFAULT_BUDGET, DEFAULT_MODELS
from gaitbench.errors import UserError
from gaitbench.models.custom import normalize_model_name
from gaitbench.progress import LOGGING_PROGRESS, Progress

if TYPE_CHECKING:
    import polars as pl

    from gaitbench.config.entries import ModelEntry
    from gaitbench.config.options import RunOptions


def _parse_search_options(options: Mapping[str, Any]) -> "RunOptions":
    from gaitbench.config.options import parse_options

    if options.get("trials") is None and options.get("budget") is None:
        return parse_options({**options, "budget": DEFAULT_BUDGET})
    return parse_options(options)


def _parse_model_names(models: str | Sequence[str]) -> list[str]:
    names = models.split(",") if isinstance(models, str) else models
    unique_names = list(dict.fromkeys(normalize_model_name(name) for name in names if name.strip()))
    if not unique_names:
        raise UserError("--models is empty. `gaitbench models` lists them.")
    return unique_names


def _parse_models(models: "str | type | Sequence[str | type]") -> list[str | type]:
    items = [models] if isinstance(models, str | type) or not isinstance(models, Iterable) else list(models)
    classes = [item for item in items if not isinstance(item, str)]
    names = models if isinstance(models, str) else [item for item in items if isinstance(item, str)]
    return [*(_parse_model_names(names) if names or not classes else []), *dict.fromkeys(classes)]


def _search_entries(
    options: "RunOptions",
    entries: "Sequence[ModelEntry]",
    progress: Progress,
    start_time: float,
    *,
    with_ensemble: bool = False,
) -> "pl.DataFrame":
    from gaitbench.reporting.dataframes import to_frame
    from gaitbench.workflows.context import open_run_context
    from gaitbench.workflows.search import run_search
    from gaitbench.workflows.stored_plans import save_inputs

    with open_run_context(options, entries, progress, start_time) as context:
        save_inputs(context.workspace, options, context.plans)
        return to_frame([row.to_dict() for row in run_search(context, with_ensemble=with_ensemble)])


def search(
    models: str | type | Sequence[str | type] = DEFAULT_MODELS,
    space: str | Path = "default",
    *,
    progress: Progress = LOGGING_PROGRESS,
    **options: Any,
) -> "pl.DataFrame":
    """Search each model's settings, then refit and test its best trial, and the ensemble of two or more models.

    Args:
        models: Model names or FILE.py:CLASS, as a sequence or with commas between them. A model can also be a class
            that a script or a notebook defines.
        space: `cpu`, `gpu`, `paper` or a YAML file. The default follows the hardware.
        progress: Receives progress updates and notes.
        **options: The shared options, such as `data`, `where`, `hold_out`, `budget` and `workspace`. Several values
            of `clip` or `train_recordings` make a sweep.

    Returns:
        The rows of the rankings that the models entered.
    """
    start_time = time.monotonic()
    from gaitbench.config.entries import make_entry
    from gaitbench.workflows.pretrained import select_available_entries

    run_options, parsed_models = _parse_search_options(options), _parse_models(models)
    entries = [make_entry(model, space) for model in parsed_models]
    entries = select_available_entries(entries, progress, optional=parsed_models == list(DEFAULT_MODELS))
    return _search_entries(run_options, entries, progress, start_time, with_ensemble=True)


def _plan_entries(options: "RunOptions", entries: "Sequence[ModelEntry]", progress: Progress) -> "pl.DataFrame":
    from gaitbench.reporting.dataframes import to_frame
    from gaitbench.workflows.context import open_run_context
    from gaitbench.workflows.dry_run import estimate_cost

    with open_run_context(options, entries, progress, time.monotonic(), dry_run=True) as context:
        return to_frame(list(map(asdict, estimate_cost(context))))


def search_plan(
    models: str | Sequence[str] = DEFAULT_MODELS,
    space: str | Path = "default",
    *,
    progress: Progress = LOGGING_PROGRESS,
    **options: Any,
) -> "pl.DataFrame":
    """Return what `search` would do, with a row per search. It fills the spectrogram cache, and trains nothing.

    Args:
        models: As for `search`.
        space: As for `search`.
        progress: Receives progress updates and notes.
        **options: The shared options.
    """
    from gaitbench.config.entries import ModelEntry

    entries = [ModelEntry(model=name, space=space) for name in _parse_model_names(models)]
    return _plan_entries(_parse_search_options(options), entries, progress)


@dataclass(frozen=True)
class Trained:
    """The result of `train`."""

    validated: "pl.DataFrame"
    """A trial for each target count and fold."""
    rows: "pl.DataFrame"
    """The rankings that the model entered. It is empty without `test`."""


def train(
    model: str | type,
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    test: bool = False,
    progress: Progress = LOGGING_PROGRESS,
    **options: Any,
) -> Trained:
    """Score one configuration on validation data, on Ray Train.

    Args:
        model: A model's name, FILE.py:CLASS, or a class.
        config: Settings, a YAML or JSON file of them, or a preset such as "glasgow-100". The default is the settings
            that a search starts from.
        test: Also refit and test the configuration.
        progress: Receives progress updates and notes.
        **options: The shared options, such as `data`, `targets` and `workspace`.
    """
    start_time = time.monotonic()
    from gaitbench.config.entries import make_fixed_entry
    from gaitbench.config.options import parse_options
    from gaitbench.reporting.dataframes import build_trial_frame, to_frame
    from gaitbench.store.records import rank_completed_trials
    from gaitbench.workflows.context import open_run_context
    from gaitbench.workflows.search import run_search
    from gaitbench.workflows.stored_plans import save_inputs

    run_options, entry = parse_options(options | {"trials": 1}), make_fixed_entry(model, config)
    with open_run_context(run_options, [entry], progress, start_time) as context:
        save_inputs(context.workspace, run_options, context.plans)
        rows = run_search(context, trial_backend="train", with_refits=test)
    studies = [plan.study for plan in context.plans]
    trials = [(study, rank_completed_trials(context.workspace.list_trials(study))[0]) for study in studies]
    return Trained(build_trial_frame(trials), to_frame([row.to_dict() for row in rows]))


def _load_suite(
    suite: str | Path, models: str | Sequence[str] | None, options: Mapping[str, Any]
) -> "tuple[RunOptions, list[ModelEntry]]":
    from gaitbench.config.suite import load_suite
    from gaitbench.data.layouts import idrad

    loaded = load_suite(suite)
    entries = loaded.entries
    if models is not None:
        names = set(_parse_model_names(models))
        if unknown_names := names - {entry.model for entry in entries}:
            raise UserError(f"--models {', '.join(sorted(unknown_names))}: the suite {suite} has no such entry.")
        entries = [entry for entry in entries if entry.model in names]
    directory = Path(options.get("data", "simulated")).expanduser()
    is_idrad = directory.is_dir() and idrad.scan_directory(directory) is not None
    return _parse_search_options(loaded.merge_options(options, is_idrad)), entries


def benchmark(
    suite: str | Path = "quick",
    models: str | Sequence[str] | None = None,
    *,
    progress: Progress = LOGGING_PROGRESS,
    **options: Any,
) -> "pl.DataFrame":
    """Run what is missing of a suite.

    Args:
        suite: `quick`, `paper-tcn`, `paper-dsda` or a YAML file.
        models: Run only the entries of these models.
        progress: Receives progress updates and notes.
        **options: The shared options, which replace the suite's.

    Returns:
        The rows of the rankings that the entries entered.
    """
    start_time = time.monotonic()
    return _search_entries(*_load_suite(suite, models, options), progress, start_time)


def benchmark_plan(
    suite: str | Path = "quick",
    models: str | Sequence[str] | None = None,
    *,
    progress: Progress = LOGGING_PROGRESS,
    **options: Any,
) -> "pl.DataFrame":
    """Return what `benchmark` would do, with a row per search. It fills the spectrogram cache, and trains nothing.

    Args:
        suite: `quick`, `paper-tcn`, `paper-dsda` or a YAML file.
        models: List only the entries of these models.
        progress: Receives progress updates and notes.
        **options: The shared options, which replace the suite's.
    """
    return _plan_entries(*_load_suite(suite, models, options), progress)


@dataclass(frozen=True)
class Audit:
    """The result of `audit`."""

    title: str
    checks: "pl.DataFrame"
    passed: bool
    verdict: list[str]
    """Sentences. The first is the summary."""


def audit(
    model: str | type = "gaitnet",
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    progress: Progress = LOGGING_PROGRESS,
    **options: Any,
) -> Audit:
    """Measure what one configuration's score owes to leaks, sites and days. The result joins the report.

    Args:
        model: A model's name, FILE.py:CLASS, or a class.
        config: As for `train`.
        progress: Receives progress updates and notes.
        **options: The shared options, with one target count and one fold.
    """
    start_time = time.monotonic()
    from gaitbench.config.entries import make_fixed_entry
    from gaitbench.config.options import parse_options
    from gaitbench.reporting.dataframes import to_frame
    from gaitbench.workflows.audit import run_audit
    from gaitbench.workflows.context import open_run_context

    entry = make_fixed_entry(model, config)
    with open_run_context(parse_options(options), [entry], progress, start_time) as context:
        record = run_audit(context)
    checks = to_frame([check.to_dict() for check in record.checks])
    return Audit(record.title, checks, record.passed, list(record.verdict))
