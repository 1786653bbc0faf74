"""CUDA results match CPU results. These tests require torch and a GPU, but not Ray."""

import numpy as np
import pytest
import torch

from gaitbench.models.custom import ModelSource
from gaitbench.models.registry import Shape, get_builtin_models, get_model
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import Grid
from gaitbench.training.bundle import Bundle, DatasetMetadata, load_bundle, save_bundle
from gaitbench.training.device import DeviceConfig, disable_tf32
from gaitbench.training.loop import FitConfig, fit_model
from gaitbench.training.model_checks import (
    CHECK_SETTINGS,
    ModelUnderTest,
    make_separable_spectrograms,
    run_model_checks,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA is not available")
NEURAL_MODELS = [name for name, spec in get_builtin_models().items() if not spec.closed_form]
SMALL_SETTINGS = {"width": 0.25, "network_size": "micro", "scales": "50/20"}
REGULARIZATION_SETTINGS = {"gain": 0.1, "noise": 0.1, "time_mask": 0.2, "velocity_shift": 0.1, "weight_decay": 0.05}


@pytest.fixture(autouse=True)
def _enable_cuda_graphs(monkeypatch):
    monkeypatch.setenv("GAITBENCH_CUDA_GRAPHS", "1")


def collect_reports(model, settings):
    config = FitConfig(model, CHECK_SETTINGS | SMALL_SETTINGS | settings, 3, ClipSpec(1, 0.5, 20))
    return list(fit_model(config, make_separable_spectrograms(1)))


@pytest.mark.parametrize("model", NEURAL_MODELS)
def test_outputs_and_gradients_match_cpu(model):
    torch.manual_seed(0)
    network = get_model(model).build(Shape(3, 45, 41), SMALL_SETTINGS | {"dropout": 0.0, "activation": "mish"}).double()
    for name, parameter in network.named_parameters():
        if name.endswith("weight") and not parameter.any():  # A zero scale would make its branch's gradients zero.
            torch.nn.init.ones_(parameter)
    clips, results = torch.randn(4, 45, 41, dtype=torch.float64), []
    for device in ("cpu", "cuda"):
        logits = network.to(device)(clips.to(device))
        results.append([logits, *torch.autograd.grad(logits.square().sum(), list(network.parameters()))])
    torch.testing.assert_close(*results, check_device=False, rtol=1e-3, atol=1e-3 if model == "gaitnet" else 1e-7)


@pytest.mark.parametrize("model", get_builtin_models())
def test_builtin_model_passes_every_check(model):
    assert not any(run_model_checks(ModelUnderTest(model, SMALL_SETTINGS)).values())


@pytest.mark.parametrize("model", get_builtin_models())
def test_bundle_trained_on_gpu_gives_the_same_scores_on_cpu(model, tmp_path, monkeypatch):
    classifier = collect_reports(model, {"epochs": 10})[-1].classifier
    spectrograms = make_separable_spectrograms(2).spectrograms
    gpu_scores = classifier.score_clips(spectrograms)
    grid = Grid.from_step(16, 0.25, 20)
    metadata = DatasetMetadata(people=("a", "b", "c"), grid=grid, read_options={}, simulated=False, leaky=False)
    save_bundle(Bundle(classifier, metadata), tmp_path / "bundle")
    monkeypatch.setattr(DeviceConfig, "detect", lambda: DeviceConfig(torch.device("cpu"), bf16=False))
    cpu_scores = load_bundle(tmp_path / "bundle").classifier.score_clips(spectrograms)
    np.testing.assert_allclose(gpu_scores[:2], cpu_scores[:2], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "optimizer"),
    [*((model, "sgd") for model in NEURAL_MODELS), *(("tcn", name) for name in ("adamw", "adam", "nadam", "rmsprop"))],
)
def test_cuda_graph_training_matches_eager_training(model, optimizer, monkeypatch):
    monkeypatch.setenv("GAITBENCH_PRECISION", "fp32")
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    settings, results = REGULARIZATION_SETTINGS | {"optimizer": optimizer, "epochs": 4, "dropout": 0.1}, []
    for use_cuda_graphs in ("1", "0"):
        monkeypatch.setenv("GAITBENCH_CUDA_GRAPHS", use_cuda_graphs)
        with disable_tf32():
            reports = collect_reports(model, settings)
        losses = [report.metrics["train_loss"] for report in reports]
        results.append((losses, reports[-1].classifier.network.state_dict()))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "model", [name for name in NEURAL_MODELS if name != "lstm"]
)  # cuDNN has its own dropout state.
def test_graph_of_a_builtin_model_passes_the_comparison(model, caplog):
    collect_reports(model, REGULARIZATION_SETTINGS | {"epochs": 4})
    assert "runs eagerly" not in caplog.text


def test_training_continues_after_a_failed_capture(monkeypatch, caplog):
    def synchronize_and_clip(clips, *_):
        return clips.clamp(max=clips.max().item())  # A capture forbids the transfer to the host.

    monkeypatch.setattr("gaitbench.training.loop.augment_clips", synchronize_and_clip)
    assert collect_reports("cnn2d", {"epochs": 4, "dropout": 0.1})[-1].completed_fraction == 1
    assert "runs eagerly" in caplog.text


def test_custom_model_forward_runs_at_every_step():
    code = """
import torch
class CallCounter(torch.nn.Linear):
    def __init__(self, shape):
        super().__init__(shape.rows, shape.people)
        self.call_count = 0
    def forward(self, clips):
        self.call_count += self.training
        return super().forward(clips.mean(1))
"""
    reports = collect_reports(ModelSource("call_counter.py:CallCounter", code), {"epochs": 16})
    assert reports[-1].classifier.network.call_count == 57


def test_fits_release_gpu_memory_even_after_an_out_of_memory_error():
    def measure_reserved_bytes_after_fit():
        assert collect_reports("cnn2d", {"epochs": 4})[-1].completed_fraction == 1
        return torch.cuda.memory_reserved()

    baseline_bytes = max(measure_reserved_bytes_after_fit() for _ in range(2))
    torch.cuda.set_per_process_memory_fraction((baseline_bytes + 2**29) / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.OutOfMemoryError):
            collect_reports("vgg16", {"width": 1.0, "batch_size": 8192})
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert [measure_reserved_bytes_after_fit() for _ in range(20)][-1] <= baseline_bytes + 2**27
