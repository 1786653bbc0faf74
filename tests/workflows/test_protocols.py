"""Whole commands under each kind of protocol."""

import json
from pathlib import Path

import polars as pl
import pytest

from gaitbench import api
from gaitbench.errors import TrainingFailed
from tests.support import assert_one_run_per_trial, list_mlflow_runs, write_dataset

TINY = {"network_size": "micro", "layers": 2, "epochs": 10, "batch_size": 16}


pytestmark = pytest.mark.usefixtures("in_process")


def test_distinctive_recordings_of_indistinct_people_score_at_chance_unless_clips_are_shuffled(without_mlflow):
    data = write_dataset("data", [f"p{i}" for i in range(20)], people_differ=False)
    [held_out] = api.train("tcn", TINY, test=True, data=data, clip="1s", folds=[1, 2, 3]).rows.to_dicts()
    [leaky] = api.train("tcn", TINY, test=True, data=data, clip="1s", protocol="shuffled-clips").rows.to_dicts()
    assert held_out["clip_accuracy"] < 0.15 and held_out["clip_accuracy_low"] < 1 / 20 and leaky["clip_accuracy"] > 0.9
    assert "LEAKY" in leaky["title"] and api.leaderboard()["rank"].to_list() == [1, 1]


def test_a_suite_runs_on_a_generated_idrad_directory_and_a_rerun_has_nothing_left(without_mlflow):
    data = api.simulate_data("generated", "idrad", people=2, walks=3, duration="4s")
    Path("suite.yaml").write_text(
        "trials: 2\nrepeats: 2\nclip: 1s\non_idrad: {clip: 3s}\n"
        "entries: [{model: cnn2d, settings: {epochs: 2}}, {model: pca-svm}, {model: pca-svm, train_share: 0.8}]"
    )
    rows = api.benchmark("suite.yaml", data=data).to_dicts()
    assert [(r["protocol"], r["simulated"], r["clip_s"], r["repeats"]) for r in rows] == [("given", True, 3, 2)] * 3
    assert set(pl.read_parquet(rows[0]["predictions"])["recording"]) == {f"test/target{n}_003.hdf5" for n in (1, 2)}
    assert set(api.benchmark_plan("suite.yaml", data=data)["trials_left", "refits_left"].rows()) == {(0, 0)}


def test_failed_trials_are_recorded_and_the_search_continues():
    Path("space.yaml").write_text(
        "tcn: {network_size: micro, layers: 2, epochs: 4, optimizer: sgd, learning_rate: [1e6, 0.01], batch_size: 8}\n"
        "lstm: {units: 1000000}"
    )
    with pytest.raises(TrainingFailed, match=r"No trial of lstm.*out-of-memory"):
        api.search("tcn,lstm", "space.yaml", data=write_dataset("data"), trials=2, cv=2)
    workspace = Path("gaitbench-workspace").absolute()
    assert_one_run_per_trial(workspace)
    statuses = {run.data.tags.get("status") for run in list_mlflow_runs(workspace, "searches")}
    assert statuses == {None, "diverged", "completed", "out-of-memory"}
    assert [json.loads(settings)[0]["learning_rate"] for settings in api.leaderboard()["settings"]] == [0.01]
