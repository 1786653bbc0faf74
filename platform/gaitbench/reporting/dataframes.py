"""Converts records to polars frames."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from gaitbench.store.records import Study, Trial

JSON_COLUMNS = (
    *("settings", "versions", "by_person", "input"),
    *("clip_p", "recording_p", "clip_population_p", "recording_population_p"),
)
"""Mappings whose keys differ between rows. A frame holds them as JSON text."""


def to_frame(records: Sequence[dict[str, Any]]) -> pl.DataFrame:
    encoded = [
        record | {name: json.dumps(record[name]) for name in JSON_COLUMNS if name in record} for record in records
    ]
    return pl.DataFrame(encoded, infer_schema_length=None)


def to_records(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """The inverse of `to_frame`."""
    return [row | {name: json.loads(row[name]) for name in JSON_COLUMNS if name in row} for row in frame.to_dicts()]


def _build_trial_record(study: Study, trial: Trial) -> dict[str, Any]:
    fit_fields = trial.fit.to_dict()
    curve = fit_fields.pop("curve")
    del fit_fields["person_accuracies"]
    return {
        "search": study.title,
        "model": study.key.model,
        "label": study.key.label,
        "simulated": study.key.benchmark.simulated,
        "targets": len(study.key.benchmark.people),
        "fold": study.fold,
        "trial": trial.number,
        "proposed_by": trial.proposed_by,
        "settings": trial.settings,
        "chosen_here": study.selected_on_test_data,
        **fit_fields,
        **(curve[-1] if curve else {}),
    }


def build_trial_frame(trials: Iterable[tuple[Study, Trial]]) -> pl.DataFrame:
    """Return a row per trial, with the last point of its curve."""
    return to_frame([_build_trial_record(study, trial) for study, trial in trials])
