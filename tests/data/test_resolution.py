from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gaitbench.data.cache import SpectrogramCache
from gaitbench.data.spectrograms import load_spectrograms
from gaitbench.errors import UserError
from tests.support import open_test_dataset, write_manifest


def load_noise(get_overrides, recording_count=3, person_count=4):
    """Load pictures of noise. `get_overrides` maps the person's and the recording's index to manifest cells."""
    Path("data").mkdir()
    rng, rows = np.random.default_rng(0), []
    for person, index in product(range(person_count), range(recording_count)):
        row = {"file": f"{person}-{index}.png", "person": f"p{person}", "frame_rate_hz": 20, "velocity_step_mps": 0.25}
        row |= get_overrides(person, index)
        Image.fromarray(rng.integers(0, 200, (row.pop("height", 32), 100), np.uint8)).save(f"data/{row['file']}")
        rows.append(row)
    write_manifest("data", rows)
    return load_spectrograms(open_test_dataset("data").recordings, [128], SpectrogramCache(Path("cache")))


@pytest.mark.parametrize("recording_count", [1, 3])
@pytest.mark.parametrize(
    ("get_overrides", "cause"),
    [
        (lambda person, index: {"frame_rate_hz": 20 + 5 * person}, "frame_rate_hz .*p0 has 20, p1 has 25"),
        (lambda person, index: {"frame_rate_hz": 20 + 0.1 * person}, "frame_rate_hz"),
        (lambda person, index: {"frame_rate_hz": 20 + 5 * person + 0.01 * index}, "frame_rate_hz"),
        (lambda person, index: {"velocity_step_mps": 0.25 / (1 + person)}, "velocity_step_mps"),
        (lambda person, index: {"height": 32 + 16 * person}, "a picture's height"),
        (lambda person, index: {"frame_rate_hz": 20 + 5 * (person % 2)}, "scores 0.50, where chance is 0.25"),
    ],
)
def test_resolution_that_depends_on_the_person_is_refused(get_overrides, cause, recording_count):
    with pytest.raises(UserError, match=cause):
        load_noise(get_overrides, recording_count)


def test_resolution_that_depends_on_the_person_with_one_exception_is_refused():
    with pytest.raises(UserError, match="frame_rate_hz depends on the person"):
        load_noise(lambda person, index: {"frame_rate_hz": 20 + 5 * (person or index == 0)}, recording_count=5)


@pytest.mark.parametrize(
    "get_frame_rate_hz",
    [
        pytest.param(lambda person, index: 20 + 5 * index, id="the same mix for everyone"),
        pytest.param(lambda person, index: 25 if (person, index) == (1, 1) else 20, id="one outlier"),
        pytest.param(lambda person, index: 20 + 0.01 * (4 * index + person), id="unique per recording"),
    ],
)
def test_resolution_that_is_independent_of_the_person_is_resampled(get_frame_rate_hz):
    spectrograms = load_noise(lambda person, index: {"frame_rate_hz": get_frame_rate_hz(person, index)})
    assert spectrograms.grid.frame_rate_hz == 20
