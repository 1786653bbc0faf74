"""`reproduce --data`: refits each row's best settings on its stored splits, and compares the results."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gaitbench.errors import UserError
from gaitbench.evaluation.ablations import get_trained_settings
from gaitbench.evaluation.leaderboard import build_leaderboard
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.evaluation.scores import compute_balanced_accuracy
from gaitbench.file_io import write_bytes
from gaitbench.models.custom import is_model_file
from gaitbench.models.registry import get_model
from gaitbench.progress import Progress
from gaitbench.store.predictions import concat_predictions, read_predictions
from gaitbench.store.workspace import Workspace
from gaitbench.training.bundle import load_model_reference
from gaitbench.workflows.refits import Refit, open_runner, run_refits
from gaitbench.workflows.stored_plans import RowPlanner


def _plan_row(row: LeaderboardRow, planner: RowPlanner, trust_code: bool, progress: Progress) -> list[Refit]:
    """Return the refits of `row` in the order of its test results, or raise a `UserError` that says why it has none."""
    if row.is_ensemble:
        raise UserError("it combines other rows, and is not trained itself.")
    if is_model_file(row.experiment.model) and not trust_code:
        raise UserError("its model is Python code in the archive. If you trust the archive, pass --trust-code.")
    reference = load_model_reference(row.bundle_directories[0], row.experiment.model, trust_code)
    if get_model(reference).version != row.experiment.model_version:
        progress.note(f"The model {row.experiment.model} has changed since the archive was written.")
    return [
        Refit(name=row.label, plan=plan, settings=get_trained_settings(result), repeat=result.repeat)
        for fold, plan in zip(row.folds, planner.plan_folds(row, reference, row.settings), strict=True)
        for result in fold.test_results
    ]


def _compare_predictions(row: LeaderboardRow, path: Path) -> dict[str, Any]:
    packed, refitted = read_predictions(row.scores.predictions_path), read_predictions(path)
    record: dict[str, Any] = {"ranking": row.benchmark.id, "title": row.title, "label": row.label}
    for level in packed:
        before, after = (compute_balanced_accuracy(p[level].labels, p[level].is_correct) for p in (packed, refitted))
        record |= {f"{level}_packed": before, f"{level}_refit": after, f"{level}_difference": after - before}
    is_same = packed["clip"].probabilities.argmax(1) == refitted["clip"].probabilities.argmax(1)
    return record | {"same_predictions": float(np.mean(is_same)), "share_of_epochs": row.completed_fraction}


def _get_refit_path(workspace: Workspace, refit: Refit) -> Path:
    return workspace.get_score_cache_path(f"refit-{refit.plan.study.key.id}-{refit.repeat:d}", ".parquet")


def refit_rows(
    workspace: Workspace, data: str | Path, *, address: str | None, trust_code: bool, progress: Progress
) -> list[dict[str, Any]]:
    """Refit and test every row that can be trained, and return a comparison per row. No result is added.

    Args:
        workspace: An extracted archive.
        data: A data set with the rows' recordings.
        address: A Ray cluster, or None for this machine.
        trust_code: Whether to run the source of custom models. Without it, their rows are skipped.
        progress: Receives progress updates, and a note for each row that is skipped.
    """
    planner, planned_rows = RowPlanner(workspace, data, progress), list[tuple[LeaderboardRow, Sequence[Refit]]]()
    labels_by_cause = defaultdict(list)
    for row in build_leaderboard(workspace):
        try:
            planned_rows.append((row, _plan_row(row, planner, trust_code, progress)))
        except UserError as error:
            labels_by_cause[str(error)].append(row.label)
    notes = [f"{', '.join(dict.fromkeys(labels))} is not refit: {cause}" for cause, labels in labels_by_cause.items()]
    if not planned_rows:
        raise UserError("\n".join([f"The tables are in {workspace.root}, but no row can be refit.", *notes]))
    for note in notes:
        progress.note(note)
    # A study is shared by the rows that have its fold.
    refits = {_get_refit_path(workspace, refit): refit for _, row_refits in planned_rows for refit in row_refits}
    with open_runner(address, len(refits), progress) as runner:
        for refit, result in run_refits(runner, list(refits.values()), "Refit and test", progress):
            write_bytes(_get_refit_path(workspace, refit), refit.serialize_predictions(result))
    records = []
    for row, row_refits in planned_rows:
        path = workspace.get_score_cache_path(f"refit-{row.scores.cache_key}", ".parquet")
        write_bytes(path, concat_predictions([_get_refit_path(workspace, refit) for refit in row_refits]))
        records.append(_compare_predictions(row, path))
    return records
