"""DSDA, from "Dual-Scale Doppler Attention for Human Identification"."""

import math
import re
from itertools import islice, pairwise
from typing import Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gaitbench.models.layers import Activation, ActivationLayer, ConvPool, adaptive_pool, scale_channels, to_image_batch
from gaitbench.models.registry import ModelSpec, Shape
from gaitbench.models.shared_window_conv import SharedWindowConv

PAPER_FRAME_COUNT = 150
FEATURE_MAP_SIZE = 4
MIN_SHARED_CONV_COVERAGE = 2
"""The mean number of windows per frame from which `SharedWindowConv` computes the first block."""
BLOCK_CHANNELS = (8, 16, 32, 64)
TEMPORAL_POOL_SIZES = ((2, 3), (2, 3), (3, 1), (1, 5))  # Table 1
HOLISTIC_POOL_SIZES = ((6, 3), (2, 3), (3, 1), (1, 5))  # Table 2
Similarity = Literal["product", "sum", "concatenation"]
Scale = tuple[int, int]
"""The length and the stride of a sliding window, in frames."""


def parse_scales(scales: str, frame_count: int) -> list[Scale]:
    """Convert the `scales` setting to window lengths and strides in frames.

    Args:
        scales: Length/stride pairs such as "35/5 25/10", in units of 1/150 of the clip length.
        frame_count: The clip length.
    """
    matches = [re.fullmatch(r"(\d+)/(\d+)", scale) for scale in scales.split()]
    fractions = [(int(match[1]) / PAPER_FRAME_COUNT, int(match[2]) / PAPER_FRAME_COUNT) for match in matches if match]
    if not matches or not all(matches) or not all(0 < fraction <= 1 for pair in fractions for fraction in pair):
        raise ValueError(f'scales must be length/stride pairs from 1 to 150, such as "35/5 25/10", not "{scales}"')
    # Rounding down never reduces the window count: "50/50" gives three windows for any clip length.
    return [
        (max(1, int(length * frame_count + 1e-9)), max(1, int(stride * frame_count + 1e-9)))
        for length, stride in fractions
    ]


def _find_superset_scale(scale: Scale, candidates: list[Scale]) -> Scale:
    """Return the candidate with the smallest stride whose windows include those of `scale`: 25/10 for 25/20."""
    return min((length, stride) for length, stride in candidates if length == scale[0] and scale[1] % stride == 0)


