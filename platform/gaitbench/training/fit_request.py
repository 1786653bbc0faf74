"""The two messages between the driver and a worker: FitRequest and FitResult."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from gaitbench.radar.grid import Floats
from gaitbench.training.bundle import DatasetMetadata
from gaitbench.training.calibration_fitting import Probe
from gaitbench.training.classifier import ClipScores
from gaitbench.training.feature_cache import FeatureBatch
from gaitbench.training.fit_record import FitRecord, SamplerName, ValidationScores
from gaitbench.training.loop import FitConfig


@dataclass(frozen=True, kw_only=True)
class SpectrogramSetRef:
    """A SpectrogramSet whose arrays are held by an executor, so that each reaches a node only once."""

    handles: Sequence[Any]
    labels: Sequence[int]


@dataclass(frozen=True, kw_only=True)
class RefitData:
    training: SpectrogramSetRef
    test_handles: Sequence[Any]
    """The test segments. A worker never receives their labels."""
    enrollment: SpectrogramSetRef | None
    """Under open-set: segments of the tested people, none of whom is trained on."""
    metadata: DatasetMetadata


@dataclass(frozen=True, kw_only=True)
class FitRequest:
    kind: Literal["trial", "refit"]
    study_id: str
    number: int
    """Of the trial, or of the trial that is refit."""
    repeat: int = 0
    config: FitConfig
    proposed_by: SamplerName = "start"
    pruning_thresholds: Mapping[int, float] = field(default_factory=dict)
    """By stage: the value of the objective below which the trial stops."""
    validation_splits: Sequence[tuple[SpectrogramSetRef, SpectrogramSetRef]] = ()
    """Training and validation sets. A trial is scored on all; a refit's bundle is calibrated on the first, if any."""
    refit_data: RefitData | None = None
    weights_handle: Any = None
    """For a pretrained model: the handle of a safetensors file's bytes."""
    cached_features: Sequence[FeatureBatch] = ()

    @property
    def id(self) -> str:
        return f"{self.study_id}/{self.kind}/{self.number}/{self.repeat}"


@dataclass(frozen=True, kw_only=True)
class FitResult:
    record: FitRecord
    new_features: Sequence[FeatureBatch] = ()
    validation_scores: ValidationScores | None = None
    """Of a trial that completed."""

    # The remaining fields are those of a refit that completed.
    probes: Sequence[Probe] = ()
    """The scores that its bundle was calibrated on, without embeddings."""
    test_scores: ClipScores | None = None
    test_distances: Floats | None = None
    """Under open-set: for each test clip, its recording's distances to the enrolled people."""
    bundle_files: Mapping[str, bytes] = field(default_factory=dict)
    attention_example: Mapping[str, Any] | None = None
    latency_ms: float = 0.0
