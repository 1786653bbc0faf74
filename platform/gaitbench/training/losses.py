"""The training loss: a model's own, or the one that the `loss` setting names."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gaitbench.models.registry import has_hook
from gaitbench.models.whitened_cosine import LOGITS_PER_COSINE
from gaitbench.training.hyperparameters import TrainingHyperparameters


class CosineLinear(nn.Linear):
    """An output layer whose logits are the scaled cosines between the input and each row of the weight."""

    def forward(self, x: Tensor) -> Tensor:
        return LOGITS_PER_COSINE * F.linear(F.normalize(x, dim=-1), F.normalize(self.weight))


def convert_to_cosine(output_layer: nn.Linear) -> None:
    """Turn `output_layer` into a `CosineLinear` in place, which the margin losses require."""
    output_layer.__class__ = CosineLinear
    output_layer.register_parameter("bias", None)


def apply_margin(logits: Tensor, labels: Tensor, loss_name: str, margin: float) -> Tensor:
    """Return `logits` with a lower value for each clip's true person.

    Args:
        logits: The output of a `CosineLinear`, [batch, people].
        labels: Each clip's person index.
        loss_name: "cosface" subtracts `margin` from the cosine, and "arcface" adds it to the angle.
        margin: In units of the cosine, or in radians.
    """
    cosines = logits.gather(1, labels[:, None]) / LOGITS_PER_COSINE
    targets = cosines - margin
    if loss_name == "arcface":
        angles = cosines.clamp(-0.9999, 0.9999).acos() + margin
        targets = torch.where(angles < math.pi, angles.cos(), cosines - 1 + math.cos(margin))  # Stays monotonic.
    return logits.scatter(1, labels[:, None], LOGITS_PER_COSINE * targets)


class TrainingLoss(nn.Module):
    """Maps clips and labels to their mean loss. It is a module, so that DistributedDataParallel can wrap it.

    Args:
        network: The network to train. Its `loss(clips, labels)` method, if it has one, replaces the setting.
        hyperparameters: Provides `loss`, `margin` and `label_smoothing`.
    """

    def __init__(self, network: nn.Module, hyperparameters: TrainingHyperparameters) -> None:
        super().__init__()
        self.network, self.hyperparameters = network, hyperparameters
        self.has_own_loss = has_hook(type(network), "loss")

    def forward(self, clips: Tensor, labels: Tensor) -> Tensor:
        if self.has_own_loss:
            return self.network.loss(clips, labels).float().mean()  # type: ignore[operator]
        logits, hyperparameters = self.network(clips).float(), self.hyperparameters
        if hyperparameters.loss != "cross-entropy":
            logits = apply_margin(logits, labels, hyperparameters.loss, hyperparameters.margin)
        return F.cross_entropy(logits, labels, label_smoothing=hyperparameters.label_smoothing)
