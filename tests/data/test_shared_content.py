from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gaitbench.data import copy_detection
from gaitbench.data.cache import SpectrogramCache
from gaitbench.data.loading import raise_if_problems
from gaitbench.data.shared_content import MIN_CORRELATION, list_shared_content_problems
from gaitbench.data.simulator import CARRIER_HZ, RATE_HZ, SimulatedWalk, list_simulated_walks
from gaitbench.data.spectrograms import index_spectrograms, load_spectrograms
from gaitbench.errors import UserError
from gaitbench.progress import LOGGING_PROGRESS
from gaitbench.radar.processing import SlowTimeSignal
from tests.support import make_spectrogram, open_test_dataset, write_dataset, write_manifest

RAW = {"carrier_hz": CARRIER_HZ, "sample_rate_hz": RATE_HZ}
SPECTROGRAM = {"frame_rate_hz": 40, "velocity_step_mps": 0.05}


def resize(db, row_scale, time_scale):
    size = round(db.shape[1] * time_scale), round(db.shape[0] * row_scale)
    return np.asarray(Image.fromarray(np.ascontiguousarray(db)).resize(size, Image.Resampling.BICUBIC))


AUGMENTATIONS = {
    "gain": lambda db: 0.9 * db - 6,
    "time flip": lambda db: db[:, ::-1],
    "velocity flip": lambda db: db[::-1],
    "time shift": lambda db: np.roll(db, 37, axis=1),
    "velocity shift": lambda db: np.roll(db, 5, axis=0),
    "noise": lambda db: db + np.random.default_rng(0).normal(0, 2, db.shape),
    "enlarged": lambda db: resize(db, 1.2, 1.4),
    "reduced": lambda db: resize(db, 0.5, 0.5),
    "stretched": lambda db: resize(db, 1, 1.1),
    "flipped noisy cut": lambda db: db[:, 150:50:-1] + np.random.default_rng(0).normal(0, 1, (len(db), 100)),
}


@cache
def simulate_signal(person, walk):
    return SimulatedWalk(person, 0, walk, duration_s=6)()


def simulate_spectrograms():
    """{file stem: [rows, frames]}. A stem's first character is the person."""
    return {f"{p}{walk}": simulate_signal(p, walk).compute_spectrogram(128).db.T for p in range(2) for walk in range(3)}


def load_arrays(arrays, options, groups=None):
    Path("data").mkdir(exist_ok=True)
    for stem, array in arrays.items():
        np.save(f"data/{stem}.npy", array)
    rows = [{"file": f"{stem}.npy", "person": stem[0], "group": (groups or {}).get(stem), **options} for stem in arrays]
    write_manifest("data", rows)
    return load_directory("data")


def load_directory(directory):
    dataset = open_test_dataset(directory)
    raise_if_problems(dataset.problems)
    return load_spectrograms(dataset.recordings, [128], SpectrogramCache(Path("cache")))


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
def test_augmented_copy_is_refused_unless_grouped(augmentation):
    arrays = simulate_spectrograms()
    arrays["0copy"] = AUGMENTATIONS[augmentation](arrays["01"])
    with pytest.raises(UserError, match=r"- 01\.npy and 0copy\.npy share content.*`group` column[^\n]*$"):
        load_arrays(arrays, SPECTROGRAM)
    assert len(load_arrays(arrays, SPECTROGRAM, {"01": "walk", "0copy": "walk"}).frame_counts) == 7


def test_copy_with_another_person_is_refused_despite_an_equal_group():
    arrays = simulate_spectrograms()
    arrays["1copy"] = arrays["01"] - 3
    with pytest.raises(UserError, match=r"01\.npy and 1copy\.npy share content.*labelled 0, 1"):
        load_arrays(arrays, SPECTROGRAM, dict.fromkeys(["00", "01", "10", "1copy"], "walk"))


def test_overlapping_cuts_at_other_gains_are_refused():
    samples = simulate_signal(0, 0).samples[0]
    cuts = {
        f"0{i}": gain * samples[start : start + 3000]
        for i, (start, gain) in enumerate([(0, 1), (1487, 0.5), (2975, 3)])
    }
    with pytest.raises(UserError, match=r"00\.npy, 01\.npy and 02\.npy share content"):
        load_arrays(cuts, RAW)


