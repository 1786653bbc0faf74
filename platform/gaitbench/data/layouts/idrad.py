"""IDRad's directories: {train,valid,test}/target<1-5>_<NNN>.hdf5."""

import re
from pathlib import Path
from typing import get_args

from gaitbench.data.layouts import list_entries, list_subdirectories
from gaitbench.data.recording import Dataset, Recording, SplitName


def scan_directory(directory: Path) -> Dataset | None:
    dataset = Dataset("idrad", hop_s=1.0)  # Its authors cut a clip every 15 frames.
    split_directories = {path.name.lower(): path for path in list_subdirectories(directory)}
    for split_name in get_args(SplitName):
        for path in list_entries(split_directories[split_name]) if split_name in split_directories else []:
            file = path.relative_to(directory).as_posix()
            if match := re.fullmatch(r"(target\d+)_\d+\.hdf5", path.name.lower()):
                dataset.recordings.append(Recording(file, match[1], path, split=split_name))
            else:
                dataset.notes.append(f"{file} is left out: it is not named like target1_001.hdf5")
    return dataset if dataset.recordings else None
