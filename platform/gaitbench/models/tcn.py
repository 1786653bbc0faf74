"""The attention TCN of "Temporal Convolutional Neural Networks for Radar Micro-Doppler Based Gait Recognition"."""

from typing import Literal

import torch
from torch import Tensor, nn

from gaitbench.models.layers import ACTIVATIONS, Activation, convolve_frames
from gaitbench.models.registry import ModelSpec, Shape

KERNEL_SIZE = 3
# In the paper, small is up to 1.5 million parameters, medium is up to 7 million, and large is above that.
MAX_PARAMETERS = {"micro": 120_000, "tiny": 300_000, "small": 1_200_000, "medium": 4_000_000, "large": 9_000_000}


def _select_channel_count(max_parameters: int, layer_count: int, shape: Shape) -> int:
    """Return the largest multiple of 16 that keeps the network within `max_parameters`, and at least 16."""

    def count_parameters(channel_count: int) -> int:
        first_layer_weights = (KERNEL_SIZE + 1) * shape.rows * channel_count
        conv_weights = first_layer_weights + (layer_count - 1) * KERNEL_SIZE * channel_count**2
        return conv_weights + (3 * layer_count + 2) * channel_count + (channel_count + 1) * shape.people

    channel_count = 16
    while count_parameters(channel_count + 16) <= max_parameters:
        channel_count += 16
    return channel_count


class CausalLayer(nn.Module):
    """A dilated causal convolution, batch norm, an activation and a skip connection, on [batch, frames, channels].

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        dilation: The distance in frames between the kernel's taps.
        activation: The activation function.
        project_skip: Whether the skip connection is a linear layer instead of the identity.
    """

    def __init__(
        self, in_channels: int, out_channels: int, dilation: int, activation: Activation, *, project_skip: bool
    ) -> None:
        super().__init__()
        # The weight's column blocks are for the delays 0, dilation and 2 × dilation.
        self.taps = nn.Linear(KERNEL_SIZE * in_channels, out_channels, bias=False)
        self.norm = nn.BatchNorm1d(out_channels)
        self.skip = nn.Linear(in_channels, out_channels) if project_skip else nn.Identity()
        self.dilation = dilation
        self.activate = ACTIVATIONS[activation]

    def forward(self, x: Tensor) -> Tensor:
        _, frame_count, in_channels = x.shape
        # A tap with a delay of `frame_count` or more reads only padding.
        delays = [delay for delay in (self.dilation, 2 * self.dilation) if delay < frame_count]
        y = convolve_frames(x, self.taps.weight[:, : (1 + len(delays)) * in_channels], delays)
        y = self.norm(y.flatten(0, 1)).view_as(y)
        return self.activate(y) + self.skip(x)


class TCN(nn.Module):
    """Causal convolution layers, with attention pooling over each layer's frames and then over the layers.

    Args:
        shape: The input size and the number of classes.
        layers: The number of layers. Their dilations are 1, 2, 4 and so on.
        network_size: A key of `MAX_PARAMETERS`, which determines the channel count.
        activation: The activation function.
        dropout: The dropout probability before the output layer.
    """

    def __init__(
        self,
        shape: Shape,
        *,
        layers: int = 6,
        network_size: Literal["micro", "tiny", "small", "medium", "large"] = "small",
        activation: Activation = "relu",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        channel_count = _select_channel_count(MAX_PARAMETERS[network_size], layers, shape)
        self.layers = nn.ModuleList()
        for index in range(layers):
            in_channels = shape.rows if index == 0 else channel_count
            self.layers.append(CausalLayer(in_channels, channel_count, 2**index, activation, project_skip=index == 0))
        self.frame_scorers = nn.Parameter(torch.randn(layers, channel_count) / channel_count)  # w in equation 5
        self.layer_scorer = nn.Parameter(torch.randn(channel_count) / channel_count)  # ω in equation 6
        self.activate = ACTIVATIONS[activation]
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(channel_count, shape.people))

    def compute_hidden_states(self, clips: Tensor) -> list[Tensor]:
        """Return each layer's output [batch, frames, channels] for `clips` [batch, frames, rows]."""
        outputs = [clips]
        for layer in self.layers:
            outputs.append(layer(outputs[-1]))
        return outputs[1:]

    def apply_attention(self, clips: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
        """Evaluate equations 5 to 7 for `clips` [batch, frames, rows].

        Returns:
            The embeddings [batch, channels], each layer's frame weights [batch, frames], and the layer weights
            [batch, layers].
        """
        frame_weights, layer_embeddings = [], []
        for query, hidden_state in zip(self.frame_scorers, self.compute_hidden_states(clips), strict=True):
            layer_embedding, weights = _pool_with_attention(hidden_state, query)
            layer_embeddings.append(layer_embedding)
            frame_weights.append(weights)
        stacked_embeddings = self.activate(torch.stack(layer_embeddings, dim=1))
        embeddings, layer_weights = _pool_with_attention(stacked_embeddings, self.layer_scorer)
        return self.activate(embeddings), frame_weights, layer_weights

    def attention_over_frames(self, clips: Tensor) -> Tensor:
        """Return each frame's total weight in the embedding of `clips`, as [batch, frames]."""
        _, frame_weights, layer_weights = self.apply_attention(clips)
        return (torch.stack(frame_weights, dim=1) * layer_weights.unsqueeze(2)).sum(1)

    def forward(self, clips: Tensor) -> Tensor:
        return self.classifier(self.apply_attention(clips)[0])


def _pool_with_attention(values: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weighted sum of `values` [batch, length, channels] and its weights, softmax(tanh(query · value))."""
    weights = (values * query.to(values.dtype)).sum(2).tanh().softmax(1)
    return (values * weights.unsqueeze(2).to(values.dtype)).sum(1), weights


MODELS = [
    ModelSpec(
        "tcn",
        "Causal dilated convolutions with attention over frames and layers",
        TCN,
        Shape(people=100, frames=115, rows=192),
        any_length=True,
    )
]
