"""The length and spacing of clips."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ClipSpec:
    """Clips of `clip_s` seconds that start every `hop_s` seconds, in a spectrogram at `frame_rate_hz`."""

    clip_s: float
    hop_s: float
    frame_rate_hz: float

    @property
    def frame_count(self) -> int:
        """The number of frames in one clip."""
        return round(self.clip_s * self.frame_rate_hz)

    def get_start_frames(self, segment_frames: int) -> NDArray[np.int64]:
        """Return the index of the first frame of each clip that fits in a segment of `segment_frames` frames."""
        hop_frames = max(1.0, self.hop_s * self.frame_rate_hz)
        starts = np.round(np.arange(segment_frames / hop_frames + 1) * hop_frames).astype(np.int64)
        return starts[starts + self.frame_count <= segment_frames]
