"""The closed-form output layer of models whose features need no gradient descent."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LOGITS_PER_COSINE = 20.0
"""Scales cosine similarities to logits. It does not affect the argmax."""
MIN_COMPONENTS = 256
"""Directions beyond one per person do not change a clip's ranking. They separate people who are enrolled later."""
MIN_RELATIVE_EIGENVALUE = 1e-6


def compute_class_means(features: Tensor, labels: Tensor) -> Tensor:
    """Return the mean of `features` [clips, features] for each of `labels`, or zero for a label without clips."""
    counts = labels.bincount().clamp_min(1)
    return features.new_zeros(len(counts), features.shape[1]).index_add(0, labels, features) / counts[:, None]


def _solve_covariance(residuals: Tensor, right_side: Tensor, shrinkage: float) -> Tensor:
    """Multiply `right_side` [features, columns] by the inverse of the regularised covariance of `residuals`."""
    clip_count, feature_count = residuals.shape
    uses_gram_matrix = clip_count < feature_count
    moments = (residuals @ residuals.T if uses_gram_matrix else residuals.T @ residuals).double()
    ridge = shrinkage * moments.diagonal().mean() + 1e-6
    moments.diagonal().add_(ridge)
    factor = torch.linalg.cholesky(moments)
    if not uses_gram_matrix:
        return clip_count * torch.cholesky_solve(right_side.double(), factor).float()
    coefficients = torch.cholesky_solve((residuals @ right_side).double(), factor).float()
    return (right_side - residuals.T @ coefficients) * (clip_count / ridge.float())  # The Woodbury identity.


class WhitenedCosine(nn.Module):
    """Scores features by their cosine to each person's mean, after whitening the within-person covariance.

    The full whitening matrix would be features × features. Only a subspace that contains the means is stored.

    Args:
        feature_count: The number of input features.
        person_count: The number of classes.
        shrinkage: The fraction of the mean eigenvalue that is added to each eigenvalue.
    """

    def __init__(self, feature_count: int, person_count: int, shrinkage: float) -> None:
        super().__init__()
        self.shrinkage, self.groups_per_person = shrinkage, math.ceil(MIN_COMPONENTS / person_count)
        component_count = min(feature_count, person_count * self.groups_per_person)
        self.mean = nn.Parameter(torch.zeros(feature_count))
        self.projection = nn.Parameter(torch.zeros(feature_count, component_count))
        self.output = nn.Linear(component_count, person_count, bias=False)
        self.requires_grad_(False)

    def _compute_group_means(self, features: Tensor, labels: Tensor) -> Tensor:
        """Divide each person's clips into consecutive groups. The span of the groups' means has the person's mean."""
        counts, order = labels.bincount(), labels.argsort(stable=True)
        positions = order.argsort() - (counts.cumsum(0) - counts)[labels]
        group_indices = labels * self.groups_per_person + positions * self.groups_per_person // counts[labels]
        return compute_class_means(features, group_indices)

    def fit(self, features: Tensor, labels: Tensor) -> None:
        """Fit the layer.

        Args:
            features: [clips, features]. They are overwritten.
            labels: Each clip's person index.
        """
        self.mean.copy_(features.mean(0))
        features -= self.mean
        class_means, basis = compute_class_means(features, labels), self._compute_group_means(features, labels)
        directions = _solve_covariance(features.sub_(class_means[labels]), basis.T, self.shrinkage)
        eigenvalues, eigenvectors = torch.linalg.eigh((basis @ directions).double())
        is_kept = eigenvalues > MIN_RELATIVE_EIGENVALUE * eigenvalues[-1].clamp_min(1e-12)
        whitening = (eigenvectors[:, is_kept] / eigenvalues[is_kept].sqrt())[:, -self.projection.shape[1] :].float()
        self.projection.zero_()[:, : whitening.shape[1]] = directions @ whitening
        self.output.weight.copy_(LOGITS_PER_COSINE * F.normalize(class_means @ self.projection))

    def forward(self, features: Tensor) -> Tensor:
        return self.output(F.normalize((features - self.mean) @ self.projection))
