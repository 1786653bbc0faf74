"""What the commands that use a bundle print, and that no command's output replaces an input."""

import json
import shutil
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gaitbench import api
from gaitbench.radar.grid import Grid
from gaitbench.training import model_checks
from gaitbench.training.bundle import Bundle, DatasetMetadata, save_bundle
from gaitbench.training.calibration import CalibrationEntry
from tests.evaluation.workspaces import create_workspace, make_experiment, save_experiment_results
from tests.support import invoke_cli

READ_OPTIONS = {"frame_rate_hz": model_checks.FRAME_COUNT, "velocity_step_mps": 0.25}
READ_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in READ_OPTIONS.items()]


@pytest.fixture(scope="module")
def bundle():
    """Its threshold rejects every recording."""
    grid = Grid.from_step(model_checks.ROW_COUNT, 0.25, model_checks.FRAME_COUNT)
    metadata = DatasetMetadata(
        people=model_checks.PERSON_NAMES, grid=grid, read_options={".npy": READ_OPTIONS}, simulated=False, leaky=False
    )
    calibration = CalibrationEntry(
        min_clip_count=1, network_scale=1, gallery_scale=10, gallery_sizes=[2], impostor_percentiles=[[1e6] * 101]
    )
    return Bundle(model_checks.ModelUnderTest("gaitnet", {"units": 16}).trained_classifier, metadata, [calibration])


@pytest.fixture(autouse=True)
def _write_inputs(bundle):
    save_bundle(bundle, "bundle")
    save_experiment_results(create_workspace("results"), make_experiment())
    db = model_checks.make_separable_spectrograms(3).spectrograms[1].T
    np.save("a.npy", db)
    np.savez("b.npz", spectrogram_db=db)
    Image.new("L", (64, 64)).save("c.png")
    shutil.copy("a.npy", "d.npy")
    shutil.copy("c.png", "d-timeline.png")
    Path("recordings.csv").write_text("file,person\na.npy,a\nb.npz,b\nc.png,c\n")


def read_input_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and "cache" not in path.parts}


@pytest.mark.parametrize(
    "command",
    [
        "report --workspace results -o recordings.csv",
        "report --workspace results -o results/workspace.json",
        "report --workspace results -o results/tests/000001/predictions.parquet",
        "export bundle -o bundle/weights.safetensors",
        "export bundle -o a.npy",
        "enroll bundle a.npy --person new -o bundle",
        "enroll bundle a.npy --person new -o missing/../bundle",
        "enroll bundle a.npy --person new -o recordings.csv",
        "spectrogram b.npz -o b.npz",
        "spectrogram a.npy -o b.npz",
        "spectrogram a.npy -o c.png",
        "spectrogram a.npy -o missing/../c.png",
        "predict bundle d.npy --timeline",
    ],
)
def test_output_never_replaces_an_input(command):
    expected_files = read_input_files()
    result = invoke_cli(*command.split(), *([] if command.startswith(("report", "export")) else READ_FLAGS))
    assert result.exit_code == 2 and "output" in result.stderr
    assert read_input_files() == expected_files


def test_plot_is_replaced_unless_it_is_an_input():
    for _ in range(2):
        assert invoke_cli("predict", "bundle", "a.npy", "--timeline", *READ_FLAGS).exit_code == 0
    result = invoke_cli("predict", "bundle", "a.npy", "a-timeline.png", "--timeline", *READ_FLAGS)
    assert result.exit_code == 2 and "a-timeline.png is an input" in result.stderr


def test_predict_shows_the_best_candidate_of_an_unknown_recording():
    expected = model_checks.PERSON_NAMES[1]
    [prediction] = json.loads(invoke_cli("predict", "bundle", "a.npy", "--format=json", *READ_FLAGS).stdout)
    assert (prediction["predicted"], prediction["best_candidate"]) == ("unknown", expected)
    header, row = invoke_cli("predict", "bundle", "a.npy", *READ_FLAGS).stdout.strip().splitlines()
    assert "unknown" in row and row[header.index("Best candidate") :].startswith(f"{expected} ")


@pytest.mark.parametrize(("stored_form", "new_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_enroll_treats_normal_forms_as_one_name(bundle, stored_form, new_form):
    people = (unicodedata.normalize(stored_form, "Zoë"), *bundle.metadata.people[1:])
    bundle, read = replace(bundle, metadata=replace(bundle.metadata, people=people)), api.ReadOptions(**READ_OPTIONS)
    with pytest.raises(api.UserError, match="has it already"):
        api.enroll(bundle, unicodedata.normalize(new_form, "ZOË"), "a.npy", read=read)
    enrolled = api.enroll(bundle, unicodedata.normalize(new_form, "José"), "a.npy", read=read)
    assert enrolled.metadata.people[-1] == "Jos\u00e9"
