"""Batched data augmentation."""

import torch
from torch import Tensor

from gaitbench.training.hyperparameters import TrainingHyperparameters


def augment_clips(clips: Tensor, hyperparameters: TrainingHyperparameters, generator: torch.Generator) -> Tensor:
    """Return `clips` with a random velocity shift, row noise, gain and time mask.

    Args:
        clips: Standardised clips [batch, frames, rows]. They may be modified in place.
        hyperparameters: The strength of each augmentation. A strength of 0 disables it.
        generator: A random number generator on the device of `clips`.
    """
    batch_size, frame_count, row_count = clips.shape

    def sample_uniform() -> Tensor:
        return torch.rand(batch_size, 1, 1, generator=generator, device=clips.device)

    if hyperparameters.velocity_shift:
        shifts = ((2 * sample_uniform() - 1) * hyperparameters.velocity_shift * row_count).round().long()
        row_indices = (torch.arange(row_count, device=clips.device) + shifts).clamp(0, row_count - 1)
        clips = clips.gather(2, row_indices.expand_as(clips))
    if hyperparameters.noise:
        row_noise = torch.randn(batch_size, 1, row_count, generator=generator, device=clips.device)
        clips += (row_noise * hyperparameters.noise).to(clips.dtype)
    if hyperparameters.gain:
        clips += ((2 * sample_uniform() - 1) * hyperparameters.gain).to(clips.dtype)
    if hyperparameters.time_mask:
        mask_length = sample_uniform() * hyperparameters.time_mask * frame_count
        mask_start = sample_uniform() * (frame_count - mask_length)
        offsets = torch.arange(frame_count, device=clips.device).unsqueeze(1) - mask_start
        clips *= ((offsets < 0) | (offsets >= mask_length)).to(clips.dtype)
    return clips
