"""A nearest-centroid classifier on whitened embeddings. Enrolling a person requires no training."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from gaitbench.models.whitened_cosine import compute_class_means

MAX_COMPONENTS = 512
"""Embeddings with more features are reduced by PCA."""
SHRINKAGE = 0.3
"""The fraction of the mean within-class variance that is added to each eigenvalue."""
MIN_CENTROID_LENGTH = 1e-3
"""A length of 0 or less would lose or reverse the direction."""


@dataclass(frozen=True, kw_only=True)
class Gallery:
    """The enrolled people.

    Attributes:
        mean: The mean over people of their mean training embedding [features].
        whitening_matrix: [features, components]. It whitens the regularised within-class covariance.
        centroids: [people, components]. Each has the mean direction of the person's whitened embeddings, and their mean
            length along that direction. In a bundle of format 1, all have length 1.
    """

    mean: Tensor
    whitening_matrix: Tensor
    centroids: Tensor

    @classmethod
    def fit(cls, embeddings: Tensor, labels: Tensor) -> "Gallery":
        """Fit the whitening transform with the same weight for every person, and enrol the people in `labels`.

        Args:
            embeddings: [clips, features].
            labels: Each clip's person index. Every index from 0 to the maximum must occur.
        """
        class_means, clip_counts = compute_class_means(embeddings, labels), labels.bincount()
        mean = class_means.mean(0)
        # Second moments are quadratic in the rows, so each row is scaled by the square root of its weight.
        row_scales = (len(labels) / (len(clip_counts) * clip_counts[labels, None])).sqrt()
        residuals = (row_scales * (embeddings - class_means[labels])).double()
        if len(mean) > MAX_COMPONENTS:
            component_count = min(MAX_COMPONENTS, len(embeddings))
            basis = torch.pca_lowrank(row_scales * (embeddings - mean), q=component_count, center=False)[2].double()
        else:
            basis = torch.eye(len(mean), dtype=torch.float64)
        residuals = residuals @ basis
        eigenvalues, eigenvectors = torch.linalg.eigh(residuals.T @ residuals / len(residuals))
        variances = eigenvalues.clamp_min(0) + SHRINKAGE * eigenvalues.mean() + 1e-12
        whitening_matrix = (basis @ eigenvectors / variances.sqrt()).float()
        empty_gallery = cls(mean=mean, whitening_matrix=whitening_matrix, centroids=torch.empty(0, len(variances)))
        return empty_gallery.add_people(embeddings, labels)

    def whiten_embeddings(self, embeddings: Tensor) -> Tensor:
        """Map `embeddings` [clips, features] to [clips, components]."""
        return (embeddings - self.mean) @ self.whitening_matrix

    def add_people(self, embeddings: Tensor, labels: Tensor) -> "Gallery":
        """Return a copy with one centroid appended per new person.

        Args:
            embeddings: [clips, features].
            labels: Each clip's index among the new people, from 0.
        """
        whitened = self.whiten_embeddings(embeddings)
        directions = F.normalize(compute_class_means(F.normalize(whitened), labels))
        lengths = (compute_class_means(whitened, labels) * directions).sum(1, keepdim=True)
        new_centroids = directions * lengths.clamp_min(MIN_CENTROID_LENGTH)
        return replace(self, centroids=torch.cat([self.centroids, new_centroids]))

    def compute_similarities(self, embeddings: Tensor) -> Tensor:
        """Return the cosine similarities [clips, people] of `embeddings` [clips, features] to the centroids."""
        return F.normalize(self.whiten_embeddings(embeddings)) @ F.normalize(self.centroids).T
