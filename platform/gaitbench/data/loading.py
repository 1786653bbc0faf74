"""Opens the data set that `--data` names."""

from dataclasses import replace
from pathlib import Path

from gaitbench.data import readers
from gaitbench.data.cache import SpectrogramCache
from gaitbench.data.duplicates import deduplicate_recordings, list_overlap_problems
from gaitbench.data.groups import assign_groups
from gaitbench.data.layouts import glasgow, idrad, manifest, name_pattern, person_directories
from gaitbench.data.read_options import NO_OPTIONS, ReadOptions
from gaitbench.data.recording import MAX_RECORDINGS, Dataset
from gaitbench.data.simulator import build_simulated_dataset
from gaitbench.errors import UserError
from gaitbench.progress import LOGGING_PROGRESS, Progress

SIMULATED_MARK = "SIMULATED.txt"
"""A directory with this file contains simulated recordings, and its results are marked as simulated."""
MAX_PROBLEMS_SHOWN = 5


def _resolve_directory(data: str | Path, cache: SpectrogramCache, progress: Progress) -> Path:
    from gaitbench.data import download

    if data == "glasgow":
        return download.fetch_glasgow(progress)
    path = Path(data).expanduser().absolute()
    if path.is_file() and path.suffix.lower() == ".7z":
        return download.unpack_walks(path, cache.compute_digests([path], progress)[0], progress)
    if path.is_file() and path.name.lower() == manifest.NAME:
        path = path.parent
    if not path.is_dir():
        raise UserError(
            f"--data {data} is not a directory. Pass simulated, glasgow, a directory or Glasgow's .7z archive."
        )
    return path.resolve()


def _scan_directory(directory: Path, pattern: str | None) -> Dataset:
    scan_results = (layout.scan_directory(directory) for layout in (manifest, glasgow, idrad, person_directories))
    dataset = name_pattern.scan_directory(directory, pattern) if pattern else next(filter(None, scan_results), None)
    if dataset is None or not (dataset.recordings or dataset.problems):
        raise UserError(
            f"{directory} lists no recordings. It needs a recordings.csv with rows, or a subdirectory per person."
        )
    if len(dataset.recordings) > MAX_RECORDINGS:
        raise UserError(
            f"{directory} has {len(dataset.recordings):,} recordings, over the limit of {MAX_RECORDINGS:,}."
        )
    return dataset


def _list_spelling_problems(dataset: Dataset) -> list[str]:
    problems = []
    for column in ("person", "day"):
        first_spellings: dict[str, str] = {}
        for name in dict.fromkeys(filter(None, (getattr(recording, column) for recording in dataset.recordings))):
            first_spelling = first_spellings.setdefault(" ".join(name.casefold().split()), name)
            if first_spelling != name:
                problems.append(
                    f"{first_spelling!r} and {name!r} may be one {column} or two, since they differ only in case or"
                    " spacing; use one spelling, or distinct names"
                )
    return problems


def open_dataset(
    data: str | Path, cache: SpectrogramCache, options: ReadOptions = NO_OPTIONS, progress: Progress = LOGGING_PROGRESS
) -> Dataset:
    """List and hash a data set's recordings, without decoding them.

    Args:
        data: `simulated`, `glasgow`, a directory, its manifest, or Glasgow's archive.
        cache: Stores the file digests.
        options: The defaults for the read options that the manifest does not set.
        progress: Receives progress updates.
    """
    if data == "simulated":
        return build_simulated_dataset(options)
    directory = _resolve_directory(data, cache, progress)
    dataset = _scan_directory(directory, options.name_pattern)
    dataset.simulated = (directory / SIMULATED_MARK).exists()
    dataset.problems += _list_spelling_problems(dataset)
    readable, paths = [], []
    for recording in dataset.recordings:
        assert isinstance(recording.source, Path)
        try:
            resolved_options = readers.prepare_options(recording.source, recording.options.with_defaults(options))
        except (ValueError, OSError) as error:
            dataset.problems.append(f"{recording.file}: {error}")
        else:
            readable.append(replace(recording, options=resolved_options))
            paths.append(recording.source)
    digests = cache.compute_digests(paths, progress)
    dataset.recordings = [replace(r, digest=digest) for r, digest in zip(readable, digests, strict=True)]
    deduplicate_recordings(dataset)
    assign_groups(dataset)
    dataset.problems += list_overlap_problems(dataset.recordings)
    return dataset


def raise_if_problems(problems: list[str]) -> None:
    """Raise one `UserError` that lists the first of `problems`, unless the list is empty."""
    if not problems:
        return
    lines = ["The data cannot be used as it is:", *(f"- {problem}" for problem in problems[:MAX_PROBLEMS_SHOWN])]
    if len(problems) > MAX_PROBLEMS_SHOWN:
        lines.append(f"…and {len(problems) - MAX_PROBLEMS_SHOWN} more; `gaitbench data check` lists all.")
    raise UserError("\n".join(lines))
