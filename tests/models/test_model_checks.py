"""Every built-in model satisfies the model contract, and each check detects a violation."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.torch

from gaitbench import api
from gaitbench.models.imagenet import create_backbone
from gaitbench.models.registry import Shape, get_builtin_models, get_model
from gaitbench.progress import LOGGING_PROGRESS
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import Grid
from gaitbench.training.bundle import Bundle, DatasetMetadata
from gaitbench.training.clips import SpectrogramSet
from gaitbench.training.loop import FitConfig, fit_model
from gaitbench.training.model_checks import CHECKS, ModelUnderTest, make_separable_spectrograms, run_model_checks
from gaitbench.workflows.pretrained import load_pretrained_weights
from tests.support import ROOT, invoke_cli

SMALL_SETTINGS = {"width": 0.125, "network_size": "micro", "units": 32, "dropout": 0.0, "last_stage": 2, "centers": 4}
SETTING_OVERRIDES = {
    "cnn2d": {"width": 1.0},
    "vgg16-imagenet": {"last_stage": 1},
    "resnet50-imagenet": {"last_stage": 1},
    "vgg16": {"learning_rate": 0.001},
    "vgg19": {"learning_rate": 0.001},
}
EXAMPLE_PATH = ROOT / "examples" / "my_model.py"


def load_weights(model):
    """The two larger pretrained models start from random weights, which saves a download of 650 MB."""
    spec = get_model(model)
    if model == "resnet18-imagenet":
        return safetensors.torch.load(load_pretrained_weights(spec, LOGGING_PROGRESS))
    return create_backbone(spec.fixed_kwargs["architecture"], 2).state_dict() if spec.pretrained else None


@pytest.mark.parametrize("model", get_builtin_models())
def test_builtin_model_passes_every_check(model):
    subject = ModelUnderTest(model, SMALL_SETTINGS | SETTING_OVERRIDES.get(model, {}), load_weights(model))
    assert run_model_checks(subject) == dict.fromkeys(CHECKS)
    # This does not rely on the checks, and uses data that they have not seen.
    test_set = make_separable_spectrograms(3)
    probabilities = subject.trained_classifier.predict(test_set.spectrograms)
    assert probabilities.shape == (57, 3)
    assert (probabilities.argmax(1) == test_set.labels.repeat(19)).mean() >= 0.9


def test_fine_tuned_model_passes_every_check_and_changes_its_backbone():
    weights = load_weights("resnet18-imagenet")
    subject = ModelUnderTest("resnet18-imagenet", {"fine_tune": True, "last_stage": 1, "epochs": 10}, weights)
    assert run_model_checks(subject) == dict.fromkeys(CHECKS)
    change = subject.trained_classifier.network.backbone.conv1.weight - weights["conv1.weight"]
    assert 0 < change.norm() < 0.2 * weights["conv1.weight"].norm()


@pytest.mark.parametrize("model", [name for name in get_builtin_models() if not name.startswith(("vgg19", "resnet50"))])
def test_onnx_runtime_matches_pytorch(model):
    """The input sizes are not multiples of the bin count, the frame stride or the pool sizes.

    The deeper VGG and ResNets have no operation that the others lack.
    """
    spectrograms = list(np.random.default_rng(0).normal(-20, 5, (3, 200, 101)).astype(np.float32))
    settings = SMALL_SETTINGS | {"epochs": 2, "batch_size": 8, "velocity_bins": 47, "frame_stride": 2}
    settings |= {"scales": "35/25 25/30", "activation": "mish"}
    settings["scoring"] = "gallery" if model == "gaitnet" else "network"
    config = FitConfig(model, settings, 3, ClipSpec(1, 1, 115), pretrained_weights=load_weights(model))
    *_, report = fit_model(config, SpectrogramSet(spectrograms, np.arange(3)))
    grid = Grid.from_step(101, 0.1, 115)
    metadata = DatasetMetadata(people=("a", "b", "c"), grid=grid, read_options={}, simulated=False, leaky=False)
    session = onnxruntime.InferenceSession(api.export(Bundle(report.classifier, metadata), "model.onnx"))
    assert json.loads(session.get_modelmeta().custom_metadata_map["bundle.json"])["people"] == ["a", "b", "c"]
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()
    for batch_size in (1, 3):
        clips = np.stack(spectrograms)[:batch_size, :115]
        log_probabilities, similarities, _ = report.classifier.score_clips(list(clips))
        expected = [np.exp(log_probabilities), similarities]
        np.testing.assert_allclose(session.run(None, {"clips_db": clips}), expected, atol=1e-4)


def test_builtin_models_have_the_published_parameter_counts():
    actual_counts = dict(api.models()["name", "parameters"].rows())
    published_counts = {
        "cnn2d": 221_765,
        "vgg16": 138_357_544,
        "vgg19": 143_667_240,
        "resnet18": 11_689_512,
        "resnet50": 25_557_032,
    }
    assert actual_counts.keys() == get_builtin_models().keys()
    assert published_counts.items() <= actual_counts.items()
    for model, batch_norm_count in (("vgg16", 8_448), ("vgg19", 11_008)):
        parameter_count = get_model(model).count_parameters(Shape(1000, 224, 224), {"channels": 3})
        assert parameter_count == published_counts[model] + batch_norm_count


def test_example_model_passes_every_check_and_matches_the_documentation():
    result = invoke_cli("models", "--check", f"{EXAMPLE_PATH}:MyNet")
    assert result.exit_code == 0 and result.stdout.count("passed") == len(CHECKS)
    assert EXAMPLE_PATH.read_text() in (ROOT / "docs" / "own-model.md").read_text()


@pytest.mark.parametrize(
    ("original", "replacement", "expected_check"),
    [
        ("nn.Conv1d(shape.rows,", "nn.Conv1d(16,", "takes any input size"),
        ("self.head = ", "self.unused = nn.Linear(1, 1); self.head = ", "takes any input size"),
        (".mean(2))", ".mean(2) * 0)", "learns a small task"),
        (".mean(2))", ".mean(2)) + clips.mean()", "answers the same in any batch"),
        (".mean(2))", ".mean(2)) * (1 + id(self) % 9973 / 99)", "survives saving and loading"),
    ],
)
def test_each_check_detects_its_defect(original, replacement, expected_check):
    Path("defective.py").write_text(EXAMPLE_PATH.read_text().replace(original, replacement))
    assert api.check_model("defective.py:MyNet").drop_nulls()["check"].to_list() == [expected_check]


def test_entry_point_model_is_listed_and_passes_every_check(monkeypatch):
    Path("lab_models.py").write_text(EXAMPLE_PATH.read_text())
    Path("lab-1.dist-info").mkdir()
    Path("lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    Path("lab-1.dist-info/entry_points.txt").write_text("[gaitbench.models]\nlabnet = lab_models:MyNet\n")
    monkeypatch.syspath_prepend(Path.cwd())
    assert "labnet" in api.models()["name"] and api.check_model("LabNet")["problem"].null_count() == len(CHECKS)
