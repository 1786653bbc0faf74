"""One MLflow experiment, and one workspace's runs and views in it."""

import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gaitbench.reporting.mlflow_descriptions import DESCRIPTION_TAG
from gaitbench.reporting.mlflow_store import prepare_local_store
from gaitbench.store.workspace import Workspace

# By default, MLflow retries a request to an unreachable server for minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

GENERATED_DESCRIPTION_TAG = "mlflow.gaitbench.description"
"""MLflow's UI hides a tag with this prefix."""


def to_milliseconds(time_s: float) -> int:
    return round(time_s * 1000)


def build_metrics(values: Mapping[str, float], time_s: float | None = None, step: int = 0) -> list[Any]:
    return [Metric(name, float(value), to_milliseconds(time_s or time.time()), step) for name, value in values.items()]


class MlflowExperiment:
    """Is created if necessary, on the server at `tracking_uri`, or if that is None in the workspace's database."""

    def __init__(self, name: str, workspace: Workspace, tracking_uri: str | None) -> None:
        for logger_name in ("mlflow", "alembic"):
            logging.getLogger(logger_name).setLevel(logging.ERROR)
        self._workspace_id = workspace.id
        self.client = MlflowClient(tracking_uri or prepare_local_store(workspace))
        experiment = self.client.get_experiment_by_name(name)
        if not experiment:
            location = None if tracking_uri else (workspace.mlflow_artifact_directory / name).as_uri()
            # Without this tag, the UI opens on its pages for language models.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            experiment = self.client.get_experiment(self.client.create_experiment(name, location, tags))
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        self.id = str(experiment.experiment_id)
        self.tags: dict[str, str] = dict(experiment.tags)

    def reload_tags(self) -> None:
        """Users and other workspaces also change them."""
        self.tags = dict(self.client.get_experiment(self.id).tags)

    def set_tag(self, name: str, value: str) -> None:
        if self.tags.get(name) != value:
            self.client.set_experiment_tag(self.id, name, value)
            self.tags[name] = value

    def delete_tag(self, name: str) -> None:
        self.client.delete_experiment_tag(self.id, name)
        del self.tags[name]

    def set_description(self, text: str) -> None:
        """Replace the text that was set last time by `text`, and keep what users have added."""
        description, old_text = self.tags.get(DESCRIPTION_TAG, ""), self.tags.get(GENERATED_DESCRIPTION_TAG, "")
        if old_text and old_text in description:
            description = description.replace(old_text, text)
        elif text not in description:
            description = f"{text}\n\n{description}".rstrip()
        self.set_tag(DESCRIPTION_TAG, description)
        self.set_tag(GENERATED_DESCRIPTION_TAG, text)

    def load_runs(self, **tags: str) -> dict[str, Any]:
        """Return this workspace's runs with `tags`, by key, and delete those whose writing was interrupted."""
        tags["workspace"] = self._workspace_id
        # The values are hashes and fixed words, so they need no escaping.
        query = " AND ".join(f"tags.`gaitbench.{name}` = '{value}'" for name, value in tags.items())
        page = self.client.search_runs([self.id], query)
        runs = list(page)
        while page.token:
            page = self.client.search_runs([self.id], query, page_token=page.token)
            runs += page
        for run in runs:
            if run.info.status == "RUNNING":
                self.client.set_terminated(run.info.run_id, "KILLED")
                self.client.delete_run(run.info.run_id)
        return {run.data.tags["gaitbench.key"]: run for run in runs if run.info.status != "RUNNING"}

    def create_run(
        self,
        name: str,
        *,
        tags: Mapping[str, str],
        params: Mapping[str, Any],
        metrics: Sequence[Metric] = (),
        status: str = "FINISHED",
        interval_s: tuple[float, float] | None = None,
        log_details: Callable[[str], None] | None = None,
    ) -> Run:
        """Write a whole run. It is RUNNING until the last step, which is how an interrupted one is recognised.

        Args:
            name: The run's name.
            tags: They include `gaitbench.key`, which `load_runs` returns the run under.
            params: They are converted to text.
            metrics: From `build_metrics`.
            status: MLflow's final status.
            interval_s: The start and the end, in Unix time. The default is now.
            log_details: Is called with the run's ID, to log what needs it.
        """
        start_ms, end_ms = map(to_milliseconds, interval_s or (time.time(), time.time()))
        run = self.client.create_run(self.id, start_ms, {**tags, "gaitbench.workspace": self._workspace_id}, name)
        self.client.log_batch(run.info.run_id, metrics, [Param(key, str(value)) for key, value in params.items()])
        if log_details:
            log_details(run.info.run_id)
        self.client.set_terminated(run.info.run_id, status, end_ms)
        return run

    def update_run(self, run_id: str, metrics: Mapping[str, float], tags: Mapping[str, str]) -> None:
        if metrics or tags:
            self.client.log_batch(run_id, build_metrics(metrics), tags=[RunTag(*item) for item in tags.items()])
