"""The view of a clip from the walker's torso, in which the limbs' motion does not depend on speed or direction."""

import torch
from torch import Tensor
from torch.nn import functional as F

TORSO_INVERSE_TEMPERATURE = 2.0
"""Of the soft argmax over standardised rows that estimates the torso's velocity."""
TORSO_SMOOTHING_FRAMES = 7
CENTERED_SPAN_FRACTION = 0.5
"""The fraction of the velocity range that a torso-centred clip covers."""


def center_on_torso(clips: Tensor) -> Tensor:
    """Resample each frame around the torso's velocity, with the walking direction towards higher row indices.

    Args:
        clips: Standardised clips [batch, frames, rows]. The result has the same shape.
    """
    last_row = clips.shape[2] - 1
    row_indices = torch.arange(last_row + 1, device=clips.device)
    torso_rows = ((TORSO_INVERSE_TEMPERATURE * clips.float()).softmax(2) * row_indices).sum(2).unsqueeze(1)
    torso_rows = F.avg_pool1d(
        torso_rows, TORSO_SMOOTHING_FRAMES, stride=1, padding=TORSO_SMOOTHING_FRAMES // 2, count_include_pad=False
    ).transpose(1, 2)
    row_step = torch.where(torso_rows > last_row / 2, CENTERED_SPAN_FRACTION, -CENTERED_SPAN_FRACTION)
    coordinates = (torso_rows + row_step * (row_indices - last_row / 2)).clamp(0, last_row)
    lower_indices = coordinates.long()
    lower_values = clips.gather(2, lower_indices)
    upper_values = clips.gather(2, (lower_indices + 1).clamp_max(last_row))
    return lower_values + (upper_values - lower_values) * (coordinates - lower_indices).to(clips.dtype)


def append_torso_view(clips: Tensor) -> Tensor:
    """Return [batch, frames, 2 × rows]: each frame of `clips`, followed by its torso-centred copy."""
    return torch.cat([clips, center_on_torso(clips)], dim=2)
