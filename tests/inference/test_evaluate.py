"""`evaluate`, `calibrate` and `enroll` on labelled data sets."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gaitbench import api
from gaitbench.errors import UserError
from gaitbench.evaluation.curves import LabelledScores, compute_roc
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import PowerSpectrogram
from gaitbench.radar.noise import add_noise
from gaitbench.radar.processing import GRID, SlowTimeSignal
from tests.support import RATE_HZ, invoke_cli, make_spectrogram, use_in_process_executor, write_dataset, write_manifest

RADAR = {"frame_rate_hz": RATE_HZ, "velocity_step_mps": 0.25}


def write_new_walks(directory, people, walk_count=4):
    """`people` maps each name to its index in `write_dataset`. The walks alternate between two rooms."""
    Path(directory).mkdir()
    rng, rows = np.random.default_rng(1), []
    for person, index in people.items():
        for walk in range(walk_count):
            np.save(Path(directory, f"{index}-{walk}.npy"), make_spectrogram([index, 0], rng).T)
            rows.append({"file": f"{index}-{walk}.npy", "person": person, "room": walk % 2, **RADAR})
    write_manifest(directory, rows)
    return directory


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    data = write_dataset(root / "walks")
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_in_process_executor(monkeypatch)
        monkeypatch.setattr("gaitbench.reporting.mlflow_sync.MlflowSync.sync_workspace", lambda *_, **__: None)
        settings = {"features": "pixels", "kernel": "linear", "components": 8}
        [row] = api.train("pca-svm", settings, test=True, data=data, workspace=root / "workspace").rows.to_dicts()
    new_data = write_new_walks(root / "new", {"A": 0, "b": 1, "c": 2, "x": 7, "y": 8, "z": 9})
    return SimpleNamespace(data=data, new_data=new_data, row=row, bundle=api.load(root / "workspace"))


def test_training_recordings_are_left_out_so_the_result_is_the_leaderboard_row(trained, caplog):
    [summary] = api.evaluate(trained.bundle, trained.data).summary.to_dicts()
    assert (summary["recordings"], summary["excluded_recordings"], summary["equal_error_rate"]) == (4, 8, None)
    for name in ("clip_balanced_accuracy", "recording_balanced_accuracy", "recording_balanced_accuracy_low"):
        assert summary[name] == pytest.approx(trained.row[name])
    assert "8 of 12 recordings" in caplog.text


def test_copy_in_another_container_and_its_group_are_detected(trained):
    Path("copies").mkdir()
    np.save("copies/copy.npy", np.load(trained.data / "p0-1.npy").astype(np.float64))
    shutil.copy(trained.new_data / "0-0.npy", "copies/same-walk.npy")
    rows = [{"file": name, "person": "a", "group": "walk", **RADAR} for name in ("copy.npy", "same-walk.npy")]
    write_manifest("copies", rows)
    with pytest.raises(UserError, match="on every recording"):
        api.evaluate(trained.bundle, "copies")


def test_bundle_without_fingerprints_says_so(trained, caplog):
    bundle = replace(trained.bundle, metadata=replace(trained.bundle.metadata, training_fingerprints=None))
    assert api.evaluate(bundle, trained.data).summary["recordings"].item() == 12
    assert "cannot be detected" in caplog.text


def test_evaluation_agrees_with_predict_and_writes_each_curve(trained):
    arguments = ["--data", trained.new_data, "--snr-db", "60,-40", "--figures", "figures", "--format", "json"]
    output = invoke_cli("evaluate", trained.row["bundle"], *arguments)
    result, strangers = json.loads(output.stdout), sorted(trained.new_data.glob("[789]-*.npy"))
    summary, (noisy, clean) = result["summary"], result["snr"]
    assert "count as strangers: x, y, z" in output.stderr
    assert (summary["people"], summary["stranger_recordings"], summary["recording_balanced_accuracy"]) == (3, 12, 1)
    assert summary["strangers_accepted"] == pytest.approx(api.predict(trained.bundle, strangers)["known"].mean())
    assert clean["clip_balanced_accuracy"] == 1 and noisy["clip_balanced_accuracy"] < 0.6
    assert [point["observation_s"] for point in result["observation_time"]] == [3, 3.5, 4, 5]
    expected = {f"{name}.{suffix}" for name in ("cmc", "roc", "snr", "observation_time") for suffix in ("pdf", "csv")}
    assert {path.name for path in Path("figures").iterdir()} == expected
    assert "Equal error rate" in invoke_cli("evaluate", trained.row["bundle"], "--data", trained.new_data).stdout


def test_curves_weight_people_equally():
    log_probabilities = [np.log([[0.5, 0.4, 0.1], [0.1, 0.8, 0.1]])] + 3 * [np.log([[0.1, 0.8, 0.1]] * 2)]
    scores = LabelledScores(log_probabilities=log_probabilities, labels=np.array([0, 1, 1, 1]))
    assert [point["balanced_accuracy"] for point in scores.compute_cmc()] == [0.5, 1, 1]
    points = scores.compute_accuracy_by_duration(ClipSpec(3, 0.5, 20))
    assert [(point["observation_s"], point["balanced_accuracy"]) for point in points] == [(3, 0.75), (3.5, 0.5)]


def test_misidentified_recording_is_never_a_true_accept():
    known_scores, stranger_scores = np.array([4, 3, 1, -np.inf]), np.array([2.0, 0, 0, 0])
    roc, equal_error_rate = compute_roc(known_scores, list("abcd"), stranger_scores, list("wxyz"))
    points = [(point["strangers_accepted"], point["enrolled_accepted"]) for point in roc]
    assert points == [(0, 0), (0, 0.25), (0, 0.5), (0.25, 0.5), (0.25, 0.75), (1, 0.75)]
    assert equal_error_rate == 0.25


@pytest.mark.parametrize("kind", ["complex", "real", "spectrogram"])
def test_added_noise_has_the_requested_power(kind):
    tone = np.exp(2j * np.pi * 50 * np.arange(8000) / 1000)[None]
    signal = SlowTimeSignal(tone.real if kind == "real" else tone, 1000, 5.8e9)
    clean = signal.compute_power(128)
    if kind == "spectrogram":
        signal = PowerSpectrogram(clean.power, GRID)
    for noisy, expected in zip(add_noise(signal, [10, -10], 128, np.random.default_rng(0)), [1.1, 11], strict=True):
        power = noisy.power if kind == "spectrogram" else noisy.compute_power(128).power
        assert power.mean() / clean.power.mean() == pytest.approx(expected, rel=0.03)


def test_calibration_sets_the_rate_of_accepted_strangers(trained):
    strangers = write_new_walks("strangers", {f"s{index}": index for index in range(10, 30)}, walk_count=2)
    arguments = ["--data", strangers, "--where", "room=0", "--strangers-accepted", 0.25, "-o", "calibrated"]
    assert invoke_cli("calibrate", trained.row["bundle"], *arguments).exit_code == 0
    assert api.predict("calibrated", sorted(Path(strangers).glob("*-0.npy")))["known"].mean() == 0.25
    with pytest.raises(UserError, match="needs 100 recordings of strangers, but strangers has 40"):
        api.calibrate("calibrated", strangers, strangers_accepted=0.01)
    with pytest.raises(UserError, match="a threshold is set from strangers"):
        api.calibrate("calibrated", trained.data)


def test_calibration_recordings_are_not_evaluated(trained):
    bundle = api.calibrate(trained.bundle, trained.new_data, where="room=0", strangers_accepted=0.2)
    [summary] = api.evaluate(bundle, trained.new_data).summary.to_dicts()
    assert (summary["excluded_recordings"], summary["enrolled_accepted"]) == (12, 1)


def test_enroll_adds_many_people_and_removes_one(trained):
    arguments = ["--data", trained.new_data, "--where", "room=0", "--remove", "D", "-o", "enrolled"]
    assert "has them already: A, b, c" in invoke_cli("enroll", trained.row["bundle"], *arguments).stderr
    assert api.load("enrolled").metadata.people == tuple("abcxyz")
    [summary] = api.evaluate("enrolled", trained.new_data).summary.to_dicts()
    assert (summary["people"], summary["excluded_recordings"], summary["recording_balanced_accuracy"]) == (6, 6, 1)
    reduced = api.enroll("enrolled", remove="a")
    files = [trained.new_data / f"{index}-1.npy" for index in (1, 2, 9)]
    assert api.predict(reduced, files, closed_set=True)["predicted"].to_list() == list("bcz")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"remove": "e"}, "Choose from a, b, c, d"),
        ({"remove": list("abc")}, "must leave two people"),
        ({"person": "e", "data": "walks"}, "names its own people"),
        ({}, "Pass --person"),
    ],
)
def test_invalid_enrollment_is_refused(trained, arguments, message):
    with pytest.raises(UserError, match=message):
        api.enroll(trained.bundle, **arguments)
