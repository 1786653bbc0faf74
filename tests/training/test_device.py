import copy

import pytest
import torch

from gaitbench.training.device import DeviceConfig, disable_tf32


@pytest.mark.parametrize(("kernel_size", "stride"), [(3, 2), (7, 2), (5, 3), (11, 4), (1, 2)])
@pytest.mark.parametrize("size", [(1, 1), (2, 1), (8, 1), (1, 8), (2, 2), (3, 3), (4, 4), (5, 5)])
def test_strided_convolution_gradient_in_bf16_matches_fp32(kernel_size, stride, size):
    torch.manual_seed(0)
    device_config = DeviceConfig(torch.device("cpu"), bf16=True)
    reference = torch.nn.Conv2d(64, 64, kernel_size, stride, kernel_size // 2)
    conv, inputs = device_config.place_network(copy.deepcopy(reference)), torch.randn(16, 64, *size)
    with device_config.autocast():
        outputs = conv(inputs)
    for exponent in range(8, 19):  # Freed memory then holds NaN, which exposes a read of uninitialised memory.
        torch.full((2**exponent,), torch.nan)
    outputs.float().square().mean().backward()
    reference(inputs).square().mean().backward()
    tolerance = 0.03 * reference.weight.grad.abs().max().item()
    torch.testing.assert_close(conv.weight.grad, reference.weight.grad, rtol=0, atol=tolerance)


def test_disable_tf32_restores_a_precision_that_the_user_set(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.rnn, "fp32_precision", "tf32")
    with disable_tf32():
        assert torch.backends.cudnn.conv.fp32_precision == torch.backends.cudnn.rnn.fp32_precision == "ieee"
    assert torch.backends.cudnn.rnn.fp32_precision == "tf32"
