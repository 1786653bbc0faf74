"""Data sets without gait score at chance under the default options."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

from gaitbench import api
from tests.support import FRAMES, RATE_HZ, ROWS, invoke_cli, make_spectrogram, write_manifest

pytestmark = pytest.mark.usefixtures("in_process", "without_mlflow")
TINY = {"units": 16, "layers": 1, "epochs": 5, "batch_size": 32, "learning_rate": 0.02}


def write_recordings(recordings):
    """`recordings` yields each one's manifest cells and its array [frames, rows]."""
    Path("data").mkdir()
    rows = []
    for index, (cells, frames) in enumerate(recordings):
        np.save(f"data/{index}.npy", frames.T)
        rows.append({"file": f"{index}.npy", "frame_rate_hz": RATE_HZ, "velocity_step_mps": 0.25} | cells)
    write_manifest("data", rows)


def train_and_test(**options):
    [row] = api.train("gaitnet", TINY, test=True, data="data", clip="1s", **options).rows.to_dicts()
    return row


@pytest.mark.parametrize("column", ["day", "date"])
def test_signal_that_changes_daily(column):
    rng, spellings = np.random.default_rng(0), ["2024-03-{}", "2024-03-{} 10:15", "{}/3/2024"]
    write_recordings(
        ({"person": person, column: spelling.format(day)}, make_spectrogram([person, day], rng))
        for person, day, spelling in product(range(10), (13, 14), spellings)
    )
    row = train_and_test(folds=[1, 2])
    assert row["protocol"] == "held-out-day" and row["clip_accuracy"] < 0.3


def test_snapshots_of_one_episode():
    rng = np.random.default_rng(0)
    write_recordings(
        ({"person": person, "episode": f"e{person}-{episode}"}, make_spectrogram([person, episode], rng, 40))
        for person, episode, _ in product(range(10), range(3), range(3))
    )
    assert train_and_test(folds=[1, 2, 3])["clip_accuracy"] < 0.3


def test_one_person_with_most_recordings():
    rng = np.random.default_rng(0)
    write_recordings(
        ({"person": person}, rng.normal(-20, 3, (FRAMES // 2, ROWS))) for person in [0] * 150 + [1, 2, 3, 4, 5] * 3
    )
    row = train_and_test(folds=[1, 2, 3])
    assert row["recording_balanced_accuracy"] < 0.35 and row["clip_balanced_accuracy"] < 0.3
    assert row["valid_clip_accuracy"] < 0.35


def test_overlapping_cuts_of_one_walk_exit_with_the_remedy():
    walks = api.simulate_data("walks", "npz", people=3, walks=1, duration="12s")
    spectrograms = [np.load(path)["spectrogram_db"].T for path in sorted(walks.rglob("*.npz"))]
    write_recordings(
        ({"person": person, "frame_rate_hz": 40, "velocity_step_mps": 0.05}, db[100 * cut : 100 * cut + 240] - 3 * cut)
        for (person, db), cut in product(enumerate(spectrograms), range(3))
    )
    result = invoke_cli("search", "--data", "data")
    assert result.exit_code == 2 and "0.npy" in result.stderr and "group" in result.stderr
