"""Winograd convolution matches PyTorch's convolution in fp32."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from gaitbench.models import winograd
from gaitbench.models.layers import convolve_frames


def assert_outputs_and_gradients_close(actual_output, expected_output, inputs):
    grad_output = torch.randn_like(expected_output)
    actual_tensors = [actual_output, *torch.autograd.grad(actual_output, inputs, grad_output)]
    expected_tensors = [expected_output, *torch.autograd.grad(expected_output, inputs, grad_output)]
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert actual.shape == expected.shape
        assert (actual - expected).norm() <= 2e-5 * expected.norm()


def make_random_tensor(*shape):
    return torch.randn(shape, requires_grad=True)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 9), st.integers(1, 60), st.integers(1, 60))
def test_2d_convolution_matches_conv2d_at_any_size(batch_size, frame_count, row_count):
    torch.manual_seed(0)
    x, weight = make_random_tensor(batch_size, frame_count, row_count, 5), make_random_tensor(7, 3, 3, 5)
    expected = F.conv2d(x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)
    actual = winograd.convolve(x, weight, ((frame_count, (1, 0, -1)), (row_count, (1, 0, -1))))
    assert_outputs_and_gradients_close(actual, expected, [x, weight])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 130), st.integers(1, 70), st.sampled_from([(1,), (1, 2), (1, -1)]))
def test_1d_convolution_matches_direct_sum_at_any_dilation(frame_count, dilation, tap_offsets):
    torch.manual_seed(0)
    delays = (0, *(dilation * offset for offset in tap_offsets))
    x, weight = make_random_tensor(3, frame_count, 5), make_random_tensor(7, len(delays), 5)
    padded = F.pad(x, (0, 0, 140, 140))
    expected = sum(padded[:, 140 - delay :][:, :frame_count] @ weight[:, index].T for index, delay in enumerate(delays))
    actual = winograd.convolve(x, weight, ((frame_count, delays),))
    assert_outputs_and_gradients_close(actual, expected, [x, weight])


@pytest.mark.parametrize(
    ("batch_size", "channel_count", "bf16", "expected"),
    [(32, 128, False, True), (32, 128, True, False), (32, 8, False, False), (1, 128, False, False)],
)
def test_winograd_is_selected_only_for_wide_layers_and_large_batches_in_fp32(batch_size, channel_count, bf16, expected):
    x, weight = make_random_tensor(batch_size, 25, channel_count), make_random_tensor(channel_count, 3 * channel_count)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        y = convolve_frames(x, weight, (1, 2))
    assert ("WinogradConv" in y.grad_fn.name()) == expected
