"""`ablate`: refits a row's best settings with one setting changed at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gaitbench.config.distributions import Categorical, deserialize_space, get_initial_settings
from gaitbench.config.search_space import WINDOW_SIZE, parse_space
from gaitbench.errors import UserError
from gaitbench.evaluation.ablations import Change, describe_change, make_ablation_key
from gaitbench.evaluation.row_selection import select_row
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.models.registry import ModelSpec, get_model
from gaitbench.progress import Progress
from gaitbench.store.records import Study, TestResult
from gaitbench.store.workspace import Workspace
from gaitbench.training.bundle import load_model_reference
from gaitbench.training.fit_request import FitResult
from gaitbench.training.hyperparameters import TrainingHyperparameters
from gaitbench.workflows.refits import Refit, open_runner, run_refits
from gaitbench.workflows.stored_plans import RowPlanner


def choose_ablated_row(ranking: Sequence[LeaderboardRow], label: str | None, progress: Progress) -> LeaderboardRow:
    """Return the row of `ranking` with `label`, or by default its best row that has settings to train."""
    if label is not None:
        row = select_row(ranking, label)
        if row.is_ensemble:
            raise UserError(f"--model {label} combines other rows, and has no settings to change. Name one of them.")
        return row
    row = next(row for row in ranking if not row.is_ensemble)
    if row is not ranking[0]:
        progress.note(f"{ranking[0].label} has no settings to change, so {row.label} is ablated.")
    return row


def _get_default_settings(model: ModelSpec) -> dict[str, Any]:
    return asdict(TrainingHyperparameters()) | {name: parameter.default for name, parameter in model.settings.items()}


def _list_default_changes(row: LeaderboardRow, model: ModelSpec) -> Iterator[Change]:
    """Turn off each optional amount, such as an augmentation, and try each other option that was searched."""
    defaults = _get_default_settings(model)
    for name, distribution in deserialize_space(row.experiment.space).items():
        default = defaults.get(name)
        if type(default) in (int, float) and (default == 0 or name == "dropout"):
            yield {name: 0}
        elif isinstance(distribution, Categorical):
            yield from ({name: choice} for choice in distribution.choices if isinstance(choice, str | bool))


def _list_changes(
    row: LeaderboardRow, model: ModelSpec, requested: Sequence[Change], progress: Progress
) -> list[Change]:
    """Return the validated changes that alter the settings of at least one fold of `row`."""
    changes, defaults = {}, _get_default_settings(model)
    for unparsed in requested or _list_default_changes(row, model):
        change = get_initial_settings(parse_space(model, unparsed, "--set"))
        if not all(change.items() <= (defaults | settings).items() for settings in row.settings):
            changes[describe_change(change)] = change
        elif requested:
            progress.note(f"--set {describe_change(change)} is skipped: {row.label} has that value already.")
    if not changes:
        raise UserError(f"There is nothing to change in {row.label}. Pass --set SETTING=VALUE with a new value.")
    return list(changes.values())


def parse_changes(settings: str | Sequence[str] | Mapping[str, Any]) -> list[Change]:
    """Return a change per value in `settings`: texts of the form SETTING=VALUE,VALUE, or values or lists by setting."""
    if isinstance(settings, Mapping):
        lists = {name: value if isinstance(value, list | tuple) else [value] for name, value in settings.items()}
        return [{name: value} for name, values in lists.items() for value in values]
    changes: list[Change] = []
    for text in [settings] if isinstance(settings, str) else settings:
        name, _, values = text.partition("=")
        if not values.strip():
            raise UserError(f"--set {text} needs a value, as in --set time_mask=0 or --set layers=2,4.")
        changes += [{name: value.strip()} for value in values.split(",")]
    return changes


def _save_result(workspace: Workspace, refit: Refit, result: FitResult) -> None:
    workspace.save_study(refit.plan.study)
    test_result = TestResult(
        number=workspace.get_next_test_number(),
        study_id=refit.plan.study.id,
        trial_number=1,
        repeat=refit.repeat,
        settings=dict(refit.settings),
        test_set_id=refit.plan.test_set_id,
        budget_s=None,
        fit=result.record,
        latency_ms=result.latency_ms,
        versions={name: version(name) for name in ("gaitbench", "torch", "ray")},
    )
    workspace.save_test_result(test_result, refit.serialize_predictions(result), {}, None)


def run_missing_refits(
    workspace: Workspace,
    row: LeaderboardRow,
    requested: Sequence[Change],
    *,
    data: str | Path | None,
    address: str | None,
    trust_code: bool,
    progress: Progress,
) -> None:
    """Run and store the refits of an ablation that are missing. The caller holds the workspace's write lock.

    Args:
        workspace: Has `row`.
        row: The row to ablate, on each of its folds and seeds.
        requested: The changes. If it is empty, they follow from the row's search space.
        data: The recordings, or None for those that the row was searched on.
        address: A Ray cluster, or None for this machine.
        trust_code: Whether to run a custom model's stored source.
        progress: Receives progress updates and notes.
    """
    reference = load_model_reference(row.bundle_directories[0], row.experiment.model, trust_code)
    changes = [{}, *_list_changes(row, get_model(reference), requested, progress)]
    plans = RowPlanner(workspace, data, progress).plan_folds(row, reference, [*row.settings, *changes])
    if any(WINDOW_SIZE in change for change in changes) and not plans[0].spectrograms.has_variable_window:
        raise UserError(f"--set {WINDOW_SIZE} has no effect: these recordings' spectrograms have a fixed window.")
    finished = {(result.study_id, result.repeat) for result in workspace.list_test_results()}
    refits = []
    for change in changes:
        for fold, plan in zip(row.folds, plans, strict=True):
            key = make_ablation_key(fold, change)
            study = Study(id=key.id, key=key, has_default_space=False, selected_on_test_data=row.selected_on_test_data)
            settings = get_initial_settings(deserialize_space(key.space))
            refits += [
                Refit(name=key.label, plan=replace(plan, study=study), settings=settings, repeat=repeat)
                for repeat in range(row.repeat_count)
                if (study.id, repeat) not in finished
            ]
    if refits:
        with open_runner(address, len(refits), progress) as runner:
            for refit, result in run_refits(runner, refits, f"Ablation of {row.label}", progress):
                _save_result(workspace, refit, result)
