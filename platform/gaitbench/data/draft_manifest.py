"""Writes a draft recordings.csv for the files in a directory."""

import csv
import io
from pathlib import Path
from typing import Any

from gaitbench.data import readers
from gaitbench.data.layouts import list_entries, list_files_recursively, manifest, name_pattern, person_directories
from gaitbench.data.read_options import MissingOptionsError, ReadOptions
from gaitbench.data.recording import Recording
from gaitbench.errors import UserError
from gaitbench.file_io import write_bytes


def _list_recordings(directory: Path, pattern: str | None) -> list[Recording]:
    """List the recordings, with an empty person where neither `pattern` nor a subdirectory names one."""
    if pattern:
        return name_pattern.scan_directory(directory, pattern).recordings
    try:
        dataset = person_directories.scan_directory(directory)
    except UserError:  # The subdirectories are splits.
        dataset = None
    person_by_path = {recording.source: recording.person for recording in dataset.recordings} if dataset else {}
    paths, _ = readers.partition_files(list_files_recursively(directory))
    return [Recording(path.relative_to(directory).as_posix(), person_by_path.get(path, ""), path) for path in paths]


def _list_missing_options(path: Path, options: ReadOptions) -> list[str]:
    try:
        readers.read_recording(path, readers.prepare_options(path, options))
    except MissingOptionsError as error:
        return error.names
    except Exception:  # `data check` reports every other error, with its cause.
        return []
    return []


def write_draft_manifest(directory: Path, options: ReadOptions) -> Path:
    """Write a manifest with one row per recording in `directory`, and return its path.

    Args:
        directory: A directory without a manifest.
        options: Become columns. Options that the first file of a format still lacks become empty columns.
    """
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory.")
    if any(path.name.lower() == manifest.NAME for path in list_entries(directory)):
        raise UserError(f"{directory} already has a {manifest.NAME}. Edit it, or remove it first.")
    recordings = _list_recordings(directory, options.name_pattern)
    if not recordings:
        raise UserError(f"{directory} has no file in a known format.")
    option_cells = {name: value for name, value in options.to_dict().items() if name != "name_pattern"}
    if options.cfg:
        option_cells["cfg"] = Path(options.cfg).absolute().relative_to(directory, walk_up=True).as_posix()
    missing_by_suffix: dict[str, list[str]] = {}
    rows: list[dict[str, Any]] = []
    for recording in recordings:
        path = directory / recording.file
        suffix = path.suffix.lower()
        if suffix not in missing_by_suffix:
            missing_by_suffix[suffix] = _list_missing_options(path, options)
        optional_labels = {"site": recording.site, "split": recording.split, "group": recording.group}
        rows.append(
            {"file": recording.file, "person": recording.person, "day": recording.day}
            | {name: value for name, value in optional_labels.items() if value}
            | {**recording.conditions, **option_cells, **dict.fromkeys(missing_by_suffix[suffix])}
        )
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    write_bytes(directory / manifest.NAME, text.getvalue().encode("utf-8-sig"))  # Excel needs the byte order mark.
    return directory / manifest.NAME
