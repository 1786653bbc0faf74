"""The classical baseline of the DSDA paper: principal components, then one SVM per person."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from gaitbench.models.registry import ModelSpec, Shape

LOGITS_PER_MARGIN = 5.0
"""Scales SVM margins, which are near ±1, to logits. It does not affect the argmax."""


class PcaSvm(nn.Module):
    """PCA and one-vs-rest SVMs. The fitted state is in tensors, so it is stored and exported like a network's.

    Args:
        shape: The input size and the number of classes.
        components: The maximum number of principal components.
        kernel: The SVM kernel.
        features: "pixels" uses the clip's values. "cadence" uses each row's magnitude spectrum over time, which does
            not depend on the gait phase at which the clip starts.
        penalty: The SVM regularisation parameter C.
        gamma: The RBF kernel coefficient, for projections with a mean squared norm of 1.
    """

    closed_form = True

    def __init__(
        self,
        shape: Shape,
        *,
        components: int = 128,
        kernel: Literal["rbf", "linear"] = "rbf",
        features: Literal["pixels", "cadence"] = "cadence",
        penalty: float = 10.0,
        gamma: float = 1.0,
    ) -> None:
        super().__init__()
        self.person_count, self.component_count, self.kernel = shape.people, components, kernel
        self.feature_type, self.penalty, self.gamma = features, penalty, gamma
        self.fitted = nn.ParameterDict(
            {name: nn.Parameter(torch.empty(0), False) for name in ("mean", "axes", "support", "dual", "bias")}
        )
        self.register_load_state_dict_pre_hook(PcaSvm._resize_parameters)

    def _resize_parameters(self, state_dict: dict[str, Tensor], prefix: str, *_: Any) -> None:
        """Match the shapes in `state_dict`, which depend on the number of training clips."""
        for name, parameter in self.fitted.items():
            parameter.data = torch.empty_like(state_dict[f"{prefix}fitted.{name}"])

    def _extract_features(self, clips: Tensor) -> Tensor:
        return (torch.fft.rfft(clips, dim=1).abs().sqrt() if self.feature_type == "cadence" else clips).flatten(1)

    def _compute_kernel_matrix(self, x: Tensor, y: Tensor) -> Tensor:
        if self.kernel == "linear":
            return x @ y.T
        return torch.exp(self.gamma * (2 * x @ y.T - x.square().sum(1, keepdim=True) - y.square().sum(1)))

    def fit(self, clips: Tensor, labels: Tensor) -> None:
        """Fit the projection and the SVMs.

        Args:
            clips: The training clips [clips, frames, rows].
            labels: Each clip's person index.
        """
        from sklearn.svm import SVC  # A lazy import, because no other model requires scikit-learn.

        features = self._extract_features(clips)
        mean = features.mean(0)
        axes = torch.pca_lowrank(features, q=min(self.component_count, *features.shape))[2]
        projections = (features - mean) @ axes
        rms_norm = projections.square().sum(1).mean().sqrt().clamp_min(1e-12)
        projections, axes = projections / rms_norm, axes / rms_norm
        gram_matrix = self._compute_kernel_matrix(projections, projections).double().cpu().numpy()
        dual_coefficients, bias = torch.zeros(len(projections), self.person_count), torch.zeros(self.person_count)
        for person_index in range(self.person_count):
            svm = SVC(C=self.penalty, kernel="precomputed").fit(gram_matrix, (labels == person_index).cpu().numpy())
            dual_coefficients[svm.support_, person_index] = torch.from_numpy(svm.dual_coef_[0]).float()
            bias[person_index] = svm.intercept_[0]
        tensors = {"mean": mean, "axes": axes, "support": projections, "dual": dual_coefficients, "bias": bias}
        for name, tensor in tensors.items():
            self.fitted[name].data = tensor.to(clips.device)

    def forward(self, clips: Tensor) -> Tensor:
        fitted = self.fitted
        projections = (self._extract_features(clips) - fitted["mean"]) @ fitted["axes"]
        margins = self._compute_kernel_matrix(projections, fitted["support"]) @ fitted["dual"] + fitted["bias"]
        return LOGITS_PER_MARGIN * margins


MODELS = [ModelSpec("pca-svm", "Principal components and support vector machines", PcaSvm, Shape(5, 150, 205))]
