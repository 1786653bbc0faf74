"""Reads every recording of a data set and collects all its problems."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from gaitbench.data.cache import DEFAULT_WINDOW_SIZE, SpectrogramCache
from gaitbench.data.cohorts import (
    draw_cohorts,
    get_default_protocol,
    list_eligible_people,
    list_protocol_notes,
    list_unusable_recordings,
)
from gaitbench.data.format_summary import FormatSummary, format_names, list_format_warnings, summarize_formats
from gaitbench.data.layouts import list_files_recursively, manifest
from gaitbench.data.readers import partition_files
from gaitbench.data.recording import Dataset, Recording
from gaitbench.data.resolution import list_resolution_problems
from gaitbench.data.shared_content import list_shared_content_problems
from gaitbench.data.spectrograms import index_spectrograms
from gaitbench.errors import UserError
from gaitbench.progress import Progress

DEFAULT_CLIP_S = 3.0
EXCLUSION_MARKER = " is left out: "


@dataclass(frozen=True, kw_only=True)
class DataCheck:
    dataset: Dataset
    readable_recordings: dict[str, Recording]
    """The recordings that were read without error, by description."""
    durations_s: dict[str, float]
    """The duration of each readable recording, by description."""
    protocol: str
    eligible: list[str]
    """The people who meet the default protocol's requirements."""
    problems: list[str]
    """Errors that prevent training."""
    warnings: list[str]
    """Implausible values and excluded files, which do not prevent training."""
    notes: list[str]
    formats: list[FormatSummary]
    contact_sheet: Path | None = None

    @property
    def title(self) -> str:
        return f"{self.dataset.name} (simulated)" if self.dataset.simulated else self.dataset.name


def _list_unlisted_files(dataset: Dataset, directory: Path) -> list[str]:
    """Return the recordings below `directory` that its manifest or its person directories omit."""
    if dataset.name != directory.name:  # The layouts of the public data sets select their own files.
        return []
    listed_dataset = manifest.scan_directory(directory)
    if listed_dataset:
        paths = list(list_files_recursively(directory))
    else:
        paths = [path for path in directory.iterdir() if path.is_file() and not path.name.startswith(".")]
    sources = [recording.source for recording in (listed_dataset or dataset).recordings]
    listed_paths = {source.resolve() for source in sources if isinstance(source, Path)}
    recording_paths, _ = partition_files(paths)
    return [path.relative_to(directory).as_posix() for path in recording_paths if path.resolve() not in listed_paths]


def _list_cohort_problems(dataset: Dataset, recordings: list[Recording], cache: SpectrogramCache) -> list[str]:
    """Return the problems with which a search of `dataset` would stop, given its readable `recordings`."""
    protocol = get_default_protocol(dataset)
    problems = list_unusable_recordings(dataset, protocol)
    try:
        if recordings:
            spectrograms = index_spectrograms(recordings, cache)
            problems += list_resolution_problems(recordings, spectrograms)
            problems += list_shared_content_problems(recordings, spectrograms)
        draw_cohorts(dataset, protocol, (), seed=0)
    except UserError as error:
        problems.append(str(error))
    return problems


def _list_reader_notes(formats: list[FormatSummary]) -> list[str]:
    names_by_note = defaultdict(list)
    for recording in (recording for summary in formats for recording in summary.recordings):
        for note in recording.notes:
            names_by_note[note].append(recording.name)
    return [f"{format_names(names)}: {note}" for note, names in names_by_note.items()]


def check_dataset(
    dataset: Dataset, cache: SpectrogramCache, progress: Progress, directory: Path | None = None
) -> DataCheck:
    """Ingest every recording, and collect the problems, warnings and notes.

    Args:
        dataset: The data set to check.
        cache: Stores the spectrograms.
        progress: Receives progress updates.
        directory: The data set's directory, which is searched for files that the data set omits.
    """
    errors = cache.ingest(dataset.recordings, [DEFAULT_WINDOW_SIZE], progress)
    readable_recordings = {r.description: r for r in dataset.recordings if r.description not in errors}
    formats = summarize_formats(readable_recordings, cache)
    problems = [*dataset.problems, *(f"{name}: {error}" for name, error in errors.items())]
    problems += _list_cohort_problems(dataset, list(readable_recordings.values()), cache)

    warnings = [note for note in dataset.notes if EXCLUSION_MARKER in note]
    warnings += [warning for summary in formats for warning in list_format_warnings(summary, DEFAULT_CLIP_S)]
    if len({summary.velocity_range_mps[0] >= 0 for summary in formats}) > 1:
        warnings.append("some recordings have no direction, so a search would drop the others' negative velocities")
    unlisted_files = _list_unlisted_files(dataset, directory) if directory else []
    if unlisted_files:
        warnings.append(f"{format_names(unlisted_files)}: not listed in {manifest.NAME} or in a person's directory")

    protocol = get_default_protocol(dataset)
    notes = [note for note in dataset.notes if EXCLUSION_MARKER not in note]
    return DataCheck(
        dataset=dataset,
        readable_recordings=readable_recordings,
        durations_s={recording.name: recording.duration_s for summary in formats for recording in summary.recordings},
        protocol=protocol,
        eligible=list_eligible_people(dataset, protocol),
        problems=problems,
        warnings=warnings,
        notes=[*notes, *list_protocol_notes(dataset, protocol), *_list_reader_notes(formats)],
        formats=formats,
    )
