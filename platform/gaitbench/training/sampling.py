"""Sampling of clips in which every person has the same weight."""

import math

import torch
from torch import Tensor


class BalancedSampler:
    """Samples from a virtual sequence in which each person's clips are repeated up to the largest person's count.

    If all people have the same count, that sequence is `start_indices` ordered by person.

    Args:
        start_indices: The index of each clip's first frame.
        frame_labels: Each frame's person index, on the same device.
    """

    def __init__(self, start_indices: Tensor, frame_labels: Tensor) -> None:
        sorted_labels, order = frame_labels[start_indices].sort(stable=True)
        self._start_indices = start_indices[order]
        self._clip_counts = sorted_labels.unique_consecutive(return_counts=True)[1]
        self._offsets = self._clip_counts.cumsum(0) - self._clip_counts
        self._max_clip_count = int(self._clip_counts.max())
        self._length = len(self._clip_counts) * self._max_clip_count

    def _get_start_indices(self, positions: Tensor) -> Tensor:
        person_indices, person_positions = positions // self._max_clip_count, positions % self._max_clip_count
        clip_indices = person_positions * self._clip_counts[person_indices] // self._max_clip_count
        return self._start_indices[self._offsets[person_indices] + clip_indices]

    def sample_randomly(self, count: int, generator: torch.Generator) -> Tensor:
        """Return start indices drawn with replacement. It does not synchronise, so a CUDA graph can capture it.

        Args:
            count: The number of indices.
            generator: A random number generator on the device of the indices.
        """
        positions = torch.randint(self._length, (count,), generator=generator, device=self._offsets.device)
        return self._get_start_indices(positions)

    def sample_mean_count(self) -> Tensor:
        """Return evenly spaced start indices. Every person has the mean of the people's counts, rounded up."""
        count = math.ceil(len(self._start_indices) / len(self._clip_counts))
        clip_indices = torch.arange(count, device=self._offsets.device) * self._clip_counts[:, None] // count
        return self._start_indices[self._offsets[:, None] + clip_indices].flatten()

    def sample_evenly(self, max_count: int) -> Tensor:
        """Return at most `max_count` evenly spaced start indices. The people's counts differ by at most one."""
        step = math.ceil(self._length / max_count)
        return self._get_start_indices(torch.arange(0, self._length, step, device=self._offsets.device))
