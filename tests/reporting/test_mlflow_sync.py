import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

from gaitbench.reporting.mlflow_descriptions import DESCRIPTION_TAG
from gaitbench.reporting.mlflow_store import build_database_uri, prepare_local_store
from gaitbench.reporting.mlflow_sync import MlflowSync
from gaitbench.store.workspace import Workspace
from tests.evaluation.workspaces import (
    create_workspace,
    make_benchmark,
    make_experiment,
    save_experiment_results,
    save_stopped_trials,
)

EXIT_DURING_TABLE_CREATION = """
import os
from gaitbench.reporting.mlflow_sync import MlflowSync
from gaitbench.store.workspace import Workspace
import sqlalchemy

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def exit_process(connection, cursor, statement, *_):
    if "CREATE TABLE datasets" in statement:
        os._exit(9)

MlflowSync(Workspace.open("gaitbench-workspace"), None).sync_workspace()
"""


@pytest.fixture
def workspace():
    workspace = create_workspace()
    save_experiment_results(workspace, make_experiment())
    return workspace


def create_client(workspace):
    return MlflowClient(build_database_uri(workspace.mlflow_database_path))


def list_runs(workspace, experiment="leaderboard"):
    client = create_client(workspace)
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def list_view_tags(workspace, experiment="leaderboard"):
    return [name for name in create_client(workspace).get_experiment_by_name(experiment).tags if "ViewState" in name]


def sync_and_list_runs(workspace):
    MlflowSync(workspace, None).sync_workspace()
    return list_runs(workspace)


def test_sync_completes_after_a_kill_during_table_creation(workspace):
    assert subprocess.run([sys.executable, "-c", EXIT_DURING_TABLE_CREATION]).returncode == 9
    [run] = sync_and_list_runs(workspace)
    assert (run.info.status, run.data.params["model"]) == ("FINISHED", "tcn")
    assert (run.data.params["held_out"], run.data.tags["chance"]) == ("a recording", "0.143")
    assert not {"chance", "rank", "seed", "hop_s", "train_share", "trials", "times_tested"} & run.data.metrics.keys()
    assert sorted(run.data.tags["gaitbench.kind"] for run in list_runs(workspace, "searches")) == ["search", "trial"]


def test_ranking_tag_identifies_the_benchmark_across_workspaces(workspace):
    sync_and_list_runs(workspace)
    for name, content in (("same", "recordings"), ("different", "other recordings")):
        other = create_workspace(name)
        save_experiment_results(other, make_experiment(name, make_benchmark(content=content)))
        MlflowSync(other, build_database_uri(workspace.mlflow_database_path)).sync_workspace()
    tags = {run.data.params["model"]: run.data.tags["ranking"] for run in sync_and_list_runs(workspace)}
    assert tags["tcn"] == tags["same"] != tags["different"] and tags["different"].startswith("lab, 7 people")
    assert len(list_view_tags(workspace)) == 3  # Ranks hold only within a workspace.


def test_run_is_replaced_only_when_its_tests_or_label_change(workspace):
    [original] = sync_and_list_runs(workspace)
    assert [run.info.run_id for run in sync_and_list_runs(workspace)] == [original.info.run_id]
    shutil.rmtree(workspace.root / "tests")
    save_experiment_results(workspace, make_experiment(), margin=20)
    [retested] = sync_and_list_runs(workspace)
    assert retested.info.run_id != original.info.run_id and retested.data.metrics["clip_accuracy"] == 1
    save_experiment_results(workspace, make_experiment(seed=1))
    assert {run.data.params["label"] for run in sync_and_list_runs(workspace)} == {"tcn (seed 0)", "tcn (seed 1)"}
    assert len(list_runs(workspace, "searches")) == 2 + 3


def test_changed_title_updates_the_existing_run():
    workspace = create_workspace()
    save_experiment_results(workspace, make_experiment(seed=1))
    [original] = sync_and_list_runs(workspace)
    save_experiment_results(workspace, make_experiment("dsda"))
    runs = {run.info.run_id: run for run in sync_and_list_runs(workspace)}
    assert "seed 1" in original.data.tags["ranking"] and "seed 1" not in runs[original.info.run_id].data.tags["ranking"]
    assert len({run.data.tags["ranking"] for run in runs.values()}) == 1


