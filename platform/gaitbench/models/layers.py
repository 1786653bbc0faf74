"""Layers and tensor operations that several models use."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gaitbench.models import winograd

Activation = Literal["relu", "elu", "swish", "mish"]
MONOTONIC_ACTIVATIONS = ("relu", "elu")


class _Mish(torch.autograd.Function):
    """Mish computed from one sigmoid. PyTorch's CPU kernel evaluates exp, log and tanh in both passes."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, x: Tensor) -> Tensor:
        # With q = sigmoid(-x)², tanh(softplus(x)) = (1 - q) / (1 + q). In bf16, 1 - q loses its precision.
        upcast_x = x.to(torch.promote_types(x.dtype, torch.float32))
        sigmoid = torch.sigmoid(upcast_x)
        gate = (1 - sigmoid).square_().add_(1).reciprocal_().mul_(2).sub_(1)
        ctx.save_for_backward(torch.addcmul(gate, sigmoid.mul_(upcast_x), 1 - gate * gate).to(x.dtype))
        return gate.mul_(upcast_x).to(x.dtype)

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, grad_output: Tensor) -> Tensor:
        return grad_output * ctx.saved_tensors[0]  # type: ignore[attr-defined]


def apply_mish(x: Tensor) -> Tensor:
    """Return `F.mish(x)`, with a faster implementation for training on a CPU."""
    return _Mish.apply(x) if x.device.type == "cpu" and x.requires_grad else F.mish(x)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu, "elu": F.elu, "swish": F.silu, "mish": apply_mish}


class ActivationLayer(nn.Module):
    """An activation function as a module.

    Args:
        activation: A key of `ACTIVATIONS`.
    """

    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.activate = ACTIVATIONS[activation]

    def forward(self, x: Tensor) -> Tensor:
        return self.activate(x)


class ConvPool(nn.Module):
    """A 3×3 convolution, an activation and max-pooling, on images [batch, channels, frames, rows].

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        pool_size: The pool size in frames and rows.
        activation: The activation function.
    """

    def __init__(self, in_channels: int, out_channels: int, pool_size: tuple[int, int], activation: Activation) -> None:
        super().__init__()
        self.conv = winograd.Conv3x3(in_channels, out_channels)
        self.pool_size = pool_size
        self.activate = ACTIVATIONS[activation]
        # A monotonic activation commutes with max-pooling, and has fewer elements to process after it.
        self.pool_before_activation = activation in MONOTONIC_ACTIVATIONS

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        if self.pool_before_activation:
            return self.activate(F.max_pool2d(x, self.pool_size))
        return F.max_pool2d(self.activate(x), self.pool_size)


def _get_delay_slices(frame_count: int, delay: int) -> tuple[slice, slice]:
    """Return the destination and source slices that shift a sequence of `frame_count` frames by `delay`."""
    lag, lead = min(max(delay, 0), frame_count), min(max(-delay, 0), frame_count)
    return slice(lag, frame_count - lead), slice(lead, frame_count - lag)


class _ConcatDelayed(torch.autograd.Function):
    """Writes each delayed copy once. `F.pad` and `torch.cat` would write it three times, in both passes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, delays: Sequence[int]) -> Tensor:
        ctx.delays = delays
        output = x.new_empty(*x.shape[:2], 1 + len(delays), x.shape[2])
        output[:, :, 0] = x
        for tap_index, delay in enumerate(delays, 1):
            destination, source = _get_delay_slices(x.shape[1], delay)
            padding = slice(destination.start) if delay > 0 else slice(destination.stop, None)
            output[:, destination, tap_index] = x[:, source]
            output[:, padding, tap_index] = 0
        return output.flatten(2)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        undelayed_grad, *delayed_grads = grad_output.chunk(1 + len(ctx.delays), 2)
        grad_input = undelayed_grad.clone(memory_format=torch.contiguous_format)
        for delay, delayed_grad in zip(ctx.delays, delayed_grads, strict=True):
            destination, source = _get_delay_slices(grad_input.shape[1], delay)
            grad_input[:, source] += delayed_grad[:, destination]
        return grad_input, None


def _concat_delayed(x: Tensor, delays: Sequence[int]) -> Tensor:
    """Concatenate `x` [batch, frames, channels] and one shifted copy per delay along the channel axis."""
    if x.requires_grad:
        return _ConcatDelayed.apply(x, delays)
    paddings = [(max(delay, 0), max(-delay, 0)) for delay in delays]
    return torch.cat([x, *(F.pad(x, (0, 0, lag, lead))[:, lead : lead + x.shape[1]] for lag, lead in paddings)], 2)


def convolve_frames(x: Tensor, weight: Tensor, delays: Sequence[int]) -> Tensor:
    """Convolve over time with zero padding, and return [batch, frames, out_channels].

    Args:
        x: The input [batch, frames, in_channels].
        weight: [out_channels, (1 + len(delays)) × in_channels]: the columns for delay 0, then those for each delay.
        delays: The delay of each further tap, in frames. A negative delay reads a later frame.
    """
    if not delays:
        return F.linear(x, weight)
    axes = ((x.shape[1], (0, *delays)),)
    if winograd.is_winograd_faster(x, len(weight), axes):
        return winograd.convolve(x, weight.unflatten(1, (-1, x.shape[2])), axes)
    return F.linear(_concat_delayed(x, delays), weight)


def adaptive_pool(x: Tensor, output_size: tuple[int, int], reduction: Literal["max", "mean"]) -> Tensor:
    """Apply adaptive pooling in a form that can be exported to ONNX.

    Args:
        x: Images [batch, channels, frames, rows].
        output_size: The output's number of frames and rows.
        reduction: The pooling operation.
    """
    if x.shape[2:] == output_size:
        return x
    if not torch.compiler.is_exporting():
        return F.adaptive_max_pool2d(x, output_size) if reduction == "max" else F.adaptive_avg_pool2d(x, output_size)
    # ONNX has no adaptive pooling for an input size that is not a multiple of the output size.
    for axis, cell_count in enumerate(output_size, 2):
        length = x.shape[axis]
        bounds = [(index * length // cell_count, -(-(index + 1) * length // cell_count)) for index in range(cell_count)]
        cells = [x.narrow(axis, start, stop - start) for start, stop in bounds]
        x = torch.stack([cell.amax(axis) if reduction == "max" else cell.mean(axis) for cell in cells], axis)
    return x


def to_image_batch(clips: Tensor, channel_count: int = 1) -> Tensor:
    """Convert clips to images [batch, channels, frames, rows] in channels-last memory format.

    Args:
        clips: [batch, frames, rows].
        channel_count: The number of identical channels.
    """
    return clips.unsqueeze(-1).expand(-1, -1, -1, channel_count).contiguous().permute(0, 3, 1, 2)


def scale_channels(channel_count: int, width: float) -> int:
    """Multiply `channel_count` by `width`, and round to a positive integer."""
    return max(1, round(channel_count * width))
