"""The training hyperparameters that every model accepts, and the optimisers and schedules that they select."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

import torch

from gaitbench.training.muon import Muon, is_matrix

INPUT_SETTINGS = ("velocity_bins", "frame_stride", "torso_view", "scoring")
"""The settings that also apply to models that are not trained by gradient descent."""
MAX_EPOCH_CROPS_PER_CLIP = 10
WARMUP_FRACTION = 0.15
"""The fraction of the one-cycle schedule during which the learning rate increases."""


@dataclass(frozen=True)
class TrainingHyperparameters:
    """The general settings of a search space.

    Attributes:
        velocity_bins: The number of rows to average the spectrogram down to, or None to keep all rows.
        frame_stride: The number of consecutive frames that are averaged into one.
        torso_view: Whether each frame is followed by its torso-centred copy, which doubles the rows.
        scoring: Whether predictions use the network's logits or the gallery's similarities.
        crop_s: The length of training crops for a model with `any_length`, or None for the clip length.
        epochs: The number of sampled crops divided by `get_epoch_size`.
        min_epoch_size: The number of crops in an epoch of a small training set, so that it gets enough steps.
        batch_size: The number of crops per step, over all workers.
        optimizer: The optimiser.
        learning_rate: The peak learning rate.
        normalise_learning_rate: Whether to multiply `learning_rate` by 0.01 for every optimiser except SGD.
        schedule: "one-cycle" is a linear warm-up followed by cosine decay.
        weight_decay: An L2 penalty for "adam" and "sgd", and decoupled weight decay for the other optimisers.
        sgd_momentum: SGD's Nesterov momentum.
        sgd_decay: SGD's learning rate is divided by 1 + `sgd_decay` × step.
        beta2: The second-moment decay rate of the Adam variants.
        epsilon: The denominator offset of the adaptive optimisers.
        loss: The loss, unless the model has its own.
        margin: The margin of "arcface" in radians, or of "cosface".
        label_smoothing: The label smoothing of the cross-entropy loss.
        gain: The maximum random offset of a crop, in standard deviations of the data.
        time_mask: The maximum fraction of a crop's frames that is set to zero.
        noise: The standard deviation of a random offset for each row, in standard deviations of the data.
        velocity_shift: The maximum random shift along the velocity axis, as a fraction of the rows.
    """

    velocity_bins: int | None = None
    frame_stride: int = 1
    torso_view: bool = False
    scoring: Literal["network", "gallery"] = "network"
    crop_s: float | None = None
    epochs: float = 30.0
    min_epoch_size: int = 1
    batch_size: int = 64
    optimizer: Literal["adamw", "muon", "adam", "nadam", "rmsprop", "sgd"] = "adamw"
    learning_rate: float = 0.003
    normalise_learning_rate: bool = False
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    weight_decay: float = 0.0
    sgd_momentum: float = 0.9
    sgd_decay: float = 0.0
    beta2: float = 0.999
    epsilon: float = 1e-8
    loss: Literal["cross-entropy", "arcface", "cosface"] = "cross-entropy"
    margin: float = 0.2
    label_smoothing: float = 0.0
    gain: float = 0.0
    time_mask: float = 0.0
    noise: float = 0.0
    velocity_shift: float = 0.0

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "TrainingHyperparameters":
        """Construct an instance from a trial's `settings`, ignoring the keys that are not fields."""
        return cls(**{field.name: settings[field.name] for field in fields(cls) if field.name in settings})

    def get_epoch_size(self, clip_count: int) -> int:
        """Return the number of crops in an epoch of a training set with `clip_count` clips."""
        return max(clip_count, min(self.min_epoch_size, MAX_EPOCH_CROPS_PER_CLIP * clip_count))

    def get_learning_rate(self, progress: float, step: int) -> float:
        """Return the scheduled learning rate.

        Args:
            progress: The position in the schedule, from 0 to 1.
            step: The number of completed steps.
        """
        peak_rate = self.learning_rate
        if self.optimizer == "sgd":
            peak_rate /= 1 + self.sgd_decay * step
        elif self.normalise_learning_rate:
            peak_rate *= 0.01
        if self.schedule == "constant":
            return peak_rate
        if progress < WARMUP_FRACTION:
            return peak_rate * (0.04 + 0.96 * progress / WARMUP_FRACTION)
        return peak_rate * 0.5 * (1 + math.cos(math.pi * (progress - WARMUP_FRACTION) / (1 - WARMUP_FRACTION)))

    @torch.no_grad()
    def _apply_weight_decay(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        """Apply decoupled weight decay. RMSprop's built-in L2 penalty prevents convergence at the same value."""
        if self.weight_decay:
            group = optimizer.param_groups[0]
            torch._foreach_mul_(group["params"], 1 - group["lr"] * self.weight_decay)

    def make_optimizer(
        self,
        parameters: Iterable[torch.Tensor],
        capture_device: torch.device | None = None,
        output_weight: torch.Tensor | None = None,
    ) -> torch.optim.Optimizer:
        """Construct the optimiser, with the schedule's initial learning rate.

        Args:
            parameters: The tensors to optimise.
            capture_device: For a CUDA graph, the device on which the learning rate and step count are kept as tensors.
            output_weight: The weight of the output layer, which Muon leaves to AdamW.
        """
        parameters = list(parameters)
        initial_rate = self.get_learning_rate(0, 0)
        learning_rate = torch.tensor(initial_rate, device=capture_device) if capture_device else initial_rate
        common_kwargs: dict[str, Any] = {"params": parameters, "lr": learning_rate, "weight_decay": self.weight_decay}
        adaptive_kwargs: dict[str, Any] = {"eps": self.epsilon, "capturable": bool(capture_device)}
        adam_kwargs: dict[str, Any] = common_kwargs | adaptive_kwargs | {"betas": (0.9, self.beta2)}
        match self.optimizer:
            case "adamw":
                return torch.optim.AdamW(**adam_kwargs, fused=True)
            case "muon":
                matrices = (tensor for tensor in parameters if is_matrix(tensor) and tensor is not output_weight)
                return Muon(matrices, **adam_kwargs, fused=True)
            case "adam":
                return torch.optim.Adam(**adam_kwargs, fused=True)
            case "nadam":
                return torch.optim.NAdam(**adam_kwargs, decoupled_weight_decay=True, foreach=True)
            case "rmsprop":
                optimizer = torch.optim.RMSprop(parameters, learning_rate, **adaptive_kwargs, foreach=True)
                optimizer.register_step_pre_hook(self._apply_weight_decay)
                return optimizer
            case "sgd":
                nesterov = self.sgd_momentum > 0
                return torch.optim.SGD(**common_kwargs, momentum=self.sgd_momentum, nesterov=nesterov, fused=True)


def set_learning_rate(optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
    """Set the `learning_rate` of `optimizer`. A tensor is updated in place, so that a CUDA graph reads the value."""
    group = optimizer.param_groups[0]
    group["lr"] = group["lr"].fill_(learning_rate) if isinstance(group["lr"], torch.Tensor) else learning_rate
