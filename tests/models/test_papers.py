"""The TCN and DSDA networks match the specifications in their papers."""

import pytest
import torch
from torch.nn import functional as F

from gaitbench.models.dsda import DSDA, WindowAttention
from gaitbench.models.layers import ACTIVATIONS, ConvPool, apply_mish
from gaitbench.models.registry import Shape, get_model
from gaitbench.models.tcn import TCN, CausalLayer

DSDA_PAPER_SHAPE = Shape(5, 150, 205)


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


def assert_outputs_and_gradients_close(actual, expected, inputs):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    grad_output = torch.randn_like(expected)
    gradients = (torch.autograd.grad(output, inputs, grad_output) for output in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_tcn_is_causal():
    network, clips = TCN(Shape(3, 60, 8), layers=7, network_size="micro").eval(), torch.randn(2, 60, 8)
    perturbed_clips = clips.clone()
    perturbed_clips[:, 25] += 1
    states, perturbed_states = network.compute_hidden_states(clips), network.compute_hidden_states(perturbed_clips)
    for state, perturbed_state in zip(states, perturbed_states, strict=True):
        assert torch.equal(state[:, :25], perturbed_state[:, :25])
        assert not torch.equal(state[:, 25], perturbed_state[:, 25])


@pytest.mark.parametrize("dilation", [1, 4, 16, 32])
def test_causal_layer_matches_dilated_conv1d(dilation):
    layer, x = CausalLayer(6, 6, dilation, "relu", project_skip=False), torch.randn(3, 20, 6, requires_grad=True)
    kernel = layer.taps.weight.view(6, 3, 6).flip(1).transpose(1, 2)
    residual = layer.norm(F.conv1d(F.pad(x.transpose(1, 2), (2 * dilation, 0)), kernel, dilation=dilation)).relu()
    assert_outputs_and_gradients_close(layer(x), residual.transpose(1, 2) + x, [x, layer.taps.weight])


@pytest.mark.parametrize("layer_count", [6, 7, 8, 9])
def test_tcn_parameter_counts_are_in_the_published_ranges(layer_count):
    small_count, medium_count, large_count = (
        get_model("tcn").count_parameters(Shape(100, 120, 192), {"layers": layer_count, "network_size": size})
        for size in ("small", "medium", "large")
    )
    assert small_count <= 1.5e6 < medium_count <= 7e6 < large_count


def test_tcn_frame_and_layer_attention_receive_gradients():
    network, clips = TCN(Shape(3, 40, 8), network_size="micro"), torch.randn(4, 40, 8)
    network(clips).square().sum().backward()
    assert network.frame_scorers.grad.abs().amax(1).min() > 1e-4 and network.layer_scorer.grad.abs().max() > 1e-4
    torch.testing.assert_close(network.attention_over_frames(clips).sum(1), torch.ones(4))


def test_dsda_encoder_shapes_match_tables_1_and_2():
    network, shapes = DSDA(DSDA_PAPER_SHAPE), []
    for block in (*network.temporal.blocks, *network.holistic.blocks):
        block.register_forward_hook(lambda _, __, output: shapes.append(tuple(output.shape[1:])))
    network(torch.randn(1, 150, 205))
    assert shapes == [(8, 25, 68), (16, 12, 22), (32, 4, 22), (64, 4, 4)] * 2


@pytest.mark.parametrize(
    ("scales", "window_counts"), [("50/50", [3]), ("25/30", [5]), ("35/5 25/10 25/20", [24, 13, 7])]
)
def test_dsda_window_counts_match_the_paper(scales, window_counts):
    features_by_scale = DSDA(DSDA_PAPER_SHAPE, scales=scales).encode_windows(torch.randn(1, 150, 205))
    assert [tuple(features.shape) for features in features_by_scale] == [(1, count, 1024) for count in window_counts]


@pytest.mark.parametrize("module_name", ["twa.w1", "twa.w2", "hwa.w1", "hwa.w2"])
def test_dsda_attention_weights_affect_the_logits(module_name):
    network = DSDA(DSDA_PAPER_SHAPE).eval()
    clips = torch.randn(4, 150, 205) * torch.rand(4, 3, 205).repeat_interleave(50, 1) * 3
    weight, original_logits = network.get_submodule(module_name).weight, network(clips)
    F.cross_entropy(original_logits, torch.arange(4)).backward()
    assert weight.grad.norm() > 1e-4
    weight.data = torch.randn_like(weight) / 16
    assert (network(clips) - original_logits).abs().max() > 1e-3


def test_window_attention_matches_equation_6():
    attention, x = WindowAttention(8, "product"), torch.randn(1, 3, 8)
    products = [(F.elu(attention.w2(x[0])) @ F.elu(attention.w1(window))).sum() for window in x[0]]
    scores = torch.stack(products) / 3 / 8**0.5
    torch.testing.assert_close(attention(x)[0], F.layer_norm(x[0] + scores.softmax(0) @ x[0], [8]))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_conv_pool_matches_activation_before_pooling(activation):
    block, x = ConvPool(2, 8, (2, 3), activation), torch.randn(3, 2, 11, 13, requires_grad=True)
    reference_activation = getattr(F, {"swish": "silu"}.get(activation, activation))
    expected = F.max_pool2d(reference_activation(block.conv(x)), (2, 3))
    assert_outputs_and_gradients_close(block(x), expected, [x, block.conv.weight])


def test_mish_matches_pytorch():
    x = torch.linspace(-30, 30, 2001, requires_grad=True)
    assert_outputs_and_gradients_close(apply_mish(x), F.mish(x), [x])
