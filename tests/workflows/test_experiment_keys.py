"""Results of different experiments and benchmarks never mix."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gaitbench import api
from tests.support import RATE_HZ, ROOT, list_mlflow_runs, write_dataset, write_manifest

pytestmark = pytest.mark.usefixtures("in_process")
TINY = {"units": 16, "layers": 1, "epochs": 4, "batch_size": 16, "learning_rate": 0.02}
GRID = {"frame_rate_hz": RATE_HZ, "velocity_step_mps": 0.25}
WORKSPACE = Path("gaitbench-workspace")


def run_search(settings=TINY, data="data", **options):
    Path("space.yaml").write_text(str(settings))
    return api.search("gaitnet", "space.yaml", data=data, clip="1s", trials=1, **options)


def test_arrays_of_one_file_are_separate_recordings(without_mlflow):
    rng, rows = np.random.default_rng(0), []
    Path("data").mkdir()
    for person in range(12):
        arrays = {name: rng.normal(size=(16, 1)) * 3 + rng.normal(size=(16, 100)) for name in "abc"}
        np.savez(f"data/{person}.npz", **arrays)
        rows += [{"file": f"{person}.npz", "person": person, "variable": name} | GRID for name in arrays]
    write_manifest("data", rows)
    [row] = run_search(folds=[1, 2, 3]).to_dicts()
    assert row["recording_accuracy"] < 0.3 and row["times_tested"] == 1
    assert pl.read_parquet(row["predictions"])["recording_id"].n_unique() == 36


def test_another_seed_or_space_is_another_row(without_mlflow):
    write_dataset("data")
    [first] = run_search(folds=[1, 2]).to_dicts()
    run_search(folds=[1, 2], seed=1)
    run_search(TINY | {"units": 8}, folds=[2])
    rows = api.leaderboard().filter(ranking=first["ranking"])
    assert sorted(rows["label"]) == ["gaitnet (seed 0)", "gaitnet (seed 1)"]
    assert rows.filter(seed=0)["tests", "settings"].rows() == [(first["tests"], first["settings"])]
    assert len(api.leaderboard()) == 3


def test_open_set_seeds_that_test_different_people_are_ranked_apart(without_mlflow):
    write_dataset("data", list("abcdefgh"))
    api.train("gaitnet", TINY, test=True, data="data", clip="1s", protocol="open-set", seed=0)
    api.train("gaitnet", TINY | {"units": 8}, test=True, data="data", clip="1s", protocol="open-set", seed=1)
    rows = api.leaderboard()
    assert rows["people"].n_unique() == rows["ranking"].n_unique() == 2
    assert rows["recording_p"].to_list() == ["{}", "{}"]


def test_directories_of_one_name_have_different_ranking_tags():
    run_search(data=write_dataset("first/data"))
    run_search(data=write_dataset("second/data", people_differ=False))
    assert len({run.data.tags["ranking"] for run in list_mlflow_runs(WORKSPACE.absolute(), "leaderboard")}) == 2


def test_changed_installed_model_starts_a_new_study(without_mlflow, tmp_path):
    source = (ROOT / "examples/my_model.py").read_text()
    Path("lab_models.py").write_text(source)
    Path("lab-1.dist-info").mkdir()
    Path("lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    Path("lab-1.dist-info/entry_points.txt").write_text("[gaitbench.models]\nlabnet = lab_models:MyNet\n")
    Path("suite.yaml").write_text("trials: 1\nentries: [{model: labnet, space: null, settings: {epochs: 1}}]")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        patch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
        api.benchmark("suite.yaml", data=write_dataset("data"))
        assert api.benchmark_plan("suite.yaml", data="data")["trials_done"].to_list() == [1]
        Path("lab_models.py").write_text(source.replace(".mean(2)", ".amax(2)"))
        script = "from gaitbench import api; print(api.benchmark_plan('suite.yaml', data='data')['trials_done'][0])"
        assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n"


def test_changed_reader_starts_a_new_study(without_mlflow, monkeypatch):
    run_search(data=write_dataset("data"))
    monkeypatch.setattr("gaitbench.data.cache.SpectrogramCache.get_preprocessing_version", lambda *_: 99)
    run_search()
    assert len(api.trials()) == api.leaderboard()["ranking"].n_unique() == 2


def test_train_without_budget_does_not_reuse_a_truncated_fit(without_mlflow):
    options = {"data": write_dataset("data"), "clip": "1s"}
    settings = TINY | {"epochs": 600}
    assert api.train("gaitnet", settings, budget="0.1s", **options).validated["share_done"][0] < 1
    assert api.train("gaitnet", settings, **options).validated["share_done"][0] == 1


def test_rows_follow_the_stored_facts(without_mlflow):
    options = {"data": write_dataset("data"), "clip": "1s"}
    run_search()
    api.train("gaitnet", TINY, test=True, **options)
    api.audit("gaitnet", TINY, **options)
    assert api.leaderboard()["times_tested"].to_list() == [3, 3]
    assert sorted(api.leaderboard(history=True).filter(pl.len().over("test_set") == 3)["kind"]) == [
        "audit",
        "test",
        "test",
    ]
    shutil.rmtree(WORKSPACE / "tests")
    assert api.leaderboard().is_empty()
