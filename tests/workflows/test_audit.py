"""The audit, on data sets whose signal has a known source."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

from gaitbench import api
from tests.support import FRAMES, RATE_HZ, ROWS, invoke_cli, write_manifest

pytestmark = pytest.mark.usefixtures("in_process", "without_mlflow")
GRID = {"frame_rate_hz": RATE_HZ, "velocity_step_mps": 0.25}


@pytest.fixture(autouse=True)
def _write_config():
    Path("tiny.yaml").write_text("{units: 16, layers: 1, epochs: 12, batch_size: 32, learning_rate: 0.02}")
    Path("data").mkdir()


def make_moving_spectrogram(signature, rng):
    """Return [rows, frames]. `signature` sets how strongly each row fluctuates, and all rows have the same mean."""
    amplitudes = 6 * np.random.default_rng(signature).integers(2, size=(ROWS, 1)) + 0.5
    values = amplitudes * rng.normal(size=(ROWS, FRAMES))
    return -20 + values - values.mean(1, keepdims=True) + rng.normal(0, 0.1, size=(ROWS, 1))


def write_sites_and_days(get_signature):
    """18 people at 6 sites, with two recordings on each of two days."""
    rng, rows = np.random.default_rng(0), []
    for person, day, number in product(range(18), range(2), range(2)):
        file = f"{person}-{day}-{number}.npy"
        np.save(f"data/{file}", make_moving_spectrogram(get_signature(person, person // 3, day), rng))
        rows.append({"file": file, "person": person, "site": person // 3, "day": f"d{day}"} | GRID)
    write_manifest("data", rows)


def test_clean_data_set_passes_and_joins_the_report():
    write_sites_and_days(lambda person, site, day: person)
    result = api.audit(config="tiny.yaml", data="data", clip="1s", protocol="held-out-recording")
    scores = dict(result.checks["check", "clip_accuracy"].rows())
    assert result.passed and len(scores) == 7
    assert scores["shuffled labels"] < 0.25 and scores["no motion"] < 0.25 and scores["held-out day"] > 0.9
    assert "PASSED" in api.report().read_text()


def test_score_that_depends_on_the_site_is_flagged():
    write_sites_and_days(lambda person, site, day: site)
    text = invoke_cli("audit", "--config", "tiny.yaml", "--data", "data", "--clip", "1s").stdout
    assert "FLAGGED" in text and "owed to the site" in text and "The site can be told" in text


def test_score_that_depends_on_the_day_is_flagged():
    write_sites_and_days(lambda person, site, day: [person, day])
    result = api.audit(config="tiny.yaml", data="data", clip="1s", protocol="held-out-recording", folds=[2])
    assert not result.passed and "owed to the day" in " ".join(result.verdict)


def test_constant_tone_in_each_persons_only_recording_is_flagged():
    rng = np.random.default_rng(0)
    for person in range(8):
        np.save(f"data/{person}.npy", rng.normal(-20, 2, (ROWS, 600)) + 15 * np.eye(ROWS)[:, [person]])
    write_manifest("data", [{"file": f"{person}.npy", "person": person} | GRID for person in range(8)])
    result = api.audit(config="tiny.yaml", data="data", clip="1s")
    assert result.checks["clip_accuracy"][0] > 0.95
    assert result.verdict[0].startswith("FLAGGED") and "Static content" in result.verdict[1]
