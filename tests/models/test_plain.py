"""Every optimised code path has the outputs and gradients of the reference implementation in benchmarks/."""

import pytest
import torch

from benchmarks.plain import build_reference_network
from gaitbench.models import winograd
from gaitbench.models.registry import Shape, get_model


def compute_outputs_and_gradients(network, clips):
    """Return the logits, the input gradient and each parameter's gradient, by name."""
    logits = network(clips)
    inputs = {"clips": clips, **dict(network.named_parameters())}
    gradients = torch.autograd.grad(logits.square().sum(), list(inputs.values()))
    return {"logits": logits, **dict(zip(inputs, gradients, strict=True))}


def convert_conv1d_gradients(tensors):
    """Convert the reference TCN's `nn.Conv1d` gradients to the names and layouts of `CausalLayer`."""
    converted = {}
    for name, tensor in tensors.items():
        if name.startswith("layers.") and name.endswith(".conv.weight"):
            converted[name.replace(".conv.", ".taps.")] = tensor.flip(2).transpose(1, 2).flatten(1)
        elif name.startswith("layers.") and name.endswith(".skip.weight"):
            converted[name] = tensor.squeeze(2)
        else:
            converted[name] = tensor
    return converted


@pytest.mark.parametrize(
    ("model", "settings", "frame_count"),
    [
        ("dsda", {}, 150),
        ("dsda", {"scales": "35/5 25/10 25/20"}, 150),
        ("dsda", {"scales": "50/100 50/50 50/25 50/25 50/60"}, 150),
        ("dsda", {"scales": "35/5 150/150", "activation": "mish", "layers": 1}, 115),
        ("dsda", {"scales": "15/5 5/1", "activation": "swish"}, 40),
        ("tcn", {"network_size": "micro", "layers": 8, "activation": "mish"}, 40),
        ("cnn2d", {}, 45),
        ("cnn2d", {"activation": "mish"}, 45),
        ("resnet18", {}, 45),
        ("vgg16", {}, 45),
    ],
)
@pytest.mark.parametrize("use_winograd", [False, True])
def test_optimized_network_matches_reference(model, settings, frame_count, use_winograd, monkeypatch):
    monkeypatch.setattr(winograd, "is_winograd_faster", lambda *_: use_winograd)
    torch.manual_seed(0)
    network = get_model(model).build(Shape(3, frame_count, 41), settings | {"width": 0.25, "dropout": 0.0}).double()
    reference_network = build_reference_network(network)
    clips = torch.randn(4, frame_count, 41, dtype=torch.float64, requires_grad=True)
    actual = compute_outputs_and_gradients(network.to(memory_format=torch.channels_last), clips)
    expected = convert_conv1d_gradients(compute_outputs_and_gradients(reference_network, clips))
    torch.testing.assert_close(actual, expected)
