import errno
import os

import numpy as np
import pytest

from gaitbench.radar.grid import Grid
from gaitbench.training.bundle import Bundle, DatasetMetadata, load_bundle, save_bundle
from gaitbench.training.calibration import CalibrationEntry
from gaitbench.training.model_checks import ModelUnderTest, make_separable_spectrograms


@pytest.fixture(scope="module")
def bundle():
    classifier = ModelUnderTest("gaitnet", {"epochs": 1, "units": 8}).trained_classifier
    grid = Grid.from_step(16, 0.25, 20)
    metadata = DatasetMetadata(people=("a", "b", "c"), grid=grid, read_options={}, simulated=True, leaky=False)
    entry = CalibrationEntry(
        min_clip_count=1, network_scale=2.0, gallery_scale=3.0, gallery_sizes=[2], impostor_percentiles=[[0.5] * 101]
    )
    return Bundle(classifier, metadata, [entry])


def test_saved_bundle_loads_with_equal_metadata_and_scores(bundle, tmp_path):
    save_bundle(bundle, tmp_path / "models" / "bundle")
    loaded = load_bundle(tmp_path / "models" / "bundle")
    assert (loaded.metadata, loaded.calibration) == (bundle.metadata, bundle.calibration)
    spectrograms = make_separable_spectrograms(2).spectrograms
    expected = bundle.classifier.score_clips(spectrograms)
    np.testing.assert_allclose(np.hstack(loaded.classifier.score_clips(spectrograms)), np.hstack(expected), atol=1e-5)


def test_failed_save_leaves_no_files(bundle, tmp_path, monkeypatch):
    synced_descriptors = []

    def fail_on_second_file(descriptor):
        if synced_descriptors:
            raise OSError(errno.ENOSPC, "No space left on device")
        synced_descriptors.append(descriptor)

    monkeypatch.setattr(os, "fsync", fail_on_second_file)
    with pytest.raises(OSError, match="No space left"):
        save_bundle(bundle, tmp_path / "models" / "bundle")
    assert os.listdir(tmp_path / "models") == []


def test_save_does_not_overwrite_a_non_empty_directory(bundle, tmp_path):
    directory = tmp_path / "bundle"
    directory.mkdir()
    (directory / "notes.txt").touch()
    with pytest.raises(OSError):
        save_bundle(bundle, directory)
    assert os.listdir(directory) == ["notes.txt"]
