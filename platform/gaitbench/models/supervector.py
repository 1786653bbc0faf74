"""Supervectors, as in speaker verification: how a clip's frames deviate from a codebook of typical frames."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gaitbench.models.registry import ModelSpec, Shape
from gaitbench.models.torso import append_torso_view
from gaitbench.models.whitened_cosine import WhitenedCosine, compute_class_means

SCALES = ((5, 0.107), (9, 0.41))
"""For each scale: the number of frames in a stack, and the fraction of the clip that they span."""
MAX_FIT_STACKS = 8000
KMEANS_ITERATIONS = 10
VARIANCE_EXPONENT = 0.35
"""Each principal component is divided by its variance to this power. 0.5 would whiten it."""
SOFTNESS = 1 / 6
"""The temperature of the soft assignment, as a fraction of the mean squared distance to the nearest centre."""
RELEVANCE = 4.0
"""Added to a centre's weight, so that a centre with few frames contributes little."""
BATCH_SIZE = 256


class Codebook(nn.Module):
    """Maps clips [batch, frames, rows] to the normalised sums of residuals [batch, centres × components].

    Args:
        shape: The input size.
        scale: An element of `SCALES`.
        component_count: The number of principal components of a stack of frames.
        center_count: The number of k-means centres.
    """

    def __init__(self, shape: Shape, scale: tuple[int, float], component_count: int, center_count: int) -> None:
        super().__init__()
        self.tap_count = min(scale[0], shape.frames // 2 + 1)
        self.dilation = max(1, round(scale[1] * shape.frames / (scale[0] - 1)))
        stack_size = self.tap_count * shape.rows
        self.projection = nn.Parameter(torch.zeros(stack_size, min(component_count, stack_size)))
        self.centers = nn.Parameter(torch.zeros(center_count, self.projection.shape[1]))
        self.inverse_temperature = nn.Parameter(torch.ones(()))

    def _stack_frames(self, clips: Tensor) -> Tensor:
        """Return [batch, stacks, taps × rows]. There is no padding, so every stack lies inside its clip."""
        stack_count = clips.shape[1] - (self.tap_count - 1) * self.dilation
        return torch.cat([clips.narrow(1, tap * self.dilation, stack_count) for tap in range(self.tap_count)], 2)

    def _compute_affinities(self, points: Tensor) -> Tensor:
        """Return the negative squared distances to the centres, without the term that all centres share."""
        return 2 * points @ self.centers.T - self.centers.square().sum(1)

    def fit(self, clips: Tensor) -> None:
        """Fit the projection and the centres to a random sample of the stacks of `clips`."""
        clip_count = MAX_FIT_STACKS // self._stack_frames(clips[:1]).shape[1] + 1
        stacks = self._stack_frames(clips[torch.randperm(len(clips))[:clip_count]]).flatten(0, 1)
        _, singular_values, axes = torch.pca_lowrank(stacks, q=min(self.projection.shape[1], len(stacks)), niter=3)
        scales = (singular_values.square() / len(stacks)).clamp_min(1e-6) ** -VARIANCE_EXPONENT
        self.projection.zero_()[:, : len(scales)] = axes * scales
        points = stacks @ self.projection
        self.centers.copy_(points[torch.randint(len(points), (len(self.centers),))])
        center_indices = torch.arange(len(self.centers), device=clips.device)
        for _ in range(KMEANS_ITERATIONS):
            # Each centre counts as a member of its own cluster, so no cluster is empty.
            assignments = torch.cat([self._compute_affinities(points).argmax(1), center_indices])
            self.centers.copy_(compute_class_means(torch.cat([points, self.centers]), assignments))
        mean_distance = (points.square().sum(1) - self._compute_affinities(points).amax(1)).mean()
        self.inverse_temperature.copy_(1 / (SOFTNESS * mean_distance.clamp_min(1e-2)))

    def forward(self, clips: Tensor) -> Tensor:
        points = self._stack_frames(clips) @ self.projection
        assignments = (self.inverse_temperature * self._compute_affinities(points)).softmax(2)
        weights = assignments.sum(1).unsqueeze(2)
        residuals = assignments.transpose(1, 2) @ points - weights * self.centers
        return F.normalize((residuals / (weights + RELEVANCE).sqrt()).flatten(1))


class Supervector(nn.Module):
    """A codebook at two time scales over each frame and its torso-centred copy, scored by the whitened cosine.

    Args:
        shape: The input size and the number of classes.
        centers: The number of k-means centres per scale.
        components: The number of principal components of a stack of frames.
        shrinkage: The regularisation of the whitening.
    """

    closed_form = True

    def __init__(self, shape: Shape, *, centers: int = 64, components: int = 64, shrinkage: float = 0.1) -> None:
        super().__init__()
        input_shape = shape._replace(rows=2 * shape.rows)
        codebooks = [Codebook(input_shape, scale, components, centers) for scale in SCALES]
        self.codebooks = nn.ModuleList(codebooks)
        self.head = WhitenedCosine(sum(codebook.centers.numel() for codebook in codebooks), shape.people, shrinkage)
        self.requires_grad_(False)

    def _extract_features(self, clips: Tensor) -> Tensor:
        frames = append_torso_view(clips)
        return torch.cat([codebook(frames) for codebook in self.codebooks], 1)

    def fit(self, clips: Tensor, labels: Tensor) -> None:
        """Fit the codebooks and the output layer.

        Args:
            clips: The training clips [clips, frames, rows].
            labels: Each clip's person index.
        """
        sample = append_torso_view(clips[torch.randperm(len(clips))[: 4 * MAX_FIT_STACKS // clips.shape[1] + 1]])
        for codebook in self.codebooks:
            codebook.fit(sample)  # type: ignore[operator]
        self.head.fit(torch.cat([self._extract_features(batch) for batch in clips.split(BATCH_SIZE)]), labels)

    def forward(self, clips: Tensor) -> Tensor:
        return self.head(self._extract_features(clips))


MODELS = [
    ModelSpec(
        "supervector", "Codebook residuals scored by whitened cosine, in closed form", Supervector, Shape(100, 38, 64)
    )
]