def test_consecutive_cuts_share_no_content():
    cuts = np.split(simulate_signal(0, 0).samples[0], 3)
    assert len(load_arrays({f"0{index}": cut for index, cut in enumerate(cuts)}, RAW).frame_counts) == 3


def test_simulated_walks_share_no_content():
    recordings = [walk.to_recording() for walk in list_simulated_walks(people=4)]
    assert len(load_spectrograms(recordings, [128], SpectrogramCache(Path("cache"))).frame_counts) == 24


def test_glasgow_walks_share_no_content(real_walks):
    assert len(load_directory(real_walks).frame_counts) == 312


def test_constant_profiles_with_independent_noise_share_no_content():
    assert len(load_directory(write_dataset("data", walks=20)).frame_counts) == 80


@pytest.mark.parametrize("noise_amplitude", [1e-4, 0.01, 0.3])
def test_constant_tones_with_independent_noise_share_no_content(noise_amplitude):
    rng, time_s = np.random.default_rng(0), np.arange(4000) / RATE_HZ
    tones = {
        f"{person}{index}": np.exp(2j * np.pi * (40 + 23 * person) * time_s)
        + rng.normal(0, noise_amplitude, 2 * len(time_s)).view(complex)
        for person in range(4)
        for index in range(6)
    }
    assert len(load_arrays(tones, RAW).frame_counts) == 24


def test_similar_periodic_signals_are_not_copies_but_a_noisy_copy_is():
    rng, time_s = np.random.default_rng(0), np.arange(5000) / RATE_HZ
    signals = {
        f"0{index}": np.exp(1j * deviation_hz * np.sin(2 * np.pi * time_s + index) + 2j * np.pi * 60 * time_s)
        for index, deviation_hz in enumerate([30, 34, 38, 42])
    }
    arrays = {
        stem: SlowTimeSignal(x[None], RATE_HZ, CARRIER_HZ).compute_spectrogram(128).db.T for stem, x in signals.items()
    }
    arrays["0copy"] = arrays["01"] + rng.normal(0, 1, arrays["01"].shape)
    with pytest.raises(UserError, match=r":\n- 01\.npy and 0copy\.npy share content[^\n]*$"):
        load_arrays(arrays, SPECTROGRAM)


def test_problems_are_listed_without_raising_and_cached(monkeypatch):
    directory, spectrogram_cache = write_dataset("data"), SpectrogramCache(Path("cache"))
    for person in (0, 2):
        np.save(directory / f"p{person}-1.npy", np.load(directory / f"p{person}-0.npy")[:, ::-1])
    recordings = open_test_dataset(directory).recordings
    spectrogram_cache.ingest(recordings, [128], LOGGING_PROGRESS)
    spectrograms = index_spectrograms(recordings, spectrogram_cache)
    problems = list_shared_content_problems(recordings, spectrograms)
    assert [problem.split(" share")[0] for problem in problems] == ["p0-0.npy and p0-1.npy", "p2-0.npy and p2-1.npy"]
    [entry] = Path("cache/shared-content").iterdir()
    entry.write_text("[[0,")
    assert list_shared_content_problems(recordings, spectrograms) == problems
    monkeypatch.delattr(copy_detection, "find_copies")
    assert list_shared_content_problems(recordings, spectrograms) == problems


def test_one_copy_among_many_is_found_with_a_linear_number_of_reads():
    rng, read_indices = np.random.default_rng(0), []
    spectrograms = [make_spectrogram(index % 10, rng) for index in range(500)]
    spectrograms.append(spectrograms[123][20:] + rng.normal(0, 0.5, (80, 16)))

    def load_db(index):
        read_indices.append(index)
        return spectrograms[index]

    assert copy_detection.find_copies(load_db, [db.shape for db in spectrograms], range(501), MIN_CORRELATION) == {
        (123, 500)
    }
    assert len(read_indices) <= 501 * (1 + 2 * copy_detection.MAX_CANDIDATES_PER_SPECTROGRAM)
