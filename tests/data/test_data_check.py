"""`data check`, `data init`, name patterns and preprocessing versions."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from gaitbench import api
from gaitbench.data.cache import SpectrogramCache
from gaitbench.data.layouts import name_pattern
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.simulator import build_simulated_dataset
from gaitbench.errors import UserError
from gaitbench.progress import LOGGING_PROGRESS
from tests.data import formats
from tests.support import invoke_cli, open_test_dataset


@pytest.fixture(scope="module")
def simulated_directory(tmp_path_factory):
    return api.simulate_data(tmp_path_factory.mktemp("walks") / "data", "npz", people=2, walks=3, duration="4s")


@pytest.fixture
def directory(simulated_directory):
    return shutil.copytree(simulated_directory, Path("data"))


def test_valid_data_has_no_problems_and_a_workspace_in_it_is_no_person(directory):
    (directory / "recordings.csv").unlink()
    arguments = [directory, "--workspace", directory / "results", "--frame-rate-hz", 40, "--velocity-step-mps", 0.05]
    for _ in range(2):
        output = invoke_cli("data", "check", *arguments).stdout
        assert "2 people, 6 recordings" in output and output.endswith("No problems.\n")
    assert "-4.8 to 4.8" in output and "the protocol held-out-recording, with 2 eligible people" in output


@pytest.mark.parametrize(
    ("transform", "expected_message"),
    [
        (lambda db: db.T, "looks transposed"),
        (lambda db: 10 ** (db / 20), "set value_scale"),
        (lambda db: db[:, :80], "shorter than a clip of 3 s"),
        (lambda db: np.roll(db, 96, axis=0), "the torso's median speed is"),
    ],
)
def test_misread_files_are_reported(directory, transform, expected_message):
    for path in directory.rglob("*.npz"):
        np.savez(path, values=transform(np.load(path)["spectrogram_db"]))
    output = invoke_cli("data", "check", directory).output
    assert expected_message in output and "No problems" not in output


def test_unlisted_files_and_too_few_people_are_reported(directory):
    lines = (directory / "recordings.csv").read_text().splitlines()
    (directory / "recordings.csv").write_text("\n".join(lines[:4]))
    result = invoke_cli("data", "check", directory)
    assert "s002/day1-walk1.npz and 2 more: not listed" in result.stdout
    assert result.exit_code == 2 and "A search needs two people" in result.stderr


def test_init_writes_labels_and_empty_columns_for_missing_options(directory):
    assert "already has" in invoke_cli("data", "init", directory).stderr
    (directory / "recordings.csv").unlink()
    invoke_cli("data", "init", directory, "--name-pattern", "{person}/{day}-{take}.npz", "--frame-rate-hz", 40)
    rows = list(csv.DictReader((directory / "recordings.csv").read_text("utf-8-sig").splitlines()))
    labels = {"file": "s001/day1-walk1.npz", "person": "s001", "day": "day1", "take": "walk1"}
    assert len(rows) == 6 and rows[0] == labels | {"frame_rate_hz": "40.0", "velocity_step_mps": ""}
    assert not api.check_data(directory, ReadOptions(velocity_step_mps=0.05)).problems


def test_split_directories_are_not_people_and_a_pattern_reads_them():
    for name in ("A_train/x_1.png", "A_val/x_2.png", "B_test/y_3.png", "B_test/legend.png"):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).touch()
    with pytest.raises(UserError, match="splits and not people"):
        open_test_dataset("data")
    dataset = name_pattern.scan_directory(Path("data"), "{person}_{split}/{shoes}_*")
    labels = [(recording.person, recording.split, recording.conditions["shoes"]) for recording in dataset.recordings]
    assert labels == [("A", "train", "x"), ("A", "valid", "x"), ("B", "test", "y")]
    assert dataset.notes[0].startswith("B_test/legend.png is left out")


@pytest.mark.parametrize(
    ("name", "options", "expected_version"),
    [
        ("walk.npy", {}, 2),
        ("walk.npy", {"level_reference": "peak"}, 1),
        ("walk.npy", {"level_reference": "peak", "samples_per_burst": 100, "frame_rate_hz": 5}, 2),
        ("walk.npy", {"preprocessing_version": 1, "samples_per_burst": 100}, 1),
        ("walk.bin", {"level_reference": "peak"}, 1),
        ("walk.dat", {"chain": "glasgow"}, 1),
        ("walk.png", {}, 1),
    ],
)
def test_the_preprocessing_version_changes_only_with_the_output(name, options, expected_version):
    Path("data/ann").mkdir(parents=True)
    options = formats.WRITER_BY_FILE_NAME[name](Path("data/ann", name), 1.5) | options
    [recording], cache = (
        open_test_dataset("data", options=ReadOptions(**options)).recordings,
        SpectrogramCache(Path("cache")),
    )
    assert not cache.ingest([recording], [128], LOGGING_PROGRESS)
    assert cache.get_preprocessing_version(recording) == expected_version
    assert expected_version == 2 or not recording.options.to_version_1_dict().keys() & {"level_reference", "iq_order"}


def test_the_level_reference_applies_to_the_simulator():
    cache = SpectrogramCache(Path("cache"))
    local, peak = (build_simulated_dataset(ReadOptions(level_reference=name)).recordings[0] for name in (None, "peak"))
    assert cache.load(local, 128).db.mean() > cache.load(peak, 128).db.mean()
    assert (cache.get_preprocessing_version(local), cache.get_preprocessing_version(peak)) == (2, 1)
