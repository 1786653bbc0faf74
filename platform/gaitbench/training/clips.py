"""Preprocessing of spectrograms, and batching of their clips on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import Floats
from gaitbench.training.device import DeviceConfig
from gaitbench.training.hyperparameters import TrainingHyperparameters
from gaitbench.training.metrics import compute_person_weights


@dataclass(frozen=True)
class SpectrogramSet:
    """Labelled spectrograms. No clip spans two of them.

    Attributes:
        spectrograms: Arrays [frames, rows] in dB.
        labels: Each spectrogram's person index.
    """

    spectrograms: Sequence[Floats]
    labels: NDArray[np.int64]


@cache
def _get_binning_matrix(row_count: int, bin_count: int) -> Floats:
    """Return the matrix [row_count, bin_count] that averages the input rows which overlap each output bin."""
    row_indices, bin_edges = np.arange(row_count)[:, None], np.arange(bin_count + 1) * row_count
    overlaps = ((row_indices + 1) * bin_count > bin_edges[:-1]) & (row_indices * bin_count < bin_edges[1:])
    return (overlaps / overlaps.sum(0)).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """The transform from a spectrogram to a network's input.

    Attributes:
        velocity_bins: The number of output rows.
        frame_stride: The number of consecutive frames that are averaged into one input frame.
        mean: The mean of the training data, in dB.
        std: The standard deviation of the training data, in dB.
        standardize: Whether `transform` applies `mean` and `std`.
    """

    velocity_bins: int
    frame_stride: int
    mean: float
    std: float
    standardize: bool = True

    @classmethod
    def fit(cls, training_set: SpectrogramSet, hyperparameters: TrainingHyperparameters) -> "Preprocessing":
        """Estimate the standardisation from every fourth frame, with the same weight for every person.

        Args:
            training_set: The training data, without validation or test data.
            hyperparameters: Provides `velocity_bins`, which is limited to the data's row count, and `frame_stride`.
        """
        row_count = training_set.spectrograms[0].shape[1]
        samples = [spectrogram[::4] for spectrogram in training_set.spectrograms]
        frame_weights = compute_person_weights(np.repeat(training_set.labels, [len(sample) for sample in samples]))
        frames = np.concatenate(samples).astype(np.float64)
        mean = np.average(frames.mean(1), weights=frame_weights)
        variance = np.average(np.square(frames - mean).mean(1), weights=frame_weights)
        return cls(
            velocity_bins=min(row_count, hyperparameters.velocity_bins or row_count),
            frame_stride=hyperparameters.frame_stride,
            mean=float(mean),
            std=float(np.sqrt(variance)) or 1.0,
        )

    def transform(self, spectrogram: Tensor) -> Tensor:
        """Bin the rows, apply a moving average of `frame_stride` frames, and standardise.

        Args:
            spectrogram: [..., frames, rows] in dB.

        Returns:
            [..., frames, velocity_bins]. The caller selects every `frame_stride`-th frame.
        """
        if spectrogram.shape[-1] != self.velocity_bins:
            binning_matrix = _get_binning_matrix(spectrogram.shape[-1], self.velocity_bins)
            spectrogram = spectrogram @ torch.tensor(binning_matrix, device=spectrogram.device)
        # `roll` wraps around only in the last `frame_stride - 1` frames, which no clip selects.
        shifted_copies = (spectrogram.roll(-shift, -2) for shift in range(1, self.frame_stride))
        spectrogram = sum(shifted_copies, spectrogram) / self.frame_stride
        return (spectrogram - self.mean) / self.std if self.standardize else spectrogram

    def transform_clips(self, clips_db: Tensor) -> Tensor:
        """Map `clips_db` [batch, frames, rows] to the clips that `ClipDataset.gather_clips` would return."""
        strided_length = clips_db.shape[1] // self.frame_stride
        return self.transform(clips_db)[:, : strided_length * self.frame_stride : self.frame_stride]


class ClipDataset:
    """Preprocessed spectrograms, concatenated on the device so that one gather operation produces a batch.

    Args:
        spectrogram_set: The spectrograms and their labels.
        clip_spec: The clip length and hop.
        preprocessing: The transform to apply to each spectrogram.
        device_config: The device and dtype of `frames`.

    Attributes:
        frames: [total frames, velocity_bins].
        labels: Each frame's person index.
        lengths: Each spectrogram's frame count.
        offsets: The index in `frames` of each spectrogram's first frame.
        start_indices: The index in `frames` of the first frame of each clip that `clip_spec` defines.
    """

    def __init__(
        self,
        spectrogram_set: SpectrogramSet,
        clip_spec: ClipSpec,
        preprocessing: Preprocessing,
        device_config: DeviceConfig,
    ) -> None:
        self.device, self.frame_stride = device_config.device, preprocessing.frame_stride
        spectrograms = spectrogram_set.spectrograms
        tensors = (torch.tensor(spectrogram, dtype=torch.float32, device=self.device) for spectrogram in spectrograms)
        self.frames = torch.cat([preprocessing.transform(tensor).to(device_config.dtype) for tensor in tensors])
        self.lengths = np.array([len(spectrogram) for spectrogram in spectrograms])
        self.offsets = np.cumsum(self.lengths) - self.lengths
        self.labels = torch.tensor(np.repeat(spectrogram_set.labels, self.lengths), device=self.device)
        self._spectrogram_labels = spectrogram_set.labels
        self.clip_frame_count = clip_spec.frame_count
        self._local_starts = [clip_spec.get_start_frames(int(length)) for length in self.lengths]
        self.start_indices = self._to_global_indices(self._local_starts)

    def _to_global_indices(self, local_indices: list[NDArray[np.int64]]) -> Tensor:
        """Convert frame indices within each spectrogram to indices in `frames`."""
        global_indices = [offset + indices for offset, indices in zip(self.offsets, local_indices, strict=True)]
        return torch.tensor(np.concatenate(global_indices), device=self.device)

    def subsample_start_indices(self, target_count: int) -> Tensor:
        """Return evenly spaced elements of `start_indices`, with at least one per spectrogram.

        Args:
            target_count: The approximate maximum number of elements. Each person has an equal quota of it.
        """
        clip_counts = np.bincount(self._spectrogram_labels, [len(starts) for starts in self._local_starts])
        steps = np.ceil(clip_counts * np.count_nonzero(clip_counts) / target_count).astype(int)
        labelled_starts = zip(self._spectrogram_labels, self._local_starts, strict=True)
        return self._to_global_indices([starts[:: steps[label]] for label, starts in labelled_starts])

    def get_crop_start_indices(self, frame_count: int) -> Tensor:
        """Return every index at which a crop of `frame_count` frames lies within one spectrogram."""
        return self._to_global_indices([np.arange(length - frame_count + 1) for length in self.lengths])

    def gather_clips(self, start_indices: Tensor, frame_count: int | None = None) -> Tensor:
        """Return clips [len(start_indices), frame_count // frame_stride, velocity_bins].

        Args:
            start_indices: The index in `frames` of each clip's first frame.
            frame_count: The clip length before striding. The default is the clip spec's.
        """
        strided_length = (frame_count or self.clip_frame_count) // self.frame_stride
        frame_offsets = torch.arange(strided_length, device=self.device) * self.frame_stride
        return F.embedding(start_indices.unsqueeze(1) + frame_offsets, self.frames)
