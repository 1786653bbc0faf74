"""Every scoring of every test set, including those that no leaderboard row shows any longer."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from gaitbench.evaluation.leaderboard import build_leaderboard
from gaitbench.evaluation.rows import HELD_OUT_BY_PROTOCOL
from gaitbench.evaluation.scores import compute_balanced_accuracy
from gaitbench.store.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class HistoryEntry:
    """Its fields are the public columns of `leaderboard --history`."""

    test_set: str
    time: str
    """ISO 8601, in UTC."""
    kind: Literal["test", "audit"]
    model: str
    search: str
    seed: int | None = None
    test: int | None = None
    trial: int | None = None
    repeat: int | None = None
    held_out: str | None = None
    chance: float | None = None
    recording_balanced_accuracy: float | None = None
    clip_balanced_accuracy: float | None = None
    recording_accuracy: float | None = None
    clip_accuracy: float | None = None
    current: bool = False
    """Whether a leaderboard row shows this result."""


def _format_time(unix_time_s: float) -> str:
    return datetime.fromtimestamp(unix_time_s, UTC).isoformat(timespec="seconds")


def _list_test_entries(workspace: Workspace) -> Iterator[HistoryEntry]:
    from gaitbench.store.predictions import read_predictions  # It imports polars.

    results = workspace.list_test_results()
    studies = {study.id: study for study in workspace.list_studies()}
    current_numbers = {result.number for row in build_leaderboard(workspace) for result in row.test_results}
    for result in (result for result in results if result.study_id in studies):
        study, predictions = studies[result.study_id], read_predictions(workspace.get_predictions_path(result))
        recordings, clips = predictions["recording"], predictions["clip"]
        yield HistoryEntry(
            test_set=result.test_set_id,
            time=_format_time(result.fit.started_at),
            kind="test",
            model=study.key.model,
            search=study.title,
            seed=study.key.seed,
            test=result.number,
            trial=result.trial_number,
            repeat=result.repeat,
            held_out=study.key.benchmark.held_out_condition or HELD_OUT_BY_PROTOCOL[study.key.benchmark.protocol],
            chance=1 / len(clips.people),
            recording_balanced_accuracy=compute_balanced_accuracy(recordings.labels, recordings.is_correct),
            clip_balanced_accuracy=compute_balanced_accuracy(clips.labels, clips.is_correct),
            recording_accuracy=float(recordings.is_correct.mean()),
            clip_accuracy=float(clips.is_correct.mean()),
            current=result.number in current_numbers,
        )


def build_history(workspace: Workspace) -> list[HistoryEntry]:
    """Return the scorings, test set after test set, each oldest first."""
    entries = list(_list_test_entries(workspace))
    for audit in workspace.list_audits():
        time = _format_time(audit.created_at_ns / 1e9)
        entries += [
            HistoryEntry(test_set=test_set_id, time=time, kind="audit", model=audit.model, search=audit.title)
            for test_set_id in audit.test_set_ids
        ]
    return sorted(entries, key=lambda entry: (entry.test_set, entry.time))
