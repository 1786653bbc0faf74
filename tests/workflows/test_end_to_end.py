"""One real search, on Ray and MLflow, checked through every view."""

import base64
import csv
import io
import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import ray
from sklearn import metrics

from gaitbench import api
from gaitbench.runtime.tune_executor import TuneExecutor
from gaitbench.training.bundle import load_bundle
from tests import support
from tests.support import SPECIAL_CHARACTERS, invoke_cli, list_mlflow_runs

PEOPLE = (SPECIAL_CHARACTERS, "$x^$", "007", "7", "fold")
MODELS = ["tcn", "dsda", "cnn2d"]


@pytest.fixture(scope="module")
def completed_search(tmp_path_factory):
    directory = tmp_path_factory.mktemp("search")
    options = {
        "data": support.write_dataset(directory / f"={SPECIAL_CHARACTERS}", PEOPLE),
        "workspace": directory / "my workspace",
    }
    options |= {"models": MODELS, "space": support.write_space(directory), "trials": 6, "folds": [1, 2], "clip": "2s"}
    received, submit = [], TuneExecutor.submit

    def record_and_submit(executor, request):
        assert request.refit_data is None
        handles = [handle for split in request.validation_splits for part in split for handle in part.handles]
        received.extend((request.study_id, spectrogram.tobytes()) for spectrogram in ray.get(handles))
        submit(executor, request)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TuneExecutor, "submit", record_and_submit)
        rows = api.search(**options).to_dicts()
    folds = {study_id: fold for row in rows for fold, study_id in zip(row["folds"], row["studies"], strict=True)}
    received = [(folds[study_id], content) for study_id, content in received]
    return SimpleNamespace(**options, options=options, rows=rows, received=set(received))


def test_no_test_recording_reaches_a_trial(completed_search):
    names = {np.load(path).T.tobytes(): path.name for path in completed_search.data.glob("*.npy")}
    table = pl.read_parquet(completed_search.rows[0]["predictions"])
    for fold in (1, 2):
        tested, seen = (
            set(table.filter(fold=fold)["recording"]),
            {names[content] for trial_fold, content in completed_search.received if trial_fold == fold},
        )
        assert tested == {f"p{i}-{fold - 1}.npy" for i in range(5)} and seen == set(names.values()) - tested


def test_rows_follow_from_their_predictions_and_bundles(completed_search):
    assert sorted(row["model"] for row in completed_search.rows) == sorted([*MODELS, "ensemble"])
    for row in json.loads(
        invoke_cli("leaderboard", "--format", "json", "--workspace", completed_search.workspace).stdout
    ):
        trial_count = 2 if row["model"] == "ensemble" else 12
        assert (row["targets"], row["folds"], row["trials"], row["times_tested"]) == (5, [1, 2], trial_count, 1)
        table = pl.read_parquet(row["predictions"])
        assert len(table) == 2 * 5 * 7 and set(table["person"]) == set(PEOPLE)
        assert 0.8 < row["clip_accuracy"] == pytest.approx(metrics.accuracy_score(table["person"], table["predicted"]))
        bundle = load_bundle(row["bundle"])
        stored = table.filter(recording="p0-0.npy").select(pl.col(f"p:{person}") for person in bundle.metadata.people)
        np.testing.assert_allclose(
            bundle.classifier.predict([np.load(completed_search.data / "p0-0.npy").T]), stored, atol=1e-4
        )


def test_mlflow_has_one_finished_run_per_trial_and_row(completed_search):
    support.assert_one_run_per_trial(completed_search.workspace)
    trials = [
        run.data for run in list_mlflow_runs(completed_search.workspace, "searches") if "proposed_by" in run.data.tags
    ]
    assert len(trials) == api.trials(completed_search.workspace).height == 38
    trials = [trial for trial in trials if not trial.tags["mlflow.runName"].startswith("ensemble")]
    assert len(trials) == 36 and sum(trial.tags["proposed_by"] == "tpe" for trial in trials) >= 9
    assert all("learning_rate" in t.params and {"duration_s", "train_loss"} <= t.metrics.keys() for t in trials)
    assert not any("window_size" in trial.params for trial in trials)
    runs = list_mlflow_runs(completed_search.workspace, "leaderboard")
    assert {r.data.params["model"]: r.data.metrics["clip_accuracy"] for r in runs} == {
        r["model"]: r["clip_accuracy"] for r in completed_search.rows
    }
    artifacts = {
        path.name for path in completed_search.workspace.glob(f"mlflow-artifacts/*/{runs[0].info.run_id}/**/*.*")
    }
    assert {"confusion.png", "weights.safetensors", "bundle.json"} <= artifacts


def test_the_same_command_again_does_nothing(completed_search, monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    assert api.search(**completed_search.options).to_dicts() == completed_search.rows
    support.assert_one_run_per_trial(completed_search.workspace)


def test_changed_data_or_a_changed_space_is_a_new_study(completed_search):
    def count_stored_trials(data, space):
        Path("suite.yaml").write_text(f"entries: [{{model: tcn, space: '{space}'}}]")
        return api.benchmark_plan("suite.yaml", data=data, workspace=completed_search.workspace, clip="2s")[
            "trials_done"
        ][0]

    shutil.copytree(completed_search.data, "renamed")
    assert (count_stored_trials("renamed", completed_search.space), count_stored_trials("renamed", "cpu")) == (6, 0)
    np.save("renamed/p0-0.npy", np.load("renamed/p0-0.npy") + 1)
    assert count_stored_trials("renamed", completed_search.space) == 0


def test_names_stay_text_in_every_format(completed_search):
    def format_leaderboard(output_format):
        return invoke_cli("leaderboard", "--format", output_format, "--workspace", completed_search.workspace).stdout

    assert f"={SPECIAL_CHARACTERS}, 5 people" in format_leaderboard("table")
    assert SPECIAL_CHARACTERS in json.loads(format_leaderboard("json"))[0]["people"]
    assert next(csv.DictReader(io.StringIO(format_leaderboard("csv"))))["dataset"] == f"'={SPECIAL_CHARACTERS}"
    assert r"=&lt;b&gt;&amp;\_%, 5 people" in format_leaderboard("markdown")
    assert r"=\textless{}b\textgreater{}\&\_\%, 5 people" in format_leaderboard("latex")


def test_the_report_is_complete_and_self_contained_in_a_browser(completed_search, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((report := api.report(completed_search.workspace)).as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert (
        page.locator("h2[id]").first.inner_text().startswith(f"={SPECIAL_CHARACTERS}") and not page.locator("b").count()
    )
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 400)")
    svgs = [
        base64.b64decode(link.get_attribute("href").partition(",")[2])
        for link in page.locator("a[download$=svg]").all()
    ]
    texts = [[text.strip() for text in ElementTree.fromstring(svg).itertext()] for svg in svgs]
    for title, count in {
        "Confusion": 4,
        "Per person": 4,
        "Attention over": 2,
        "Learning curves": 1,
        "Each trial": 1,
    }.items():
        assert sum(any(text.startswith(title) for text in plot_texts) for plot_texts in texts) == count
    assert sum(set(PEOPLE) <= set(plot_texts) for plot_texts in texts) == 8
    assert [run.info.run_name for run in list_mlflow_runs(completed_search.workspace, "reports")] == ["report.html"]
