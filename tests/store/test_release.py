"""A workspace and bundles that a release's own code wrote from raw files open with the same results."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from gaitbench import api
from gaitbench.store.workspace import Workspace
from tests.support import ROOT, assert_one_run_per_trial, list_mlflow_runs, read_trial_files

RELEASE_COMMIT = "7f48b83"


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    source, directory = tmp_path_factory.mktemp("release-source"), tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE_COMMIT], capture_output=True)
    if archive.returncode:
        pytest.skip(f"The clone lacks commit {RELEASE_COMMIT}")
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    shutil.copy(source / "examples/my_model.py", directory)
    shutil.copy(source / "searchspaces/cpu.yaml", directory)
    command = [sys.executable, Path(__file__).with_name("write_release_workspace.py"), source]
    subprocess.run(command, cwd=directory, env=os.environ | {"PYTHONPATH": str(source / "platform")}, check=True)
    return directory


@pytest.fixture
def expected(release_directory):
    shutil.copytree(release_directory, ".", dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_text())


def test_bundles_give_the_same_predictions(expected):
    for row, predictions in zip(expected["rows"], expected["predictions"], strict=True):
        bundle = api.load(row["bundle"], trust_code=True)
        actual = api.predict(bundle, [prediction["file"] for prediction in predictions])
        for name in ("predicted", "known", "threshold"):
            assert actual[name].to_list() == [prediction[name] for prediction in predictions]
        assert actual["match"].to_list() == pytest.approx([prediction["match"] for prediction in predictions], abs=1e-4)


def assert_rows_are_unchanged(workspace, expected):
    """IDs and paths differ. So do `times_tested`, which the release let go stale, and the recomputed statistics."""
    changed_fields = r"id|ranking|predictions|bundles?|times_tested|tied_with|.*_(p|low|high)"
    rows, expected_rows = (
        sorted(rows, key=lambda row: row["tests"]) for rows in (api.leaderboard(workspace).to_dicts(), expected["rows"])
    )
    assert len(rows) == 4
    for row, expected_row in zip(rows, expected_rows, strict=True):
        for name, value in expected_row.items():
            if not re.fullmatch(changed_fields, name):
                assert row[name] == (pytest.approx(value) if type(value) is float else value), name
        assert (
            pl.read_parquet(row["predictions"])
            .drop("recording_id", "group")
            .equals(pl.read_parquet(expected_row["predictions"]))
        )
    assert api.trials(workspace).to_dicts() == expected["trials"]


def test_rows_and_trials_are_unchanged(expected):
    assert_rows_are_unchanged("workspace", expected)
    [audit] = map(json.loads, map(Path.read_text, Path("workspace/audits").iterdir()))
    assert audit["verdict"][0] in api.report("workspace").read_text()
    assert_one_run_per_trial(Path("workspace").absolute())
    assert len(list_mlflow_runs(Path("workspace").absolute(), "leaderboard")) == 4


def test_searches_resume_with_no_trial_repeated(expected, in_process, without_mlflow, caplog):
    options = {"data": "data", "clip": "1s", "workspace": "workspace", "storage": "storage"}
    assert api.benchmark_plan("suite.yaml", folds=[1, 2], **options)["trials_done"].sum() == 0
    assert "read it in an earlier way" in caplog.text
    options["read"] = api.ReadOptions(level_reference="peak")  # The release's signal chain.
    suite = json.loads(Path("suite.yaml").read_text())
    suite["entries"][1]["space"] = "cpu.yaml"  # The release's default space, which this entry's settings override.
    Path("suite.yaml").write_text(json.dumps(suite))
    trial_files = read_trial_files(Path("workspace"))
    api.benchmark("suite.yaml", folds=[1, 2], **options)
    api.train("gaitnet", "gaitnet.json", test=True, protocol="open-set", seed=1, **options)
    assert_rows_are_unchanged("workspace", expected)
    api.pull("storage", "from-upgraded-storage/workspace")
    assert_rows_are_unchanged("from-upgraded-storage/workspace", expected)

    api.benchmark("suite.yaml", "gaitnet", folds=[1, 2], trials=3, **options)
    assert trial_files.items() < read_trial_files(Path("workspace")).items()
    assert len(api.trials("workspace")) == len(trial_files) + 2
    rows = api.train("gaitnet", "gaitnet.json", test=True, folds=[1, 2], **options).rows
    assert len(rows) == 4 and rows["ranking"].n_unique() == 1  # A new experiment is ranked with the migrated ones.


def test_storage_of_the_release_can_be_pulled(expected):
    api.pull("storage", "pulled/workspace")
    assert_rows_are_unchanged("pulled/workspace", expected)


def test_read_only_workspace_is_viewed_without_changing_it(expected, monkeypatch):
    root, access = Path("workspace").absolute(), os.access
    contents = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != root and access(path, mode))  # Root may write.
    assert_rows_are_unchanged("workspace", expected)
    assert contents == {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


MIGRATE_UNTIL_KILLED = """
import itertools, os, signal, sys
from gaitbench.store.workspace import Workspace

def replace_unless_killed(source, target, replace=os.replace, counter=itertools.count()):
    if next(counter) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)

os.replace = replace_unless_killed
Workspace.open(sys.argv[1])
"""


def read_records(root):
    paths = (
        path for name in ("studies", "tests", "experiments", "audits") for path in Path(root, name).rglob("[!.]*.*")
    )
    return {path.relative_to(root): path.read_bytes() for path in paths}


def test_migration_survives_sigkill_before_every_write(expected):
    ignore_copies = shutil.ignore_patterns("cache", "mlflow*")
    migrated = Workspace.open(shutil.copytree("workspace", "migrated", ignore=ignore_copies))
    for write_count in itertools.count():
        root = shutil.copytree("workspace", f"killed-{write_count}", ignore=ignore_copies)
        status = subprocess.run([sys.executable, "-c", MIGRATE_UNTIL_KILLED, root, str(write_count)]).returncode
        assert read_records(Workspace.open(root).root) == read_records(migrated.root)
        if status != -signal.SIGKILL:
            break
    assert status == 0 and write_count > 20


def test_row_that_mixed_two_experiments_is_separated(expected):
    [row_path] = (
        path for path in Path("workspace").glob("leaderboard/*/row.json") if '"label": "tcn"' in path.read_text()
    )
    study_path = Path("workspace/studies", json.loads(row_path.read_text())["studies"][1], "study.json")
    study_path.write_text(json.dumps(json.loads(study_path.read_text()) | {"seed": 5}))
    assert api.leaderboard("workspace").filter(model="tcn")["folds", "seed"].rows() == [([1], 0), ([2], 5)]
