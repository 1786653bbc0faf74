"""Writes the leaderboard to MLflow. Each step is idempotent, so the next call completes an interrupted one."""

import shutil
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gaitbench.evaluation.leaderboard import build_leaderboard, group_by_ranking
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.hashing import compute_hash
from gaitbench.reporting.columns import Ranking
from gaitbench.reporting.confusion import list_confused_pairs, read_confusion_matrix
from gaitbench.reporting.mlflow_descriptions import DESCRIPTION_TAG, describe_leaderboard, describe_row
from gaitbench.reporting.mlflow_experiment import MlflowExperiment, build_metrics
from gaitbench.reporting.mlflow_fields import VIEW_TAG, get_row_metrics, get_row_params, get_row_tags
from gaitbench.reporting.mlflow_searches import SearchWriter
from gaitbench.reporting.mlflow_store import LEADERBOARD_EXPERIMENT
from gaitbench.reporting.mlflow_views import (
    VIEW_TAG_PREFIX,
    build_ranking_views,
    build_run_url,
    build_view_key,
    build_view_url,
)
from gaitbench.store.workspace import Workspace

PYFUNC_LOADER_MODULE = "gaitbench.api.pyfunc"
ROW_RUN_VERSION = 2
"""Raise it when a row's parameters, description or artifacts change. Existing runs are then replaced."""
CONFUSION_FILE = "confusion.png"
MIXED_VIEW_TAG = f"{VIEW_TAG_PREFIX}ranked"
"""Release 0.1.0 stored a view that sorted all rankings together."""


def _compute_row_revision(row: LeaderboardRow) -> str:
    """Hash what determines a run's parameters and artifacts. A test's number is reused once tests/ is deleted."""
    results = [(result.number, result.fit.started_at) for result in row.test_results]
    return compute_hash(ROW_RUN_VERSION, row.label, results)


def _write_models(row: LeaderboardRow, run_id: str, directory: Path) -> None:
    from mlflow.models import Model

    model_names = [
        f"model-fold{fold.study.fold}-repeat{result.repeat}" for fold in row.folds for result in fold.test_results
    ]
    model_names[0] = "model"
    for name, bundle_directory in zip(model_names, row.bundle_directories, strict=True):
        model = Model(name, run_id).add_flavor("python_function", loader_module=PYFUNC_LOADER_MODULE)
        model_directory = shutil.copytree(bundle_directory, directory / name)
        model_directory.chmod(0o700)  # copytree also copies the mode of a read-only bundle.
        model.save(model_directory / "MLmodel")


class LeaderboardWriter:
    """Keeps a run per leaderboard row, and a view per ranking."""

    def __init__(self, workspace: Workspace, tracking_uri: str | None) -> None:
        self._workspace = workspace
        self._experiment = MlflowExperiment(LEADERBOARD_EXPERIMENT, workspace, tracking_uri)
        self.searches = SearchWriter(workspace, tracking_uri)

    def _log_row_details(self, row: LeaderboardRow, view_key: str, run_id: str) -> None:
        from gaitbench.reporting.charts import render_chart
        from gaitbench.reporting.person_charts import build_confusion_chart

        counts, experiment = read_confusion_matrix(row), self._experiment
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, CONFUSION_FILE).write_bytes(render_chart(build_confusion_chart(row, counts), "png"))
            _write_models(row, run_id, Path(directory))
            experiment.client.log_artifacts(run_id, directory)
        experiment.client.log_artifact(run_id, str(row.scores.predictions_path), "predictions")
        description = describe_row(
            row,
            ranking_url=build_view_url(experiment.id, view_key),
            confusion_url=build_run_url(experiment.id, run_id, f"artifacts/{CONFUSION_FILE}"),
            links_by_fold=[self.searches.prepare_links(fold.study, fold.tested_trial) for fold in row.folds],
            confused_pairs=list_confused_pairs(row.scores.people, counts),
        )
        experiment.update_run(run_id, {}, {DESCRIPTION_TAG: description})

    def _create_row_run(self, row: LeaderboardRow, ranking: Ranking) -> None:
        view_key = build_view_key(self._workspace.id, row.benchmark.id)
        identity_tags = {
            "gaitbench.kind": "row",
            "gaitbench.key": row.experiment.id,
            "gaitbench.tests": str([result.number for result in row.test_results]),
            "gaitbench.revision": _compute_row_revision(row),
            VIEW_TAG: view_key,
        }
        last_fit = row.test_results[-1].fit
        self._experiment.create_run(
            row.label,
            tags=identity_tags | get_row_tags(row, ranking),
            params=get_row_params(row),
            metrics=build_metrics(get_row_metrics(row)),
            interval_s=(last_fit.started_at, last_fit.started_at + last_fit.duration_s),
            log_details=partial(self._log_row_details, row, view_key),
        )

    def _update_row_run(self, row: LeaderboardRow, ranking: Ranking, run: Any) -> None:
        metrics = {name: value for name, value in get_row_metrics(row).items() if run.data.metrics.get(name) != value}
        tags = {name: value for name, value in get_row_tags(row, ranking).items() if run.data.tags.get(name) != value}
        self._experiment.update_run(run.info.run_id, metrics, tags)

    def _sync_views(self, rows: Sequence[LeaderboardRow]) -> None:
        experiment = self._experiment
        experiment.reload_tags()
        views = {VIEW_TAG_PREFIX + view.key: view for view in build_ranking_views(self._workspace.id, rows)}
        own_prefix = VIEW_TAG_PREFIX + build_view_key(self._workspace.id, "")
        for name in experiment.tags.keys() - views.keys():
            if name == MIXED_VIEW_TAG or name.startswith(own_prefix):
                experiment.delete_tag(name)
        for name, view in views.items():
            experiment.set_tag(name, view.serialize())
        experiment.set_description(describe_leaderboard(experiment.id, experiment.tags))

    def sync_rows(self) -> None:
        """MLflow's parameters are immutable, so a new revision of a row replaces its run."""
        rows = build_leaderboard(self._workspace)
        revisions = {row.experiment.id: _compute_row_revision(row) for row in rows}
        current_runs = {}
        for key, run in self._experiment.load_runs(kind="row").items():
            if key in revisions and run.data.tags.get("gaitbench.revision") == revisions[key]:
                current_runs[key] = run
            else:
                self._experiment.client.delete_run(run.info.run_id)
        for ranking in group_by_ranking(rows):
            for row in ranking:
                if row.experiment.id in current_runs:
                    self._update_row_run(row, ranking, current_runs[row.experiment.id])
                else:
                    self._create_row_run(row, ranking)
        self._sync_views(rows)
