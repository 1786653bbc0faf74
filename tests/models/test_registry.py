"""Model lookup, and the model versions that experiment IDs contain."""

import sys
from pathlib import Path

import pytest
import torch

from gaitbench.errors import UserError
from gaitbench.hashing import compute_hash
from gaitbench.models.custom import ModelSource
from gaitbench.models.registry import Shape, get_builtin_models, get_model

# The result of `compute_initial_logits`, by model name and version. Never edit the values of an existing version:
# increment the model's `version`, and replace its entry.
GOLDEN_LOGITS = {
    ("cnn2d", "1"): [-0.06646, 0.01085, -0.04822, -0.06646, 0.01085, -0.04822],
    ("dsda", "1"): [0.40408, -0.06143, 0.45075, 0.40408, -0.06143, 0.45075],
    ("gaitnet", "1"): [-0.0433, 0.03681, 0.02158, -0.12275, 0.24333, 0.20909],
    ("lstm", "1"): [0.05225, -0.03802, 0.06631, 0.05225, -0.03802, 0.06631],
    ("pca-svm", "1"): [-1.7288, -0.58186, -2.68923, -1.7288, -0.58186, -2.68923],
    ("resnet18", "1"): [-1.06243, 0.5635, 0.48433, -0.71018, 0.29704, 0.14531],
    ("resnet50", "2"): [0.06377, -0.00675, 0.03614, 0.42757, -0.10378, -0.08018],
    ("supervector", "1"): [13.50837, -19.39634, 7.06337, 13.50837, -19.39634, 7.06337],
    ("tcn", "1"): [0.07127, -0.58654, -0.46414, 0.0338, -1.85452, -1.50747],
    ("vgg16", "1"): [-0.02776, 0.00862, 0.01914, -0.08089, 0.05087, 0.09826],
    ("vgg19", "1"): [-0.01226, 0.03065, 0.046, 0.10623, -0.04732, 0.1809],
}
MODEL_SOURCE = """
from torch import nn

class Net(nn.Linear):
    def __init__(self, shape):
        super().__init__(shape.rows, shape.people)
"""


@torch.no_grad()
def compute_initial_logits(model):
    """Return one clip's logits from the seeded network in evaluation mode, followed by those in training mode.

    Batch norm hides the scale of the weights in training mode. Without it, deep networks barely depend on the input.
    """
    spec = get_model(model)
    clips = torch.arange(6 * 40 * 36, dtype=torch.float64).pow(1.5).sin().float().view(6, 40, 36)
    torch.manual_seed(0)
    settings = {"dropout": 0.0, "components": 4, "centers": 2} | (
        {"width": 0.125} if model.startswith(("vgg", "resnet")) else {}
    )
    network = spec.build(Shape(3, 40, 36), settings)
    if getattr(network, "closed_form", False):
        network.fit(clips[1:], torch.arange(5) % 3)  # A training clip's margins would be ±1 for any features.
    return network.eval()(clips)[0].tolist() + network.train()(clips)[0].tolist()


@pytest.mark.parametrize("model", [name for name, spec in get_builtin_models().items() if not spec.pretrained])
def test_initial_output_changes_only_with_the_model_version(model):
    spec = get_model(model)
    actual = compute_initial_logits(model)
    assert (model, spec.version) in GOLDEN_LOGITS, f"Add {[round(value, 5) for value in actual]} to GOLDEN_LOGITS."
    # fp32 rounding differs between CPUs by less than 1e-5. The SVM solver stops at a margin error of 1e-3.
    tolerance = 2e-2 if spec.closed_form else 2e-4
    assert actual == pytest.approx(GOLDEN_LOGITS[model, spec.version], abs=tolerance), (
        f"The initial output of {model} changed. Increment its ModelSpec.version, which is {spec.version}."
    )


def test_model_file_version_is_the_hash_of_its_source():
    assert get_model(ModelSource("net.py:Net", MODEL_SOURCE)).version == compute_hash(MODEL_SOURCE)


def test_entry_point_version_depends_on_module_source_and_distribution_version(tmp_path, monkeypatch):
    def install_and_get_version(directory_name, source, distribution_version):
        directory = tmp_path / directory_name
        dist_info = directory / f"versioned-{distribution_version}.dist-info"
        dist_info.mkdir(parents=True)
        Path(dist_info, "METADATA").write_text(f"Name: versioned\nVersion: {distribution_version}\n")
        Path(dist_info, "entry_points.txt").write_text("[gaitbench.models]\nversioned = versioned_api:Net\n")
        Path(directory, "versioned_api.py").write_text("from versioned_net import Net\n")
        Path(directory, "versioned_net.py").write_text(source)
        with monkeypatch.context() as patch:
            patch.syspath_prepend(directory)
            try:
                return get_model.__wrapped__("versioned").version  # Bypasses the per-process cache.
            finally:
                del sys.modules["versioned_api"], sys.modules["versioned_net"]

    version = install_and_get_version("original", MODEL_SOURCE, "1.0")
    assert install_and_get_version("reinstalled", MODEL_SOURCE, "1.0") == version
    assert install_and_get_version("upgraded", MODEL_SOURCE, "1.1") != version
    assert install_and_get_version("edited", MODEL_SOURCE.replace("people)", "people, False)"), "1.0") != version


@pytest.mark.parametrize(("name", "expected"), [("tnc", r"Did you mean tcn\?"), ("xyzzy", "Choose from cnn2d, dsda")])
def test_unknown_model_error_suggests_valid_names(name, expected):
    with pytest.raises(UserError, match=expected):
        get_model(name)
