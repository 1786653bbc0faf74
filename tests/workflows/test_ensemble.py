"""The row `ensemble`, and the pretrained models that a search may include."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from scipy import special

from gaitbench import api
from gaitbench.errors import UserError
from gaitbench.models import imagenet
from gaitbench.models.registry import get_model
from gaitbench.progress import LOGGING_PROGRESS
from gaitbench.training.ensemble import fit_member_weights
from gaitbench.workflows.pretrained import DIRECTORY_VARIABLE, WEIGHTS_FILE, find_weights_file
from tests import support

pytestmark = pytest.mark.usefixtures("in_process", "without_mlflow")
CUSTOM_MODEL = f"{support.ROOT}/examples/metric_model.py:MetricModel"
SPACE = """
all: {epochs: 10, batch_size: 16}
supervector: {centers: 4, components: 8, frame_stride: 2, velocity_bins: 12}
resnet18-imagenet: {last_stage: [2, 1], shrinkage: [0.1, 0.2]}
"""


def run_search(models, **options):
    if not Path("data").exists():
        support.write_dataset("data", people="abcdef")
        Path("space.yaml").write_text(SPACE)
    rows = api.search(models, "space.yaml", **{"data": "data", "trials": 1} | options).to_dicts()
    return {row["model"].partition(".")[0]: row for row in rows}


def read_probabilities(row):
    table = pl.read_parquet(row["predictions"])
    return table["recording"].unique(maintain_order=True), table.select("^p:.*$").to_numpy()


def test_weights_favour_informative_members_and_drop_noise():
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=2000)
    strengths_and_scales = {"strong": (2, 1), "weak": (1, 5), "noise": (0, 1)}
    scores = {
        name: special.log_softmax(scale * (strength * np.eye(10)[labels] + rng.normal(size=(2000, 10))), axis=1)
        for name, (strength, scale) in strengths_and_scales.items()
    }
    weights = fit_member_weights(scores, labels)
    assert list(weights) == ["strong", "weak"] and weights["strong"].share > weights["weak"].share
    assert weights["strong"].coefficient / weights["weak"].coefficient == pytest.approx(10, rel=0.3)


def test_ensemble_has_a_row_and_a_bundle_like_any_other():
    models = ["supervector", CUSTOM_MODEL]
    rows = run_search(models, storage="nfs")
    row, members = rows["ensemble"], [rows["supervector"], rows["metric_model"]]
    for cost in ("search_s", "train_s", "latency_ms", "parameters"):
        assert row[cost] == pytest.approx(sum(member[cost] for member in members))
    assert run_search(models)["ensemble"] == row  # A second command tests nothing again.
    api.pull("nfs", "elsewhere/gaitbench-workspace")
    bundle_directory = Path("elsewhere", Path(row["bundle"]).relative_to(Path.cwd()))
    with pytest.raises(UserError, match="--trust-code"):
        api.load(bundle_directory)

    bundle = api.load(bundle_directory, trust_code=True)
    names, expected = read_probabilities(row)
    spectrograms = [np.load(Path("data", name)).T for name in names]
    np.testing.assert_allclose(bundle.classifier.predict(spectrograms), expected, atol=1e-4)
    clips = np.stack(spectrograms)[:, :60]
    probabilities, _ = onnxruntime.InferenceSession(api.export(bundle, "model.onnx")).run(None, {"clips_db": clips})
    np.testing.assert_allclose(probabilities, bundle.classifier.predict(list(clips)), atol=1e-4)

    new_files = sorted(support.write_dataset("more", people="abcdefg").glob("p6-*"))
    api.enroll(bundle, "g", new_files[:2], output="enrolled")
    [prediction] = api.predict(api.load("enrolled", trust_code=True), new_files[2:]).to_dicts()
    assert prediction["best_candidate"] == "g" and prediction["calibrated"]


def test_open_set_ensemble_scores_the_enrolled_people_as_its_bundle_does():
    row = run_search(["supervector", "pca-svm"], protocol="open-set")["ensemble"]
    names, expected = read_probabilities(row)
    actual = api.load(row["bundle"]).classifier.predict([np.load(Path("data", name)).T for name in names])
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_frozen_features_are_computed_once_and_the_bundle_needs_no_weights_file(monkeypatch):
    clip_counts, run_backbone = [], imagenet.ImageNetModel._run_backbone

    def count_clips(network, clips):
        clip_counts.append(len(clips) if network.feature_cache is not None else 0)
        return run_backbone(network, clips)

    monkeypatch.setattr(imagenet.ImageNetModel, "_run_backbone", count_clips)
    [row] = run_search(["resnet18-imagenet"], trials=3, folds=[1, 2]).values()
    assert sum(clip_counts) == 6 * 3 * 5 and row["recording_accuracy"] == 1 and row["pretrained"]
    monkeypatch.setenv(DIRECTORY_VARIABLE, "missing")
    assert api.predict(row["bundle"], ["data/p2-0.npy"])["best_candidate"].to_list() == ["c"]
    assert json.loads(Path(row["bundle"], "bundle.json").read_text())["model"] == "resnet18-imagenet"


def test_weights_come_from_the_named_directory_and_are_verified(monkeypatch):
    source = get_model("resnet18-imagenet").pretrained
    path = Path("weights", source.repository, WEIGHTS_FILE)
    path.parent.mkdir(parents=True)
    shutil.copyfile(find_weights_file(source, LOGGING_PROGRESS), path)
    monkeypatch.setenv(DIRECTORY_VARIABLE, "weights")
    assert find_weights_file(source, LOGGING_PROGRESS) == path
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(UserError, match="SHA-256"):
        find_weights_file(source, LOGGING_PROGRESS)


def test_offline_default_search_goes_on_without_pretrained_models(monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "empty-cache")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    models = ("supervector", "resnet18-imagenet")
    with pytest.raises(UserError, match="cannot be downloaded"):
        run_search(models)
    monkeypatch.setattr("gaitbench.api.training.DEFAULT_MODELS", models)
    assert list(run_search(models)) == ["supervector"]
    assert "The search goes on without resnet18-imagenet" in caplog.text


def test_row_from_a_command_with_a_smaller_budget_is_marked():
    run_search(["supervector"], budget="10m")
    run_search(["pca-svm"], budget="5m")
    lines = api.format_leaderboard(output_format="markdown", columns=["model", "notes"]).splitlines()
    assert ["pca-svm" in line for line in lines if "less time: 50%" in line] == [True]
