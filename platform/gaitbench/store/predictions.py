"""The Parquet files with a row per test clip, from which every score is computed."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from gaitbench.radar.grid import Floats
from gaitbench.training import metrics
from gaitbench.training.metrics import Ints

PROBABILITY_PREFIX, SIMILARITY_PREFIX, DISTANCE_PREFIX = "p:", "s:", "d:"
"""Before a person's name in a column, so that no name collides with another column."""
RECORDING_COLUMNS = ("recording", "recording_id")
"""Together they identify a recording. The ID is null in results that were migrated from format 1."""
Level = Literal["clip", "recording"]


class ClipInfo(NamedTuple):
    recording_name: str
    recording_id: str
    start_s: float
    person: str
    group: str | None = None


def serialize_table(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def read_table(path: str | Path) -> pl.DataFrame:
    return pl.read_parquet(path, glob=False, hive_partitioning=False)


def serialize_predictions(
    clips: Sequence[ClipInfo],
    people: Sequence[str],
    log_probabilities: Floats,
    *,
    similarities: Floats | None = None,
    distances: Floats | None = None,
    fold: int,
    repeat: int,
) -> bytes:
    """Return the content of a predictions file.

    Args:
        clips: The test clips.
        people: The name of each column of the scores.
        log_probabilities: [clips, people].
        similarities: [clips, people], under the open-set protocol.
        distances: [clips, people], likewise. All clips of a recording have the recording's distances.
        fold: The fold that was tested.
        repeat: The index of the refit's seed.
    """
    columns: dict[str, object] = {
        "fold": np.full(len(clips), fold, np.int32),
        "repeat": np.full(len(clips), repeat, np.int32),
        "recording": [clip.recording_name for clip in clips],
        "start_s": [clip.start_s for clip in clips],
        "person": [clip.person for clip in clips],
        "predicted": [people[index] for index in log_probabilities.argmax(1)],
    }
    scores_by_prefix = {
        PROBABILITY_PREFIX: np.exp(log_probabilities),
        SIMILARITY_PREFIX: similarities,
        DISTANCE_PREFIX: distances,
    }
    for prefix, scores in scores_by_prefix.items():
        if scores is not None:
            columns |= {prefix + person: scores[:, index] for index, person in enumerate(people)}
    columns["recording_id"] = [clip.recording_id for clip in clips]
    columns["group"] = pl.Series([clip.group for clip in clips], dtype=pl.String)
    return serialize_table(pl.DataFrame(columns))


def concat_predictions(paths: Sequence[Path]) -> bytes:
    return serialize_table(pl.concat(map(read_table, paths), how="diagonal"))


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """A model's predictions for clips or for recordings."""

    people: list[str]
    probabilities: Floats
    """[predictions, people]"""
    labels: Ints
    repeats: Ints

    @property
    def is_correct(self) -> np.ndarray:
        return self.probabilities.argmax(1) == self.labels

    @property
    def confusion_matrix(self) -> Ints:
        return metrics.compute_confusion_matrix(self.labels, self.probabilities.argmax(1), len(self.people))


def _extract_scores(table: pl.DataFrame, prefix: str) -> tuple[list[str], Floats, Ints]:
    """Return the people, their scores [clips, people], and each clip's label."""
    columns = [column for column in table.get_columns() if column.name.startswith(prefix)]
    label_by_person = {column.name.removeprefix(prefix): label for label, column in enumerate(columns)}
    labels = np.array([label_by_person[person] for person in table["person"]])
    return list(label_by_person), np.stack([column.to_numpy() for column in columns], axis=1), labels


def read_gallery_scores(path: Path) -> Iterator[tuple[int, Floats, Floats | None]]:
    """Yield each recording's label, similarities [clips, people] and distances [people], from one open-set test.

    A test that was migrated from format 1 has no distances.
    """
    table = read_table(path)
    has_distances = any(name.startswith(DISTANCE_PREFIX) for name in table.columns)
    for recording in table.partition_by(RECORDING_COLUMNS):
        _, similarities, labels = _extract_scores(recording, SIMILARITY_PREFIX)
        distances = _extract_scores(recording, DISTANCE_PREFIX)[1][0] if has_distances else None
        yield int(labels[0]), similarities, distances


def read_predictions(path: str | Path) -> dict[Level, Predictions]:
    """Return the predictions per clip and per recording, in an order that all rows of a ranking share."""
    table = read_table(path)
    people, probabilities, labels = _extract_scores(table, PROBABILITY_PREFIX)
    repeats = table["repeat"].to_numpy()
    # By first appearance, since two rows of a ranking may know one recording under different names.
    first_row = pl.col("index").min().over("repeat", "fold", *RECORDING_COLUMNS)
    recording_indices = table.with_row_index().select(first_row).to_series().to_numpy()
    pooled, first_clips = metrics.pool_clips(metrics.compute_log(probabilities), recording_indices)
    return {
        "clip": Predictions(people=people, probabilities=probabilities, labels=labels, repeats=repeats),
        "recording": Predictions(
            people=people, probabilities=pooled, labels=labels[first_clips], repeats=repeats[first_clips]
        ),
    }
