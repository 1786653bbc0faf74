"""Paired tests between the rows of one ranking, on their balanced accuracies."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from gaitbench.evaluation import statistics
from gaitbench.radar.grid import Floats
from gaitbench.store.predictions import RECORDING_COLUMNS, Level, read_predictions, read_table
from gaitbench.training.metrics import Ints

GROUP_COLUMN = "group"
"""An optional column of the predictions. A person's recordings with one value in it are not independent."""


@dataclass(frozen=True, kw_only=True)
class _RecordingOutcomes:
    """One row's results at one level. Each array has an entry per recording, over all its clips, repeats and folds."""

    accuracies: Floats
    weights: Floats
    """In the balanced accuracy. Each person's sum to 1."""
    person_indices: Ints
    group_indices: Ints


def _index_by_first_appearance(table: pl.DataFrame, *keys: str | pl.Expr) -> Ints:
    first_rows = table.with_row_index().select(pl.col("index").min().over(*keys)).to_series()
    return np.unique_inverse(first_rows.to_numpy()).inverse_indices


def _read_outcomes(path: Path) -> dict[Level, _RecordingOutcomes]:
    predictions, table = read_predictions(path), read_table(path)
    recording_indices = group_indices = _index_by_first_appearance(table, *RECORDING_COLUMNS)
    if GROUP_COLUMN in table.columns:
        ungrouped_keys = (pl.when(pl.col(GROUP_COLUMN).is_null()).then(pl.col(name)) for name in RECORDING_COLUMNS)
        group_indices = _index_by_first_appearance(table, "person", GROUP_COLUMN, *ungrouped_keys)
    first_clips = np.unique(recording_indices, return_index=True)[1]
    person_indices = predictions["clip"].labels[first_clips]
    is_first_pooled_clip = table.select(pl.struct("repeat", "fold", *RECORDING_COLUMNS).is_first_distinct()).to_series()
    indices_by_level = {"clip": recording_indices, "recording": recording_indices[is_first_pooled_clip.to_numpy()]}
    outcomes = {}
    for level, level_predictions in predictions.items():
        counts = np.bincount(indices_by_level[level])
        outcomes[level] = _RecordingOutcomes(
            accuracies=np.bincount(indices_by_level[level], level_predictions.is_correct) / counts,
            weights=counts / np.bincount(person_indices, counts)[person_indices],
            person_indices=person_indices,
            group_indices=group_indices[first_clips],
        )
    return outcomes


def _compute_pair_differences(outcomes: Sequence[_RecordingOutcomes], unit_indices: Ints) -> tuple[Floats, Floats]:
    """Merge the recordings by `unit_indices`, and return the differences [pairs of rows, units] and weights [units]."""
    unit_indices = np.unique_inverse(unit_indices).inverse_indices
    weights = np.bincount(unit_indices, outcomes[0].weights)
    accuracies = np.array([np.bincount(unit_indices, row.accuracies * row.weights) for row in outcomes]) / weights
    first, second = np.triu_indices(len(outcomes), 1)
    return (accuracies[first] - accuracies[second]).round(12), weights  # Equal accuracies must differ by exactly 0.


def _build_corrected_matrix(p_values: Floats, row_count: int) -> list[list[float]]:
    matrix, (first, second) = np.ones((row_count, row_count)), np.triu_indices(row_count, 1)
    matrix[first, second] = matrix[second, first] = statistics.adjust_holm(p_values)
    return matrix.tolist()


def compute_p_value_matrices(predictions_paths: Sequence[Path]) -> dict[str, list[list[float]]]:
    """Return Holm-corrected p-values [rows, rows], under the names of the fields of `PValues`."""
    outcomes_by_row, matrices = list(map(_read_outcomes, predictions_paths)), {}
    for level in outcomes_by_row[0]:
        outcomes = [row[level] for row in outcomes_by_row]
        # A row whose predictions have no group column has the most groups.
        group_indices = min((row.group_indices for row in outcomes), key=np.max)
        cohort_p_values = statistics.compute_cohort_p_values(*_compute_pair_differences(outcomes, group_indices))
        person_differences, _ = _compute_pair_differences(outcomes, outcomes[0].person_indices)
        population_p_values = statistics.compute_population_p_values(person_differences)
        matrices[f"{level}_cohort"] = _build_corrected_matrix(cohort_p_values, len(outcomes))
        matrices[f"{level}_population"] = _build_corrected_matrix(population_p_values, len(outcomes))
    return matrices
