"""Derives the leaderboard from the stored facts: one row per experiment, and one ranking per benchmark."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gaitbench.evaluation.rows import FoldResult, LeaderboardRow, PValues
from gaitbench.evaluation.scores import load_cached_json, load_scores
from gaitbench.hashing import compute_hash
from gaitbench.store.keys import ExperimentKey
from gaitbench.store.records import select_current_results
from gaitbench.store.workspace import Workspace


def _build_unranked_rows(workspace: Workspace) -> Iterator[LeaderboardRow]:
    """Yield a row for each experiment that has a test result on every fold."""
    # A running command stores a study before its results, so reading in the opposite order finds each result's study.
    results_by_study = defaultdict(list)
    for result in workspace.list_test_results():
        results_by_study[result.study_id].append(result)
    studies = {study.key.id: study for study in workspace.list_studies() if study.id in results_by_study}
    use_counts = Counter(
        (s.key.model, result.test_set_id) for s in studies.values() for result in results_by_study[s.id]
    )
    use_counts.update((audit.model, set_id) for audit in workspace.list_audits() for set_id in audit.test_set_ids)
    trials_by_study = {study.id: workspace.list_trials(study) for study in studies.values()}
    for experiment in workspace.list_experiments():
        key_ids = [experiment.select_fold(fold).id for fold in experiment.benchmark.folds]
        if not studies.keys() >= set(key_ids):
            continue
        fold_studies = [studies[key_id] for key_id in key_ids]
        current = [list(select_current_results(results_by_study[study.id]).values()) for study in fold_studies]
        repeat_count = min(map(len, current))
        folds = [
            FoldResult(study=study, trials=trials_by_study[study.id], test_results=results[:repeat_count])
            for study, results in zip(fold_studies, current, strict=True)
        ]
        shown_results = [result for fold in folds for result in fold.test_results]
        yield LeaderboardRow(
            experiment=experiment,
            folds=folds,
            scores=load_scores(workspace, shown_results, experiment.benchmark.protocol == "open-set"),
            bundle_directories=list(map(workspace.get_bundle_directory, shown_results)),
            test_set_use_count=max(use_counts[experiment.model, result.test_set_id] for result in shown_results),
            label=experiment.label,
        )


def group_by_ranking(rows: Iterable[LeaderboardRow]) -> list[list[LeaderboardRow]]:
    rankings = defaultdict(list)
    for row in rows:
        rankings[row.benchmark.id].append(row)
    return list(rankings.values())


def _describe_experiment(experiment: ExperimentKey) -> dict[str, str]:
    """Return a phrase for each part of the key in which two rows with one label can differ."""
    return {
        "model": experiment.model,
        "version": f"version {experiment.model_version[:6]}.{experiment.training_version}",
        "space": f"space {compute_hash(experiment.space)[:6]}",
        "seed": f"seed {experiment.seed}",
        "cv": f"cv {experiment.cv or 'off'}",
    }


def _make_labels_unique(ranking: list[LeaderboardRow]) -> list[LeaderboardRow]:
    """Rows that share a label each get a suffix with what differs among them, as in `tcn (seed 1)`."""
    rows = []
    for row in ranking:
        description = _describe_experiment(row.experiment)
        others = [_describe_experiment(other.experiment) for other in ranking if other.label == row.label]
        differences = [text for part, text in description.items() if any(other[part] != text for other in others)]
        rows.append(replace(row, label=f"{row.label} ({', '.join(differences)})") if differences else row)
    counts = Counter(row.label for row in rows)  # A suite may have a label that looks like a suffixed one.
    return [replace(row, label=f"{row.label} {row.experiment.id}") if counts[row.label] > 1 else row for row in rows]


def _rank_rows(workspace: Workspace, rows: list[LeaderboardRow], title: str) -> list[LeaderboardRow]:
    ranking = sorted(
        _make_labels_unique(rows),
        key=lambda row: (-row.scores.recording.balanced_accuracy, -row.scores.clip.balanced_accuracy, row.label),
    )
    max_budget_s = max(row.budget_s for row in ranking)
    ranking = [replace(row, rank=rank, title=title, max_budget_s=max_budget_s) for rank, row in enumerate(ranking, 1)]
    if len(ranking) == 1:
        return ranking

    def compute_matrices() -> dict[str, list[list[float]]]:
        from gaitbench.evaluation.comparisons import compute_p_value_matrices  # It imports polars.

        return compute_p_value_matrices([row.scores.predictions_path for row in ranking])

    matrices = load_cached_json(workspace, compute_hash([row.scores.cache_key for row in ranking]), compute_matrices)

    def get_p_values(row: LeaderboardRow, other: LeaderboardRow) -> PValues:
        return PValues(**{name: matrix[row.rank - 1][other.rank - 1] for name, matrix in matrices.items()})

    return [
        replace(row, p_values={other.label: get_p_values(row, other) for other in ranking if other is not row})
        for row in ranking
    ]


def _get_ranking_order(ranking: list[LeaderboardRow]) -> tuple[object, ...]:
    key = ranking[0].benchmark
    return (
        key.leaky,
        key.simulated,
        key.dataset,
        len(key.people),
        key.protocol,
        key.clip_s,
        key.train_share,
        key.train_recordings or float("inf"),
        key.folds,
        key.id,
    )


def _get_ranking_title(ranking: list[LeaderboardRow]) -> str:
    seeds = {row.experiment.seed for row in ranking}
    title = ranking[0].benchmark.title
    return f"{title}, seed {seeds.pop()}" if len(seeds) == 1 and seeds != {0} else title


def build_leaderboard(workspace: Workspace) -> list[LeaderboardRow]:
    """Return every row, ranking after ranking, ordered by balanced accuracy per recording and then per clip."""
    rankings = sorted(group_by_ranking(_build_unranked_rows(workspace)), key=_get_ranking_order)
    titles = list(map(_get_ranking_title, rankings))
    rows = []
    for ranking, title in zip(rankings, titles, strict=True):
        unique_title = f"{title}, benchmark {ranking[0].benchmark.id[:8]}" if titles.count(title) > 1 else title
        rows += _rank_rows(workspace, ranking, unique_title)
    return rows