def test_runs_without_a_row_are_deleted_and_user_runs_are_kept(workspace):
    [run] = sync_and_list_runs(workspace)
    client, experiment_id = create_client(workspace), run.info.experiment_id
    format_1_tags = {"gaitbench.kind": "row", "gaitbench.key": "0123456789abcdef", "gaitbench.workspace": workspace.id}
    client.set_terminated(client.create_run(experiment_id, tags=format_1_tags).info.run_id)
    client.create_run(experiment_id, run_name="user run")
    shutil.rmtree(workspace.root / "tests")
    assert [run.info.run_name for run in sync_and_list_runs(workspace)] == ["user run"]
    assert not list_view_tags(workspace)


def test_store_of_the_release_gets_views_and_keeps_user_text(workspace):
    save_stopped_trials(workspace, make_experiment(), 1)
    client = MlflowClient(prepare_local_store(workspace))
    old_tags = {"mlflow.sharedViewState.ranked": "{}", "mlflow.sharedViewState.mine": "{}", DESCRIPTION_TAG: "My text"}
    location = workspace.mlflow_artifact_directory
    leaderboard_id = client.create_experiment("leaderboard", (location / "leaderboard").as_uri(), old_tags)
    searches_id, [study] = client.create_experiment("searches"), workspace.list_studies()

    def create_old_run(status, **tags):
        tags = {f"gaitbench.{name}": value for name, value in (tags | {"workspace": workspace.id}).items()}
        run_id = client.create_run(searches_id, tags=tags).info.run_id
        client.set_terminated(run_id, status)
        return run_id

    parent_id = create_old_run("FINISHED", kind="search", key=study.id)
    client.log_metric(parent_id, "trials", 2)
    stopped_id = create_old_run("KILLED", kind="trial", key="1", parent=parent_id)
    sync_and_list_runs(workspace)
    save_experiment_results(workspace, make_experiment(benchmark=make_benchmark(dataset="second", content="other")))
    sync_and_list_runs(workspace)

    assert client.get_run(stopped_id).info.status == "FINISHED" and len(list_runs(workspace, "searches")) == 3 + 2
    assert "All trials" in client.get_run(parent_id).data.tags[DESCRIPTION_TAG]
    assert sorted(name.split(".")[2][:9] for name in list_view_tags(workspace)) == ["gaitbench", "gaitbench", "mine"]
    assert len(list_view_tags(workspace, "searches")) == 2
    description = client.get_experiment(leaderboard_id).tags[DESCRIPTION_TAG]
    assert description.startswith("Latest ranking: [second") and description.endswith("\n\nMy text")
    assert description.count("Latest ranking") == 1


def test_moved_workspace_keeps_artifacts_and_user_tags(workspace):
    [run] = sync_and_list_runs(workspace)
    create_client(workspace).set_tag(run.info.run_id, "comment", "for the paper")
    moved = Workspace.open(workspace.root.rename("moved"))
    [run] = sync_and_list_runs(moved)
    assert run.data.tags["comment"] == "for the paper"
    assert Path.from_uri(run.info.artifact_uri).joinpath("model", "bundle.json").is_file()


@pytest.mark.parametrize("name", ["my%20results", "what? #1 100%"])
def test_special_characters_in_the_path_leave_no_stray_files(name):
    workspace = create_workspace(Path("parent", name))
    save_experiment_results(workspace, make_experiment())
    [run] = sync_and_list_runs(workspace)
    assert Path.from_uri(run.info.artifact_uri).joinpath("confusion.png").is_file()
    assert "model" in [artifact.path for artifact in create_client(workspace).list_artifacts(run.info.run_id)]
    assert [*Path().glob("*"), *Path().glob("*/*")] == [Path("parent"), Path("parent", name)]
    assert {path.name for path in workspace.root.iterdir()} == {
        *(".lock", "workspace.json", "experiments", "studies", "tests", "cache", "mlflow.db", "mlflow-artifacts")
    }
