"""One subdirectory per person, with no manifest."""

import re
import unicodedata
from pathlib import Path

from gaitbench.data.layouts import is_workspace, list_files_recursively, list_subdirectories
from gaitbench.data.layouts.manifest import SPLIT_SPELLINGS
from gaitbench.data.readers import partition_files
from gaitbench.data.recording import Dataset, Recording
from gaitbench.errors import UserError


def _check_not_splits(directory: Path, subdirectories: list[Path]) -> None:
    """Raise UserError if the names of `subdirectories` include two different splits, as `A_train` and `A_test` do."""
    name_by_split: dict[str, str] = {}
    for subdirectory in subdirectories:
        for word in re.findall("[a-z]+", subdirectory.name.lower()):
            if word in SPLIT_SPELLINGS:
                name_by_split.setdefault(SPLIT_SPELLINGS[word], subdirectory.name)
    if len(name_by_split) > 1:
        raise UserError(
            f"{directory} has the directories {' and '.join(name_by_split.values())}, which are splits and not people."
            " Pass a --name-pattern such as '{person}_{split}/*' or '{split}/{person}/*', or add a recordings.csv with"
            " a split."
        )


def list_same_stem_problems(recordings: list[Recording]) -> list[str]:
    """Return a problem for each plot or converted copy beside its source, which would leak into the test set."""
    file_by_stem: dict[str, str] = {}
    problems = []
    for recording in recordings:
        first_file = file_by_stem.setdefault(recording.file.rpartition(".")[0], recording.file)
        if first_file != recording.file:
            problems.append(f"{recording.file} and {first_file} may be one recording; list one in a recordings.csv")
    return problems


def scan_directory(directory: Path) -> Dataset | None:
    dataset = Dataset(directory.name)
    person_directories = [path for path in list_subdirectories(directory) if not is_workspace(path)]
    _check_not_splits(directory, person_directories)
    for person_directory in person_directories:
        person = unicodedata.normalize("NFC", person_directory.name)
        recording_paths, unknown_paths = partition_files(list_files_recursively(person_directory))
        dataset.recordings += [
            Recording(path.relative_to(directory).as_posix(), person, path) for path in recording_paths
        ]
        dataset.notes += [
            f"{path.relative_to(directory).as_posix()} is left out: its format is unknown" for path in unknown_paths
        ]
    dataset.problems += list_same_stem_problems(dataset.recordings)
    return dataset if dataset.recordings else None
