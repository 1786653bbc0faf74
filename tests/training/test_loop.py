import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.training import loop
from gaitbench.training.clips import ClipDataset, Preprocessing, SpectrogramSet
from gaitbench.training.device import DeviceConfig
from gaitbench.training.hyperparameters import TrainingHyperparameters, set_learning_rate
from gaitbench.training.loop import STAGE_COUNT, DivergenceError, FitConfig, fit_model
from tests.support import RATE_HZ, make_spectrogram

CLIP_SPEC = ClipSpec(1, 0.5, RATE_HZ)
SETTINGS = {
    "network_size": "micro",
    "layers": 2,
    "epochs": 8,
    "batch_size": 8,
    "gain": 0.1,
    "time_mask": 0.2,
    "noise": 0.1,
}


def make_spectrogram_set(seed, offset_db=0):
    rng = np.random.default_rng(seed)
    return SpectrogramSet([make_spectrogram(person_index, rng) + offset_db for person_index in range(3)], np.arange(3))


def train_tcn(settings=None, validation_set=None, **config_kwargs):
    """Return the final report of a fit."""
    config = FitConfig("tcn", SETTINGS | (settings or {}), 3, CLIP_SPEC, **config_kwargs)
    *_, report = fit_model(config, make_spectrogram_set(0), validation_set or make_spectrogram_set(1))
    return report


@pytest.mark.parametrize("optimizer", ["adamw", "adam", "nadam", "rmsprop", "sgd"])
def test_every_optimizer_converges(optimizer):
    report = train_tcn({"optimizer": optimizer, "learning_rate": 0.1, "normalise_learning_rate": True})
    assert (report.stage, report.completed_fraction) == (STAGE_COUNT, 1)
    assert report.metrics["valid_recording_accuracy"] == 1


def test_validation_data_does_not_affect_weights_or_preprocessing():
    expected = train_tcn().classifier
    actual = train_tcn(validation_set=make_spectrogram_set(2, offset_db=50)).classifier
    assert actual.preprocessing == expected.preprocessing
    torch.testing.assert_close(actual.network.state_dict(), expected.network.state_dict())


def test_non_finite_loss_raises_divergence_error():
    with pytest.raises(DivergenceError):
        train_tcn({"optimizer": "sgd", "learning_rate": 1e6, "schedule": "constant"})


def test_time_limit_compresses_the_schedule(monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    report = train_tcn({"epochs": 1000}, time_limit_s=40)
    assert report.stage == STAGE_COUNT and report.completed_fraction < 0.02 and 30 <= next(clock) <= 42


def test_bf16_training_converges(monkeypatch):
    monkeypatch.setattr(DeviceConfig, "detect", lambda: DeviceConfig(torch.device("cpu"), bf16=True))
    assert train_tcn().metrics["valid_clip_accuracy"] > 0.95


@pytest.mark.parametrize("frame_stride", [1, 3])
def test_no_clip_spans_two_spectrograms(frame_stride):
    spectrograms = [np.full((frame_count, 8), label, np.float32) for label, frame_count in enumerate((20, 47, 33))]
    preprocessing = Preprocessing(velocity_bins=4, frame_stride=frame_stride, mean=0, std=1)
    device_config = DeviceConfig(torch.device("cpu"), bf16=False)
    dataset = ClipDataset(SpectrogramSet(spectrograms, np.arange(3)), CLIP_SPEC, preprocessing, device_config)
    for start_indices in (dataset.start_indices, dataset.get_crop_start_indices(20)):
        assert (dataset.gather_clips(start_indices) == dataset.labels[start_indices, None, None]).all()
    assert dataset.start_indices.tolist() == [0, 20, 30, 40, 67, 77]


def test_learning_rate_is_normalized_per_optimizer():
    settings = {"learning_rate": 0.12, "normalise_learning_rate": True, "schedule": "constant", "sgd_decay": 1e-6}
    learning_rates = [
        TrainingHyperparameters(optimizer=name, **settings).get_learning_rate(0.5, 10**6)
        for name in ("sgd", "nadam", "rmsprop")
    ]
    assert learning_rates == pytest.approx([0.06, 0.0012, 0.0012])


@pytest.mark.parametrize("optimizer_name", ["adamw", "nadam", "rmsprop"])
def test_weight_decay_is_decoupled(optimizer_name):
    weights = torch.ones(3, requires_grad=True)
    weights.grad = torch.zeros(3)
    hyperparameters = TrainingHyperparameters(
        optimizer=optimizer_name, learning_rate=0.1, weight_decay=0.5, schedule="constant"
    )
    hyperparameters.make_optimizer([weights]).step()
    assert weights.tolist() == pytest.approx([0.95] * 3)


@pytest.mark.parametrize("optimizer_name", ["adamw", "adam", "sgd"])
def test_tensor_learning_rate_is_set_in_place_and_matches_float(optimizer_name):
    hyperparameters, updated_weights = TrainingHyperparameters(optimizer=optimizer_name, weight_decay=0.1), []
    for capture_device in (None, torch.device("cpu")):
        weights = torch.ones(3, requires_grad=True)
        weights.grad = torch.arange(3.0)
        optimizer = hyperparameters.make_optimizer([weights], capture_device)
        initial_learning_rate = optimizer.param_groups[0]["lr"]
        set_learning_rate(optimizer, 0.25)
        optimizer.step()
        updated_weights.append(weights)
    assert optimizer.param_groups[0]["lr"] is initial_learning_rate
    torch.testing.assert_close(*updated_weights)
