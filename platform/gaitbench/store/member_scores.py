"""The held-out scores from which an ensemble is weighted and calibrated, as .npz files."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gaitbench.file_io import write_bytes
from gaitbench.store.records import Study, TestResult
from gaitbench.store.workspace import Workspace
from gaitbench.training.calibration_fitting import Probe
from gaitbench.training.fit_record import ValidationScores


def _serialize_arrays(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def _read_arrays(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with np.load(path) as arrays:
        return dict(arrays)


def save_validation_scores(workspace: Workspace, study: Study, trial_number: int, scores: ValidationScores) -> None:
    arrays = {"log_probabilities": scores.log_probabilities.astype(np.float16), "labels": scores.labels}
    write_bytes(workspace.get_validation_scores_path(study, trial_number), _serialize_arrays(arrays))


def read_validation_scores(workspace: Workspace, study: Study, trial_number: int) -> ValidationScores | None:
    """Return a trial's scores. Only a trial that could win has them, and none of workspace format 1."""
    arrays = _read_arrays(workspace.get_validation_scores_path(study, trial_number))
    if not arrays:
        return None
    return ValidationScores(arrays["log_probabilities"].astype(np.float32), arrays["labels"])


def serialize_probes(probes: Sequence[Probe]) -> bytes:
    """Return the file of a refit's calibration scores, without their embeddings."""
    arrays: dict[str, Any] = {"people": [(probe.person_id, probe.person_index) for probe in probes]}
    for index, probe in enumerate(probes):
        arrays[f"similarities-{index}"] = probe.similarities.astype(np.float16)
        if probe.log_probabilities is not None:
            arrays[f"log_probabilities-{index}"] = probe.log_probabilities.astype(np.float16)
    return _serialize_arrays(arrays)


def read_probes(workspace: Workspace, result: TestResult) -> list[Probe]:
    """Return the calibration scores of `result`, or an empty list if its refit was not calibrated."""
    arrays = _read_arrays(workspace.get_calibration_scores_path(result))
    people = arrays.pop("people", ())
    scores = {name: array.astype(np.float32) for name, array in arrays.items()}
    return [
        Probe(
            person_id=int(person_id),
            person_index=int(person_index),
            similarities=scores[f"similarities-{index}"],
            log_probabilities=scores.get(f"log_probabilities-{index}"),
            embeddings=np.empty((0, 0), np.float32),
            centroids=np.empty((0, 0), np.float32),
        )
        for index, (person_id, person_index) in enumerate(people)
    ]
