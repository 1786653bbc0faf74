"""Reports cohorts in which a recording's resolution identifies the person.

Resampling to a common grid does not hide the original resolution: it remains in the smoothness and the noise level,
and a model learns it instead of the gait.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gaitbench.data.recording import Recording
from gaitbench.radar.grid import Grid

if TYPE_CHECKING:
    from gaitbench.data.spectrograms import CohortSpectrograms

RELATIVE_TOLERANCES = (1e-4, 0.02, 0.1)
"""Values this close count as one. Several are tried, since a person's values may vary slightly between recordings."""
MIN_ACCURACY_GAIN = 0.05
"""How far above chance the resolution alone must score."""
PERMUTATION_COUNT, SIGNIFICANCE_LEVEL = 400, 0.005
MAX_PEOPLE_SHOWN = 4


def _get_resolution(recording: Recording, grid: Grid) -> dict[str, float | None]:
    options = recording.options
    return {
        "frame_rate_hz": options.frame_rate_hz or grid.frame_rate_hz,
        "velocity_step_mps": grid.velocity_step_mps,
        "the number of velocity rows (a picture's height)": len(grid.velocity_mps),
        # Raw signals share one grid, but these set their velocity resolution and range.
        "carrier_hz": options.carrier_hz,
        "sample_rate_hz": options.sample_rate_hz,
        "chirp_time_s": options.chirp_time_s,
    }


def _cluster_values(values: Sequence[float | None], tolerance: float) -> NDArray[np.intp]:
    """Return a cluster index per value, where a relative gap above `tolerance` separates clusters."""
    distinct_values, inverse = np.unique([value or 0 for value in values], return_inverse=True)
    is_new_cluster = distinct_values[1:] > distinct_values[:-1] * (1 + tolerance)
    return np.concatenate([[0], np.cumsum(is_new_cluster)])[inverse]


def _compute_best_accuracy(clusters: NDArray[np.intp], labels: NDArray[np.intp]) -> float:
    """Return the balanced accuracy of predicting `labels` by the most likely label of each cluster."""
    label_counts = np.bincount(labels)
    cells, cell_counts = np.unique(clusters * len(label_counts) + labels, return_counts=True)
    cell_clusters, cell_labels = np.divmod(cells, len(label_counts))
    best_recalls = np.zeros(clusters.max() + 1)
    np.maximum.at(best_recalls, cell_clusters, cell_counts / label_counts[cell_labels])
    return float(best_recalls.sum() / len(label_counts))


def _predicts_labels(clusters: NDArray[np.intp], labels: NDArray[np.intp]) -> bool:
    accuracy, person_count = _compute_best_accuracy(clusters, labels), labels.max() + 1
    if accuracy < 1 / person_count + MIN_ACCURACY_GAIN:
        return False
    if len(np.unique(clusters * person_count + labels)) == person_count:  # It is constant for each person.
        return True
    rng = np.random.default_rng(0)
    null_accuracies = [_compute_best_accuracy(clusters, rng.permutation(labels)) for _ in range(PERMUTATION_COUNT)]
    return bool(np.mean(np.array(null_accuracies) >= accuracy - 1e-9) <= SIGNIFICANCE_LEVEL)


def _format_examples(recordings: Sequence[Recording], values: Sequence[float | None]) -> str:
    first_values: dict[str, float | None] = {}
    for recording, value in zip(recordings, values, strict=True):
        first_values.setdefault(recording.person, value)
    people_by_value = {value: person for person, value in first_values.items()}
    examples = [f"{person} has {f'{value:g}' if value else 'none'}" for value, person in people_by_value.items()]
    return ", ".join(examples[:MAX_PEOPLE_SHOWN])


def list_resolution_problems(recordings: Sequence[Recording], spectrograms: CohortSpectrograms) -> list[str]:
    """Return a problem for each resolution parameter from which the person can be predicted.

    Args:
        recordings: The cohort's recordings.
        spectrograms: Their spectrograms.
    """
    resolutions = [_get_resolution(recording, spectrograms.source_grids[recording.id]) for recording in recordings]
    people, labels = np.unique([recording.person for recording in recordings], return_inverse=True)
    problems = []
    for name in resolutions[0] if resolutions else ():
        values = [resolution[name] for resolution in resolutions]
        clusterings = (_cluster_values(values, tolerance) for tolerance in RELATIVE_TOLERANCES)
        clusters = next((clusters for clusters in clusterings if _predicts_labels(clusters, labels)), None)
        if clusters is not None:
            problems.append(
                f"{name} depends on the person ({_format_examples(recordings, values)}), and resampling does not hide"
                f" that: it alone scores {_compute_best_accuracy(clusters, labels):.2f}, where chance is"
                f" {1 / len(people):.2f}; record or export everyone with the same settings, or list only people who"
                " share them"
            )
    return problems
