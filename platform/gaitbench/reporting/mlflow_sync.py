"""Tracks the changes that have not been written to MLflow yet. Importing this module does not import MLflow."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gaitbench.reporting.mlflow_store import REPORT_EXPERIMENT
from gaitbench.store.records import Study, Trial
from gaitbench.store.workspace import Workspace

if TYPE_CHECKING:
    from gaitbench.reporting.mlflow_leaderboard import LeaderboardWriter


class MlflowSync:
    """The caller holds the workspace's write lock. One thread may mark changes while another synchronises."""

    def __init__(self, workspace: Workspace, tracking_uri: str | None) -> None:
        self.workspace, self.tracking_uri = workspace, tracking_uri
        self._writer: LeaderboardWriter | None = None
        self._pending_studies: dict[str, tuple[Study, list[Trial]]] = {}
        self._has_pending_rows = False

    def mark_study_changed(self, study: Study, trials: Sequence[Trial]) -> None:
        """Queue `study`, with all its `trials` so far."""
        self._pending_studies[study.id] = study, list(trials)

    def mark_rows_changed(self) -> None:
        self._has_pending_rows = True

    def _log_report(self, path: Path) -> None:
        from gaitbench.reporting.mlflow_experiment import MlflowExperiment

        experiment = MlflowExperiment(REPORT_EXPERIMENT, self.workspace, self.tracking_uri)
        experiment.load_runs(kind="report")  # It deletes an interrupted upload.
        experiment.create_run(
            path.name,
            tags={"gaitbench.kind": "report", "gaitbench.key": path.name},
            params={},
            log_details=lambda run_id: experiment.client.log_artifact(run_id, str(path)),
        )

    def sync_workspace(self, report: Path | None = None, on_rows_written: Callable[[], None] | None = None) -> None:
        """Write the pending changes. The first call, and the first after a failure, compares the whole workspace.

        Args:
            report: An HTML file to log.
            on_rows_written: Is called once the leaderboard is current. Thousands of trials may still be missing.
        """
        # The import takes seconds, which must not delay a trial.
        from gaitbench.reporting.mlflow_leaderboard import LeaderboardWriter

        writer, self._writer = self._writer, None
        is_full_sync = writer is None
        if writer is None:
            self._pending_studies.clear()
            writer = LeaderboardWriter(self.workspace, self.tracking_uri)
        if is_full_sync or self._has_pending_rows:
            self._has_pending_rows = False
            writer.sync_rows()
        if on_rows_written:
            on_rows_written()
        if is_full_sync:
            writer.searches.sync_missing_trials()
        while self._pending_studies:
            _, (study, trials) = self._pending_studies.popitem()
            writer.searches.sync_study(study, trials)
        if report:
            self._log_report(report)
        self._writer = writer
