"""Writes studies and trials to MLflow. Each step is idempotent, so the next call completes an interrupted one."""

from collections.abc import Sequence
from dataclasses import replace

from gaitbench.reporting.mlflow_descriptions import DESCRIPTION_TAG, SEARCHES_DESCRIPTION, SearchLinks, describe_study
from gaitbench.reporting.mlflow_experiment import MlflowExperiment, build_metrics
from gaitbench.reporting.mlflow_fields import get_study_params
from gaitbench.reporting.mlflow_store import SEARCH_EXPERIMENT
from gaitbench.reporting.mlflow_views import (
    VIEW_TAG_PREFIX,
    build_run_url,
    build_study_view,
    build_view_key,
    build_view_url,
)
from gaitbench.store.records import Study, Trial, rank_completed_trials
from gaitbench.store.workspace import Workspace

TRIAL_COUNT_TAG = "trials"
"""On a study's run. It is set after the trials have been written."""


class SearchWriter:
    """Keeps a run and a view per study, and a child run per trial."""

    def __init__(self, workspace: Workspace, tracking_uri: str | None) -> None:
        self._workspace = workspace
        self._experiment = MlflowExperiment(SEARCH_EXPERIMENT, workspace, tracking_uri)
        self._experiment.set_description(SEARCHES_DESCRIPTION)
        self._study_runs = self._experiment.load_runs(kind="search")
        self._trial_run_ids: dict[str, dict[int, str]] = {}
        """By study ID and trial number."""

    def _build_study_links(self, study: Study) -> SearchLinks:
        view_key = build_view_key(self._workspace.id, study.id)
        return SearchLinks(
            trials=build_view_url(self._experiment.id, view_key),
            charts=build_view_url(self._experiment.id, view_key, as_charts=True),
            best_trial=None,
        )

    def _open_study(self, study: Study) -> str:
        """Write the run, the description and the view of `study` where they are missing, and return the run's ID."""
        if study.id not in self._study_runs:
            self._study_runs[study.id] = self._experiment.create_run(
                study.title,
                tags={"gaitbench.kind": "search", "gaitbench.key": study.id},
                params=get_study_params(study) | {"space": dict(study.key.space)},
            )
        run = self._study_runs[study.id]
        if study.id not in self._trial_run_ids:
            view = build_study_view(self._workspace.id, study, run.info.run_id, run.info.start_time)
            self._experiment.set_tag(VIEW_TAG_PREFIX + view.key, view.serialize())
            if DESCRIPTION_TAG not in run.data.tags:
                description = describe_study(self._build_study_links(study))
                self._experiment.update_run(run.info.run_id, {}, {DESCRIPTION_TAG: description})
            trial_runs = self._experiment.load_runs(parent=run.info.run_id)
            for info in (trial_run.info for trial_run in trial_runs.values()):
                if info.status == "KILLED":  # Release 0.1.0 wrote stopped trials with this status.
                    self._experiment.client.set_terminated(info.run_id, "FINISHED", info.end_time)
            self._trial_run_ids[study.id] = {int(key): trial_run.info.run_id for key, trial_run in trial_runs.items()}
        return str(run.info.run_id)

    def _create_trial_run(self, study: Study, trial: Trial, parent_id: str) -> str:
        fit = trial.fit
        metrics = build_metrics({"duration_s": fit.duration_s})
        for point in fit.curve:
            metrics += build_metrics(point.metrics, fit.started_at + point.elapsed_s, int(point.stage))
        run = self._experiment.create_run(
            f"{study.key.label} trial {trial.number}",
            tags={
                "mlflow.parentRunId": parent_id,
                "gaitbench.kind": "trial",
                "gaitbench.key": str(trial.number),
                "gaitbench.parent": parent_id,
                "status": fit.status,
                "proposed_by": trial.proposed_by,
                "device": fit.device,
                "host": fit.host,
                "parameters": str(fit.parameter_count),
                "error": fit.error[-2000:],
            },
            params=get_study_params(study) | trial.settings,
            metrics=metrics,
            # MLflow shows KILLED with the icon of a failure.
            status="FINISHED" if fit.status in ("completed", "stopped") else "FAILED",
            interval_s=(fit.started_at, fit.started_at + fit.duration_s),
        )
        return str(run.info.run_id)

    def _sync_trial(self, study: Study, trial: Trial) -> str:
        """Write the run of `trial` if it has none, and return its ID."""
        parent_id = self._open_study(study)
        run_ids = self._trial_run_ids[study.id]
        if trial.number not in run_ids:
            run_ids[trial.number] = self._create_trial_run(study, trial, parent_id)
        return run_ids[trial.number]

    def prepare_links(self, study: Study, best_trial: Trial | None) -> SearchLinks:
        """Write what a leaderboard row links to, ahead of the study's other trials, and return the links."""
        self._open_study(study)
        links = self._build_study_links(study)
        if best_trial is None:
            return links
        run_id = self._sync_trial(study, best_trial)
        return replace(links, best_trial=build_run_url(self._experiment.id, run_id, "model-metrics"))

    def sync_study(self, study: Study, trials: Sequence[Trial]) -> None:
        """Write a run for `study`, and a child run for each of its `trials` that has none."""
        run_id = self._open_study(study)
        for trial in trials:
            self._sync_trial(study, trial)
        ranked_trials = rank_completed_trials(trials)
        metrics = {"best_valid_clip_accuracy": ranked_trials[0].score} if ranked_trials else {}
        self._experiment.update_run(run_id, metrics, {TRIAL_COUNT_TAG: str(len(trials))})
        self._experiment.client.set_terminated(run_id)

    def sync_missing_trials(self) -> None:
        """Write each study whose trial count in MLflow differs from that in the workspace."""
        for study in self._workspace.list_studies():
            run = self._study_runs.get(study.id)
            written_count = run.data.tags.get(TRIAL_COUNT_TAG) if run else "0"
            if written_count != str(self._workspace.count_trials(study)):
                self.sync_study(study, self._workspace.list_trials(study))
