"""The stored summary of one fit. This module imports no torch, so that results are quick to read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

if TYPE_CHECKING:
    from gaitbench.radar.grid import Floats
    from gaitbench.training.metrics import Ints

FitStatus = Literal["completed", "stopped", "diverged", "out-of-memory", "too-slow", "failed"]
SamplerName = Literal["start", "local", "random", "tpe"]
OBJECTIVE = "valid_clip_accuracy"
ENSEMBLE_MODEL = "ensemble"


class ValidationScores(NamedTuple):
    log_probabilities: "Floats"
    """[clips, people]"""
    labels: "Ints"


@dataclass(frozen=True, kw_only=True)
class CurvePoint:
    """The state of a fit after one stage of its schedule."""

    stage: int
    elapsed_s: float
    metrics: Mapping[str, float]
    """`epoch` and `train_loss` for a network, and the `valid_*` scores where there is a validation set."""

    def to_dict(self) -> dict[str, float]:
        return {"stage": self.stage, "elapsed_s": self.elapsed_s, **self.metrics}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        metrics = {name: value for name, value in stored.items() if name not in ("stage", "elapsed_s")}
        return cls(stage=stored["stage"], elapsed_s=stored["elapsed_s"], metrics=metrics)


@dataclass(frozen=True, kw_only=True)
class FitRecord:
    status: FitStatus
    started_at: float
    """Unix time."""
    duration_s: float
    curve: tuple[CurvePoint, ...] = ()
    completed_fraction: float = 0.0
    """Of the epochs in the settings. It is below 1 if the fit was pruned or its time limit compressed the schedule."""
    parameter_count: int = 0
    device: str = ""
    host: str = ""
    error: str = ""
    person_accuracies: tuple[float, ...] = ()
    """Of a completed trial: each person's validation accuracy per clip, by which two trials are compared in pairs."""

    @property
    def is_truncated(self) -> bool:
        """Whether the fit ended normally, but its time limit allowed fewer epochs than the settings ask for."""
        return self.status == "completed" and self.completed_fraction < 1

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "started_at": self.started_at,
            "duration_s": self.duration_s,
            "curve": [point.to_dict() for point in self.curve],
            "share_done": self.completed_fraction,
            "parameters": self.parameter_count,
            "device": self.device,
            "host": self.host,
            "error": self.error,
            "person_accuracies": self.person_accuracies,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            status=stored["status"],
            started_at=stored["started_at"],
            duration_s=stored["duration_s"],
            curve=tuple(map(CurvePoint.from_dict, stored["curve"])),
            completed_fraction=stored["share_done"],
            parameter_count=stored["parameters"],
            device=stored["device"],
            host=stored["host"],
            error=stored["error"],
            person_accuracies=tuple(stored.get("person_accuracies", ())),
        )
