"""Stores what a command's studies run on, and plans further refits of a leaderboard row from those records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaitbench.config.options import BenchmarkOptions, RunOptions
from gaitbench.config.search_space import WINDOW_SIZE
from gaitbench.data.cache import DEFAULT_WINDOW_SIZE, SpectrogramCache
from gaitbench.data.conditions import format_names
from gaitbench.data.loading import open_dataset, raise_if_problems
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.recording import Recording
from gaitbench.data.spectrograms import index_spectrograms
from gaitbench.errors import UserError
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.hashing import compute_hash
from gaitbench.models.custom import ModelReference
from gaitbench.progress import Progress
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.store import inputs
from gaitbench.store.workspace import Workspace
from gaitbench.workflows.planning import StudyPlan


def _describe_options(options: RunOptions, plans: Sequence[StudyPlan]) -> dict[str, Any]:
    """Return the options that affect results. Paths and addresses are left out, since an archive is published."""
    read_options = options.read.to_dict()
    if options.read.cfg:
        read_options["cfg"] = Path(options.read.cfg).name
    return {
        "options": options.model_dump(mode="json", include={*BenchmarkOptions.model_fields, "workers"}),
        "read_options": read_options,
        "dataset": plans[0].experiment.benchmark.dataset,
        "experiments": sorted({plan.experiment.id for plan in plans}),
    }


def save_inputs(workspace: Workspace, options: RunOptions, plans: Sequence[StudyPlan]) -> None:
    """Store the recordings and splits of `plans`, and the `options` that they were planned from."""
    is_name = options.data in ("simulated", "glasgow")
    data = str(options.data if is_name else Path(options.data).expanduser().absolute())
    for name, plan in {inputs.get_cohort_name(plan.experiment.benchmark): plan for plan in plans}.items():
        recordings = list(plan.recordings.values())
        cohort = inputs.CohortRecord(data=data, name_pattern=options.read.name_pattern, recordings=recordings)
        workspace.save_input(name, cohort.to_dict())
    for name, plan in {inputs.get_split_name(plan.study.key): plan for plan in plans}.items():
        workspace.save_input(name, inputs.SplitRecord(split=plan.split, grid=plan.spectrograms.grid).to_dict())
    description = _describe_options(options, plans)
    workspace.save_input(f"options-{compute_hash(description)}", description)
    workspace.save_input(inputs.LATEST_COMMAND, {"rankings": sorted({plan.experiment.benchmark.id for plan in plans})})


class MissingDataError(UserError):
    """The recordings or the splits of a row are not available."""


class RowPlanner:
    """Plans refits on the stored splits. Recordings are found by checksum, whatever their names and order.

    Args:
        workspace: Has the rows, and receives the spectrogram cache.
        data: The data set with the recordings, or None for the one that each row was searched on.
        progress: Receives progress updates.
    """

    def __init__(self, workspace: Workspace, data: str | Path | None, progress: Progress) -> None:
        self._workspace, self._data, self._progress = workspace, data, progress
        self._cache = SpectrogramCache(workspace.cache_directory)
        self._recordings_by_digest: dict[tuple[str | Path, str | None], dict[str, Recording]] = {}

    def _locate_recordings(self, cohort: inputs.CohortRecord) -> list[Recording]:
        data = self._data or cohort.data
        if data is None:
            raise MissingDataError("This workspace does not say where its recordings are. Pass --data.")
        key = data, cohort.name_pattern
        if key not in self._recordings_by_digest:
            dataset = open_dataset(data, self._cache, ReadOptions(name_pattern=cohort.name_pattern), self._progress)
            self._recordings_by_digest[key] = {recording.digest: recording for recording in dataset.recordings}
        available = self._recordings_by_digest[key]
        if missing := [recording.file for recording in cohort.recordings if recording.digest not in available]:
            raise MissingDataError(
                f"--data {data} has no file with the checksum of {len(missing)} of the {len(cohort.recordings)}"
                f" recordings: {format_names(missing)}."
            )
        return [replace(recording, source=available[recording.digest].source) for recording in cohort.recordings]

    def plan_folds(
        self, row: LeaderboardRow, model: ModelReference, settings: Sequence[Mapping[str, Any]]
    ) -> list[StudyPlan]:
        """Return a plan for each fold of `row`.

        Args:
            row: The row whose splits to use.
            model: Its model.
            settings: The settings that will be trained, for their window sizes.

        Raises:
            MissingDataError: The workspace lacks the row's splits, or the data set lacks one of its recordings.
        """
        benchmark = row.benchmark
        cohort = inputs.read_cohort(self._workspace, benchmark)
        records = list(filter(None, (inputs.read_split(self._workspace, fold.study.key) for fold in row.folds)))
        if cohort is None or len(records) < len(row.folds):
            raise MissingDataError(f"The splits of {row.title} are not stored. {inputs.MISSING_INPUTS_REMEDY}")
        recordings, grid = self._locate_recordings(cohort), records[0].grid
        window_sizes = {DEFAULT_WINDOW_SIZE, *(values.get(WINDOW_SIZE, DEFAULT_WINDOW_SIZE) for values in settings)}
        errors = self._cache.ingest(recordings, sorted(window_sizes), self._progress)
        raise_if_problems([f"{file}: {cause}" for file, cause in errors.items()])
        # The stored grid is that of the command's largest cohort, which may be coarser than this cohort's own.
        spectrograms = replace(index_spectrograms(recordings, self._cache), grid=grid)
        return [
            StudyPlan(
                experiment=row.experiment,
                study=fold.study,
                model=model,
                split=record.split,
                clip_spec=ClipSpec(benchmark.clip_s, benchmark.hop_s, grid.frame_rate_hz),
                spectrograms=spectrograms,
                recordings={recording.id: recording for recording in recordings},
            )
            for fold, record in zip(row.folds, records, strict=True)
        ]
