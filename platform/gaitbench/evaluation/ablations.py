"""Ablations: refits of a leaderboard row's best settings, each with one setting changed.

Each refit is stored as the test result of a study that belongs to no experiment. It therefore counts as a use of the
test set and is in the history, but is no row of a ranking.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gaitbench.evaluation.accuracy import Accuracy, describe_accuracies
from gaitbench.evaluation.rows import FoldResult, LeaderboardRow
from gaitbench.evaluation.scores import ResultScores, load_cached_json, load_scores
from gaitbench.hashing import compute_hash
from gaitbench.store.keys import ExperimentKey
from gaitbench.store.records import Settings, TestResult, select_current_results
from gaitbench.store.workspace import Workspace

Change = Mapping[str, Any]
"""One setting with its new value. It is empty for the unchanged refit."""


@dataclass(frozen=True, kw_only=True)
class Ablation:
    label: str
    title: str
    """The ranking's."""
    records: list[dict[str, Any]]
    """One per variant, under public names. The first is the unchanged refit."""


def get_trained_settings(result: TestResult) -> Settings:
    """Return the settings of `result`, with only the epochs that its time limit let it run."""
    if not result.fit.is_truncated:
        return result.settings
    from gaitbench.training.hyperparameters import TrainingHyperparameters  # It imports torch.

    epochs = TrainingHyperparameters.from_settings(result.settings).epochs
    return result.settings | {"epochs": epochs * result.fit.completed_fraction}


def _format_value(value: Any) -> str:
    return f"{value:g}" if type(value) is float else str(value)


def describe_change(change: Change) -> str:
    """Return `change` as SETTING=VALUE, or "unchanged"."""
    return next((f"{name}={_format_value(value)}" for name, value in change.items()), "unchanged")


def make_ablation_key(fold: FoldResult, change: Change) -> ExperimentKey:
    """Return the key of the study that refits the best settings of `fold` with `change`."""
    key, settings = fold.study.key, get_trained_settings(fold.test_results[0]) | dict(change)
    space = {name: [value] for name, value in settings.items()}
    return replace(key, label=f"{key.label} (ablation, {describe_change(change)})", space=space, ablation=change)


def _compare_with_unchanged(workspace: Workspace, scores: Sequence[ResultScores]) -> dict[str, list[float]]:
    """Return the p-values of each of `scores[1:]` against `scores[0]`, with Holm's correction for those tests."""

    def compute_p_values() -> dict[str, list[float]]:
        from gaitbench.evaluation.comparisons import compute_p_value_matrices
        from gaitbench.evaluation.statistics import adjust_holm

        pairs = [compute_p_value_matrices([scores[0].predictions_path, other.predictions_path]) for other in scores[1:]]
        return {name: adjust_holm([matrices[name][0][1] for matrices in pairs]).tolist() for name in pairs[0]}

    return load_cached_json(workspace, compute_hash("ablation", [s.cache_key for s in scores]), compute_p_values)


def _build_records(
    workspace: Workspace, row: LeaderboardRow, variants: Sequence[tuple[Change, list[TestResult]]]
) -> list[dict[str, Any]]:
    scores = [load_scores(workspace, results, is_open_set=False) for _, results in variants]
    p_values, records = _compare_with_unchanged(workspace, scores), []
    for index, ((change, _), variant_scores) in enumerate(zip(variants, scores, strict=True)):
        setting, recording, clip = next(iter(change), None), variant_scores.recording, variant_scores.clip
        originals = [_format_value(values[setting]) for values in row.settings if setting and setting in values]
        records.append(
            {
                "ranking": row.benchmark.id,
                "title": row.title,
                "label": row.label,
                "change": describe_change(change),
                "original": "/".join(dict.fromkeys(originals)) or None,
                **describe_accuracies(Accuracy.from_scores(recording), Accuracy.from_scores(clip)),
                "recording_difference": recording.balanced_accuracy - scores[0].recording.balanced_accuracy,
                "clip_difference": clip.balanced_accuracy - scores[0].clip.balanced_accuracy,
                "recording_p": p_values["recording_cohort"][index - 1] if index else None,
                "clip_p": p_values["clip_cohort"][index - 1] if index else None,
            }
        )
    return records


def build_ablations(workspace: Workspace, rows: Sequence[LeaderboardRow]) -> list[Ablation]:
    """Return the ablation of each of `rows` that has one. Those of settings that are no longer the best are omitted."""
    keys = [study.key for study in workspace.list_studies() if study.key.ablation is not None]
    if not keys:
        return []
    changes = {describe_change(key.ablation): key.ablation for key in keys if key.ablation}
    results_by_study = defaultdict(list)
    for result in workspace.list_test_results():
        results_by_study[result.study_id].append(result)
    ablations = []
    for row in rows:
        variants = []
        for change in [{}, *(changes[description] for description in sorted(changes))]:
            by_fold = [
                select_current_results(results_by_study[make_ablation_key(fold, change).id]) for fold in row.folds
            ]
            if all(results.keys() >= set(range(row.repeat_count)) for results in by_fold):
                variants.append(
                    (change, [results[repeat] for results in by_fold for repeat in range(row.repeat_count)])
                )
        if len(variants) > 1 and not variants[0][0]:
            ablations.append(
                Ablation(label=row.label, title=row.title, records=_build_records(workspace, row, variants))
            )
    return ablations
