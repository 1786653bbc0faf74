"""From a search's leaderboard to predictions on new recordings."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.ndimage import uniform_filter1d

from gaitbench import api
from gaitbench.runtime.executor import InProcessExecutor
from tests.support import (
    RATE_HZ,
    ROOT,
    ROWS,
    SPECIAL_CHARACTERS,
    invoke_cli,
    list_mlflow_runs,
    make_spectrogram,
    use_in_process_executor,
    write_dataset,
)

PEOPLE = [SPECIAL_CHARACTERS, "unknown", *(f"p{i}" for i in range(2, 12))]
TINY = {"units": 32, "layers": 1, "epochs": 8, "batch_size": 16, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def completed_search(tmp_path_factory):
    directory = tmp_path_factory.mktemp("using")
    options = {"data": write_dataset(directory / "data", PEOPLE), "workspace": directory / "workspace", "clip": "1s"}
    shutil.copy(ROOT / "examples" / "my_model.py", directory)
    (directory / "suite.yaml").write_text(
        f"trials: 2\nentries: [{{model: gaitnet, space: null, settings: {TINY}}},"
        " {model: 'my_model.py:MyNet', settings: {epochs: 10, frame_stride: 1}}]"
    )
    fitted_on, submit = [], InProcessExecutor.submit

    def record_and_submit(executor, request):
        if request.kind == "refit":
            parts = [request.refit_data.training, *request.validation_splits[0]]
            fitted_on.append({spectrogram.tobytes() for part in parts for spectrogram in part.handles})
        submit(executor, request)

    with pytest.MonkeyPatch.context() as patch:
        use_in_process_executor(patch)
        patch.setattr(InProcessExecutor, "submit", record_and_submit)
        custom_row, row = api.benchmark(directory / "suite.yaml", **options).sort("model", descending=True).to_dicts()
        [open_set] = api.train("gaitnet", TINY, test=True, protocol="open-set", **options).rows.to_dicts()
    (directory / "my_model.py").unlink()
    names = {np.load(path).T.tobytes(): path.name for path in options["data"].glob("*.npy")}
    fitted_on = [{names[content] for content in files} for files in fitted_on]
    return SimpleNamespace(
        **options, row=row, custom_row=custom_row, open_set=open_set, bundle=row["bundle"], fitted_on=fitted_on
    )


def write_recording(name, *people, seed=1):
    """In no manifest. People beyond PEOPLE are strangers."""
    rng = np.random.default_rng(seed)
    np.save(name, np.concatenate([make_spectrogram([person, 0], rng) for person in people]).T)
    return name


def run_predict(*arguments):
    return json.loads(invoke_cli("predict", *arguments, "--format", "json").stdout)


@pytest.mark.parametrize("row_name", ["row", "custom_row", "open_set"])
def test_a_copied_bundle_gives_the_leaderboard_predictions(completed_search, row_name):
    row = getattr(completed_search, row_name)
    shutil.copytree(row["bundle"], "copy")
    pooled = pl.read_parquet(row["predictions"]).group_by("recording").agg(pl.col("^p:.*$").log().mean())
    files = [str(completed_search.data / name) for name in pooled["recording"]]
    predictions = run_predict("copy", *files, "--closed-set", "--trust-code")
    order = np.argsort(-pooled.drop("recording").to_numpy())[:, :4]
    assert [prediction["file"] for prediction in predictions] == files
    assert [prediction["predicted"] for prediction in predictions] == [row["people"][indices[0]] for indices in order]
    assert [[candidate["person"] for candidate in a["candidates"][:4]] for a in predictions] == np.array(row["people"])[
        order
    ].tolist()


def test_calibration_uses_no_test_recording(completed_search):
    assert completed_search.fitted_on[0] == {f"p{i}-{n}.npy" for i in range(len(PEOPLE)) for n in (1, 2)}


def test_strangers_are_unknown_and_known_people_are_named(completed_search):
    strangers = api.predict(completed_search.bundle, [write_recording(f"s{i}.npy", i) for i in range(100, 140)])
    known = api.predict(completed_search.bundle, [write_recording(f"k{i}.npy", i) for i in range(len(PEOPLE))])
    assert strangers["known"].mean() <= 0.3 and set(strangers.filter(known=False)["predicted"]) == {"unknown"}
    assert known["predicted"].to_list() == PEOPLE and known["known"].all()
    assert api.predict(completed_search.bundle, strangers["file"], closed_set=True)["known"].all()
    assert f"{SPECIAL_CHARACTERS}  " in invoke_cli("predict", completed_search.bundle, "k0.npy").stdout


def test_an_enrolled_person_is_named_and_the_old_bundle_is_unchanged(completed_search):
    before = {path: path.read_bytes() for path in Path(completed_search.bundle).iterdir()}
    files = [write_recording(f"{seed}.npy", 50, seed=seed) for seed in range(3)]
    assert invoke_cli("enroll", completed_search.bundle, *files[:2], "--person", "Zoë", "-o", "more").exit_code == 0
    assert [prediction["predicted"] for prediction in run_predict("more", files[2], write_recording("old.npy", 3))] == [
        "Zoë",
        "p3",
    ]
    assert before == {path: path.read_bytes() for path in Path(completed_search.bundle).iterdir()}
    assert "has it already" in invoke_cli("enroll", "more", files[0], "--person", "zoë", "-o", "again").stderr
    assert "exists" in invoke_cli("enroll", "more", files[0], "--person", "x", "-o", completed_search.bundle).stderr


def test_the_timeline_follows_who_is_walking(completed_search):
    timeline = api.timeline(completed_search.bundle, write_recording("long.npy", 0, 4, 2))
    assert timeline.filter(pl.col("time_s").is_in([2.5, 7.5, 12.5]))["predicted"].to_list() == [
        SPECIAL_CHARACTERS,
        "p4",
        "p2",
    ]
    assert (
        Path(run_predict(completed_search.bundle, "long.npy", "--timeline")[0]["timeline"]).read_bytes()[1:4] == b"PNG"
    )


def test_file_with_a_finer_grid_is_resampled(completed_search):
    finer = np.load(write_recording("plain.npy", 5)).repeat(2, axis=1)
    velocity_mps, time_s = (np.arange(ROWS) - ROWS // 2) * 0.25, np.arange(finer.shape[1]) / (2 * RATE_HZ)
    np.savez("finer.npz", spectrogram_db=finer[::-1], velocity_mps=velocity_mps[::-1], time_s=time_s)
    # Downsampling averages three frames, and the match score is sensitive to the resulting lower noise.
    np.save("plain.npy", uniform_filter1d(finer, 3, axis=1, mode="nearest")[:, ::2])
    plain, resampled = run_predict(completed_search.bundle, "plain.npy", "finer.npz")
    assert resampled["predicted"] == "p5" and resampled["match"] == pytest.approx(plain["match"], abs=0.05)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda db: db, ["--velocity-step-mps", 0.1], "covers -0.80 to 0.70 m/s"),
        (lambda db: db, ["--velocity-step-mps", 1], "rows 1 m/s apart"),
        (lambda db: db, ["--frame-rate-hz", 5], "5 frames a second"),
        (lambda db: db + 120, [], "has values around"),
        (lambda db: db.repeat(2, axis=0), [], "32 velocity rows"),
        (lambda db: db[:, :10], [], "lasts 0.50 s"),
        (lambda db: db, ["--strangers-accepted", 5], "between 0 and 1"),
    ],
)
def test_incompatible_recording_is_refused(completed_search, change, options, message):
    np.save("odd.npy", change(np.load(write_recording("odd.npy", 1))))
    result = invoke_cli("predict", completed_search.bundle, "odd.npy", *options)
    assert result.exit_code == 2 and message in result.stderr


def test_damaged_bundle_is_refused(completed_search):
    for path in Path(completed_search.bundle).iterdir():
        shutil.copytree(completed_search.bundle, "copy", dirs_exist_ok=True)
        Path("copy", path.name).write_bytes(path.read_bytes()[:-9])
        assert "model bundle" in invoke_cli("predict", "copy", write_recording("a.npy", 1)).stderr


def test_a_users_model_reaches_the_leaderboard_and_its_code_runs_only_if_trusted(completed_search):
    assert (
        completed_search.custom_row["model"],
        completed_search.custom_row["trials"],
        completed_search.custom_row["recording_accuracy"],
    ) == ("my_model.py:MyNet", 2, 1)
    trials = api.trials(completed_search.workspace).filter(model="my_model.py:MyNet")
    start = trials.row(0, named=True)
    assert start["valid_clip_accuracy"] == 1  # No other trial can beat it.
    assert json.loads(completed_search.custom_row["settings"]) == [json.loads(start["settings"])]
    assert completed_search.custom_row["ranking"] == completed_search.row["ranking"]
    shutil.copytree(completed_search.custom_row["bundle"], "copy")
    Path("copy/model.py").write_text("open('ran', 'w')")
    assert (
        "--trust-code" in invoke_cli("predict", "copy", write_recording("a.npy", 1)).stderr and not Path("ran").exists()
    )


def test_open_set_tests_only_people_that_were_never_trained_on(completed_search):
    row, trained = completed_search.open_set, {PEOPLE[int(name[1:-6])] for name in completed_search.fitted_on[-1]}
    assert len(row["people"]) == 4 and trained == set(PEOPLE) - set(row["people"])
    assert set(pl.read_parquet(row["predictions"])["recording"]) == {f"p{PEOPLE.index(p)}-0.npy" for p in row["people"]}
    assert row["recording_accuracy"] == 1 and row["equal_error_rate"] < 0.1 and 0 <= row["calibration_error"] < 0.5
    assert "rank-1 among 4 enrolled" in api.report(completed_search.workspace).read_text()


def test_predict_starts_without_ray_or_mlflow(completed_search):
    script = (
        "import sys; from gaitbench import api; api.predict(*sys.argv[1:]); print({'ray', 'mlflow'} & {*sys.modules})"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, completed_search.bundle, write_recording("a.npy", 1)])
        == b"set()\n"
    )


def test_mlflow_loads_every_leaderboard_model(completed_search, monkeypatch):
    import mlflow.pyfunc

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{completed_search.workspace / 'mlflow.db'}")
    runs = [
        run
        for run in list_mlflow_runs(completed_search.workspace, "leaderboard")
        if run.data.params["protocol"] != "open-set"
    ]
    models = [mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/model") for run in runs]
    assert [model.predict([write_recording("a.npy", 7)])["predicted"][0] for model in models] == ["p7", "p7"]
