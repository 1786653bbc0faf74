from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gaitbench.data.cache import SpectrogramCache
from gaitbench.data.cohorts import choose_cohorts
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.recording import Recording
from gaitbench.data.spectrograms import load_spectrograms
from gaitbench.data.splits import make_split
from gaitbench.errors import UserError
from gaitbench.progress import LOGGING_PROGRESS
from gaitbench.radar.clip_spec import ClipSpec
from tests.support import open_test_dataset, write_manifest

SPECTROGRAM_OPTIONS = ReadOptions(frame_rate_hz=20, velocity_step_mps=0.25)
FMCW_OPTIONS = ReadOptions(carrier_hz=5.8e9, chirp_time_s=1e-3, bandwidth_hz=4e8, samples_per_chirp=32)


@pytest.fixture
def rng():
    Path("data").mkdir()
    return np.random.default_rng(0)


def load_and_split(rows, options=SPECTROGRAM_OPTIONS):
    """Write `rows` as the manifest, and return the recordings, their spectrograms and the first fold."""
    write_manifest("data", rows)
    dataset = open_test_dataset("data", options=options)
    protocol, _ = choose_cohorts(dataset, protocol=None, targets=[], folds=[1], seed=0, progress=LOGGING_PROGRESS)
    spectrograms = load_spectrograms(dataset.recordings, [128], SpectrogramCache(Path("cache")))
    people, clip_spec = list(dataset.group_by_person().values()), ClipSpec(1, 0.5, spectrograms.grid.frame_rate_hz)
    split = make_split(people, protocol, spectrograms, clip_spec, fold=1, seed=0, cv=None, train_share=1)
    return dataset.recordings, spectrograms, split


def write_archives(rng):
    for person in "ab":
        np.savez(f"data/{person}.npz", **{name: rng.normal(size=(16, 100 + ord(name))) for name in "xyz"})
    return [{"file": f"{person}.npz", "person": person, "variable": name} for person in "ab" for name in "xyz"]


def write_images(rng, crops):
    for person in "ab":
        Image.fromarray(rng.integers(0, 200, (16, 300), np.uint8)).save(f"data/{person}.png")
    return [{"file": f"{person}.png", "person": person, "crop": crop} for person in "ab" for crop in crops]


def write_chirps(rng, gates):
    for person in "ab":
        np.save(f"data/{person}.npy", rng.normal(size=(2000, 64)).view(complex))
    return [
        {"file": f"{person}.npy", "person": person, "range_min_m": near_m, "range_max_m": far_m}
        for person in "ab"
        for near_m, far_m in gates
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "abc123"),
        ({"frame_rate_hz": 20}, "abc123"),
        ({"variable": "x"}, "edf9843b34176cb1"),
        ({"crop": "0 0 100 16"}, "e775208b09af89b2"),
        ({"crop": "[0, 0, 100, 16]"}, "e775208b09af89b2"),
        ({"range_min_m": 0, "range_max_m": 4}, "3fa4f64384bda56c"),
        ({"range_min_m": 0.0, "range_max_m": 4.0}, "3fa4f64384bda56c"),
    ],
)
def test_recording_id_matches_golden_value(options, expected):
    assert Recording("a.npz", "a", Path(), options=ReadOptions(**options), digest="abc123").id == expected


def test_variables_of_one_file_are_separate_recordings(rng):
    recordings, spectrograms, split = load_and_split(write_archives(rng))
    for recording in recordings:
        expected = np.load(recording.source)[recording.options.variable].T.astype(np.float32)
        np.testing.assert_array_equal(spectrograms.load(recording, 128), expected)
        assert spectrograms.frame_counts[recording.id] == len(expected)
    assert len({segment.recording_id for segment in split.refit + split.test}) == 6 and len(split.test) == 2


def test_disjoint_crops_are_separate_recordings(rng):
    _, spectrograms, split = load_and_split(write_images(rng, ["0 0 100 16", "100 0 200 16", "200 0 300 16"]))
    assert len(set(spectrograms.content_hashes.values())) == len(split.refit + split.test) == 6


def test_disjoint_range_gates_are_separate_recordings(rng):
    _, spectrograms, split = load_and_split(write_chirps(rng, [("", 3), (3, 6), (7, "")]), FMCW_OPTIONS)
    assert len(set(spectrograms.content_hashes.values())) == len(split.refit + split.test) == 6


@pytest.mark.parametrize("crop", ["99 0 200 16", ""])
def test_overlapping_crops_are_refused(rng, crop):
    with pytest.raises(UserError, match=r"a\.png.* overlaps a\.png \(crop=\(0, 0, 100, 16\)\)"):
        load_and_split(write_images(rng, ["0 0 100 16", crop, "200 0 300 16"]))


def test_overlapping_crops_in_one_group_are_tested_together(rng):
    rows = write_images(rng, ["0 0 70 16", "30 0 100 16", "100 0 200 16", "200 0 300 16"])
    recordings, _, split = load_and_split([row | {"group": group} for row, group in zip(rows, "1123" * 2, strict=True)])
    assert {segment.recording_id for segment in split.test} == {r.id for r in recordings if r.group == "1"}


def test_overlapping_range_gates_are_refused(rng):
    with pytest.raises(UserError, match=r"a\.npy \(range_min_m=2.0, range_max_m=6.0\) overlaps a\.npy"):
        load_and_split(write_chirps(rng, [(1, 3), (2, 6), (7, 9)]), FMCW_OPTIONS)


def test_same_array_in_two_formats_is_refused(rng):
    rows = write_archives(rng)
    np.save("data/copy.npy", np.load("data/a.npz")["x"])
    with pytest.raises(UserError, match=r"a\.npz \(variable=x\) and copy\.npy share content"):
        load_and_split([*rows, {"file": "copy.npy", "person": "a"}])


def test_same_array_with_blank_and_named_variable_is_refused(rng):
    rows = write_archives(rng)
    np.savez("data/one.npz", walk=rng.normal(size=(16, 100)))
    with pytest.raises(UserError, match=r"one\.npz and one\.npz \(variable=walk\) share content"):
        load_and_split([*rows, *({"file": "one.npz", "person": "a", "variable": name} for name in ("", "walk"))])


def test_repeated_row_counts_once(rng):
    rows = write_archives(rng)
    recordings, _, _ = load_and_split([*rows, rows[0]])
    assert len(recordings) == 6
