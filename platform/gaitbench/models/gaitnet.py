"""GaitNet, designed for gaitbench: torso-centred velocities, a time-delay network, and statistics pooling."""

import torch
from torch import Tensor, nn

from gaitbench.models.layers import ACTIVATIONS, Activation, convolve_frames
from gaitbench.models.registry import ModelSpec, Shape
from gaitbench.models.torso import append_torso_view


class TimeDelayLayer(nn.Module):
    """A convolution over time, batch norm and an activation, on [batch, frames, channels].

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        dilation: The distance in frames between the kernel's three taps, or 0 for a pointwise convolution.
        activation: The activation function.
    """

    def __init__(self, in_channels: int, out_channels: int, dilation: int, activation: Activation) -> None:
        super().__init__()
        self.delays = (dilation, -dilation) if dilation else ()
        self.taps = nn.Linear((1 + len(self.delays)) * in_channels, out_channels, bias=False)
        self.norm = nn.BatchNorm1d(out_channels)
        self.activate = ACTIVATIONS[activation]

    def forward(self, x: Tensor) -> Tensor:
        y = convolve_frames(x, self.taps.weight, self.delays)
        return self.activate(self.norm(y.flatten(0, 1)).view_as(y))


class GaitNet(nn.Module):
    """Residual time-delay layers over a clip and its torso-centred copy, pooled to a mean and standard deviation.

    Args:
        shape: The input size and the number of classes.
        layers: The number of residual layers. Their dilations are 1, 2, 3 and so on.
        units: The number of channels in each residual layer.
        activation: The activation function.
        dropout: The dropout probability before the output layer.
    """

    def __init__(
        self,
        shape: Shape,
        *,
        layers: int = 3,
        units: int = 128,
        activation: Activation = "relu",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.first = TimeDelayLayer(2 * shape.rows, units, 0, activation)
        self.blocks = nn.ModuleList(TimeDelayLayer(units, units, 1 + index, activation) for index in range(layers))
        self.last = TimeDelayLayer(units, 2 * units, 0, activation)
        self.classifier = nn.Sequential(
            nn.BatchNorm1d(4 * units), nn.Dropout(dropout), nn.Linear(4 * units, shape.people)
        )

    def forward(self, clips: Tensor) -> Tensor:
        x = self.first(append_torso_view(clips))
        for block in self.blocks:
            x = x + block(x)
        x = self.last(x).float()
        mean = x.mean(1)
        std = ((x * x).mean(1) - mean * mean).clamp_min(1e-4).sqrt()
        return self.classifier(torch.cat([mean, std], dim=1))


MODELS = [
    ModelSpec(
        "gaitnet",
        "Ours: torso-centred time-delay network with statistics pooling",
        GaitNet,
        Shape(people=100, frames=38, rows=64),
        any_length=True,
    )
]