class WindowEncoder(nn.Module):
    """Maps windows [batch, frames, rows] to features [batch, 4 × 4 × channels].

    Args:
        frame_count: The length of the shortest window.
        row_count: The number of velocity bins.
        pool_sizes: Each block's maximum pool size in frames and rows. Further blocks do not pool.
        block_channels: Each block's number of output channels.
        activation: The activation function.
    """

    def __init__(
        self,
        frame_count: int,
        row_count: int,
        pool_sizes: tuple[tuple[int, int], ...],
        block_channels: list[int],
        activation: Activation,
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        for index, (in_channels, out_channels) in enumerate(pairwise([1, *block_channels])):
            frame_pool, row_pool = pool_sizes[index] if index < len(pool_sizes) else (1, 1)
            frame_pool = max(1, min(frame_pool, frame_count // FEATURE_MAP_SIZE))
            row_pool = max(1, min(row_pool, row_count // FEATURE_MAP_SIZE))
            self.blocks.append(ConvPool(in_channels, out_channels, (frame_pool, row_pool), activation))
            frame_count, row_count = frame_count // frame_pool, row_count // row_pool
        self.norm = nn.LayerNorm(FEATURE_MAP_SIZE**2 * block_channels[-1])

    def forward(self, windows: Tensor) -> Tensor:
        return self.apply_remaining_blocks(self.blocks[0](to_image_batch(windows)))

    def apply_remaining_blocks(self, x: Tensor) -> Tensor:
        """Compute the features from `x`, the first block's output [batch, channels, frames, rows]."""
        for block in islice(self.blocks, 1, None):
            x = block(x)
        x = adaptive_pool(x, (FEATURE_MAP_SIZE, FEATURE_MAP_SIZE), "max")
        return self.norm(x.permute(0, 2, 3, 1).flatten(1))


class WindowAttention(nn.Module):
    """Equations 5 to 7 on [batch, windows, features]: adds the weighted sum of all windows to each window.

    Args:
        feature_count: The number of features per window.
        similarity: How the projections of two windows are combined into a score.
    """

    def __init__(self, feature_count: int, similarity: Similarity) -> None:
        super().__init__()
        self.w1 = nn.Linear(feature_count, feature_count, bias=False)
        self.w2 = nn.Linear(feature_count, feature_count, bias=False)
        self.similarity = similarity
        if similarity != "product":
            self.mix = nn.Linear(feature_count * (1 if similarity == "sum" else 2), 1, bias=False)
        self.norm = nn.LayerNorm(feature_count)

    def compute_weights(self, x: Tensor) -> Tensor:
        """Return the attention weights [batch, windows] for `x` [batch, windows, features]."""
        # The paper's sum over j and its unscaled product would saturate the softmax, so both are normalised.
        queries, mean_key = F.elu(self.w1(x)), F.elu(self.w2(x)).mean(1, keepdim=True)
        if self.similarity == "product":
            sum_dtype = torch.promote_types(x.dtype, torch.float32)
            scores = (queries * mean_key).sum(2, dtype=sum_dtype) / math.sqrt(x.shape[2])
        elif self.similarity == "sum":
            scores = self.mix(queries + mean_key).squeeze(2)
        else:
            scores = self.mix(torch.cat([queries, mean_key.expand_as(queries)], dim=2)).squeeze(2)
        return scores.softmax(1)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + (self.compute_weights(x).unsqueeze(2).to(x.dtype) * x).sum(1, keepdim=True))


class DSDA(nn.Module):
    """Temporal window attention (TWA) over sliding windows, and holistic window attention (HWA) over the full clip.

    Args:
        shape: The input size and the number of classes.
        scales: The sliding windows as length/stride pairs, in units of 1/150 of the clip length.
        layers: The number of convolution blocks in each encoder.
        width: The multiplier of every block's channel count.
        activation: The activation function.
        similarity: The attention's score function.
        branches: The branches to build. "temporal" and "holistic" are the paper's ablations.
        dropout: The dropout probability before the output layer.
    """

    def __init__(
        self,
        shape: Shape,
        *,
        scales: str = "50/50",
        layers: int = 4,
        width: float = 1.0,
        activation: Activation = "elu",
        similarity: Similarity = "product",
        branches: Literal["both", "temporal", "holistic"] = "both",
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        base_channels = [*BLOCK_CHANNELS[: layers - 1], *[BLOCK_CHANNELS[-1]] * layers][:layers]
        block_channels = [scale_channels(channel_count, width) for channel_count in base_channels]
        feature_count = FEATURE_MAP_SIZE**2 * block_channels[-1]
        self.scales = parse_scales(scales, shape.frames) if branches != "holistic" else []
        self.has_holistic = branches != "temporal"
        vector_count = sum((shape.frames - length) // stride + 1 for length, stride in self.scales)
        self.encoded_scales = [scale for scale in self.scales if scale == _find_superset_scale(scale, self.scales)]
        self.overlap: SharedWindowConv | None = None
        if self.scales:
            min_length = min(length for length, _ in self.scales)
            self.temporal = WindowEncoder(min_length, shape.rows, TEMPORAL_POOL_SIZES, block_channels, activation)
            self.twa = WindowAttention(feature_count, similarity)
            if sum(length / stride for length, stride in self.encoded_scales) >= MIN_SHARED_CONV_COVERAGE:
                frame_pool = cast(ConvPool, self.temporal.blocks[0]).pool_size[0]
                self.overlap = SharedWindowConv(shape.frames, self.encoded_scales, frame_pool)
        if self.has_holistic:
            self.holistic = WindowEncoder(shape.frames, shape.rows, HOLISTIC_POOL_SIZES, block_channels, activation)
            vector_count += 1 + len(self.scales)
        if branches == "both":  # Without the temporal branch, HWA would have only one input vector.
            self.hwa = WindowAttention(feature_count, similarity)
        self.classifier = nn.Sequential(
            nn.Linear(vector_count * feature_count, 128),
            ActivationLayer(activation),
            nn.Dropout(dropout),
            nn.Linear(128, shape.people),
        )

    def _run_temporal_encoder(self, clips: Tensor) -> list[Tensor]:
        """Return [batch × windows, features] for each of `encoded_scales`."""
        if self.overlap:
            return [self.temporal.apply_remaining_blocks(x) for x in self.overlap(clips, self.temporal.blocks[0])]
        return [self.temporal(clips.unfold(1, *scale).transpose(2, 3).flatten(0, 1)) for scale in self.encoded_scales]

    def encode_windows(self, clips: Tensor) -> list[Tensor]:
        """Map `clips` [batch, frames, rows] to [batch, windows, features] for each of `scales`."""
        features_by_scale = {
            scale: features.unflatten(0, (clips.shape[0], -1))
            for scale, features in zip(self.encoded_scales, self._run_temporal_encoder(clips), strict=True)
        }
        outputs = []
        for scale in self.scales:
            superset = scale if scale in features_by_scale else _find_superset_scale(scale, self.encoded_scales)
            outputs.append(features_by_scale[superset][:, :: scale[1] // superset[1]])
        return outputs

    def attention_over_frames(self, clips: Tensor) -> Tensor:
        """Return weights [batch, frames] for `clips`: each TWA weight, divided equally among its window's frames."""
        frame_weights = clips.new_zeros(clips.shape[:2])
        for (length, stride), windows in zip(self.scales, self.encode_windows(clips), strict=True):
            for index, weight in enumerate(self.twa.compute_weights(windows).unbind(1)):
                start = index * stride
                frame_weights[:, start : start + length] += weight.unsqueeze(1) / length / len(self.scales)
        return frame_weights

    def forward(self, clips: Tensor) -> Tensor:
        outputs = [self.twa(windows) for windows in self.encode_windows(clips)]
        if self.has_holistic:
            clip_features = self.holistic(clips)
            differences = [clip_features - window_features.mean(1) for window_features in outputs]
            holistic_features = torch.stack([clip_features, *differences], dim=1)
            outputs.append(self.hwa(holistic_features) if self.scales else holistic_features)
        return self.classifier(torch.cat(outputs, dim=1).flatten(1))


MODELS = [ModelSpec("dsda", "Dual-scale Doppler attention over short and whole windows", DSDA, Shape(5, 150, 205))]
