"""A single-channel `ConvPool` over overlapping windows, which computes each distinct value once."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gaitbench.models.layers import ConvPool


class SharedWindowConv(nn.Module):
    """Applies a `ConvPool` to every sliding window of a clip.

    A convolved frame depends on a triple of input frames, so it is equal in all windows that contain that triple.
    The buffers index the distinct triples, the distinct pooling groups of triples, and each window's groups.

    Args:
        frame_count: The clip length.
        scales: The window lengths and strides, in frames.
        frame_pool: The block's pool size along time.
    """

    triple_indices: Tensor
    group_indices: Tensor
    output_indices: Tensor

    def __init__(self, frame_count: int, scales: Sequence[tuple[int, int]], frame_pool: int) -> None:
        super().__init__()
        triple_ids: dict[tuple[int, ...], int] = {}
        group_ids: dict[tuple[int, ...], int] = {}
        output_indices, self.output_sizes = [], []
        padding_index = frame_count  # `forward` appends one frame of zeros to the clip.
        for length, stride in scales:
            starts, pooled_length = range(0, frame_count - length + 1, stride), length // frame_pool
            for start in starts:
                padded_window = (padding_index, *range(start, start + length), padding_index)
                window_triples = tuple(
                    triple_ids.setdefault(padded_window[offset : offset + 3], len(triple_ids))
                    for offset in range(pooled_length * frame_pool)
                )
                output_indices += [
                    group_ids.setdefault(window_triples[offset : offset + frame_pool], len(group_ids))
                    for offset in range(0, len(window_triples), frame_pool)
                ]
            self.output_sizes.append((len(starts), pooled_length))
        self.register_buffer("triple_indices", torch.tensor(list(triple_ids)).flatten(), persistent=False)
        self.register_buffer("group_indices", torch.tensor(list(group_ids)).flatten(), persistent=False)
        self.register_buffer("output_indices", torch.tensor(output_indices), persistent=False)

    def forward(self, clips: Tensor, block: ConvPool) -> list[Tensor]:
        """Return the output of `block` for each scale, as [batch × windows, channels, frames, rows].

        Args:
            clips: [batch, frames, rows].
            block: A block with one input channel.
        """
        triples = F.pad(clips, (0, 0, 0, 1)).index_select(1, self.triple_indices).unflatten(1, (-1, 3)).transpose(1, 2)
        triples = triples.contiguous(memory_format=torch.channels_last)
        x = F.conv2d(triples, block.conv.weight.transpose(1, 2), block.conv.bias, padding=(0, 1))
        x = F.max_pool2d(x if block.pool_before_activation else block.activate(x), (1, block.pool_size[1]))
        x = F.max_pool2d(_select_frames(x, self.group_indices), (block.pool_size[0], 1))
        x = block.activate(x) if block.pool_before_activation else x
        indices_by_scale = self.output_indices.split([count * length for count, length in self.output_sizes])
        return [
            _select_frames(x, indices).unflatten(2, size).transpose(1, 2).flatten(0, 1)
            for indices, size in zip(indices_by_scale, self.output_sizes, strict=True)
        ]


def _select_frames(images: Tensor, frame_indices: Tensor) -> Tensor:
    """Index `images` [batch, channels, frames, rows] in channels-last order, in which each frame is contiguous."""
    return images.permute(0, 2, 3, 1).index_select(1, frame_indices).permute(0, 3, 1, 2)
