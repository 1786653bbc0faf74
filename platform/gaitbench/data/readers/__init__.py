"""One module per format.

Each module has `SUFFIXES` and `read_recording(path, options)`, which raises ValueError with the cause. It may have:

- `matches_file(path, options)`, if it reads only some files with its suffixes. It then takes precedence.
- `add_sidecar_options(path, options)`, to complete the options from a configuration file.
- `list_data_files(path)`, the other files that hold part of the recording. They count towards its digest.
- `list_ignored_files(path)`, the other files that belong to the recording but are not recordings themselves.
- `MAX_BYTES`, to override the size limit.
"""

import importlib
import pkgutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from gaitbench.data.read_options import NO_OPTIONS, ReadOptions

if TYPE_CHECKING:
    from gaitbench.data.signals import Signal

MAX_BYTES = 2**30
"""For formats that are loaded into memory, before and after decompression."""
METADATA_SUFFIXES = (".cfg", ".json", ".sigmf-meta", "_logfile.csv", "recordings.csv", "simulated.txt", ".md")


@cache
def get_readers_by_suffix() -> dict[str, list[ModuleType]]:
    """Return each suffix's readers, those with `matches_file` first."""
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    readers_by_suffix: dict[str, list[ModuleType]] = {}
    for module in sorted(modules, key=lambda module: not hasattr(module, "matches_file")):
        for suffix in module.SUFFIXES:
            readers_by_suffix.setdefault(suffix, []).append(module)
    return readers_by_suffix


def find_reader(path: Path, options: ReadOptions = NO_OPTIONS) -> ModuleType | None:
    """Return the module that reads `path`, or None if its format is unknown."""
    for reader in get_readers_by_suffix().get(path.suffix.lower(), []):
        if not hasattr(reader, "matches_file") or reader.matches_file(path, options):
            return reader
    return None


def _require_reader(path: Path, options: ReadOptions) -> ModuleType:
    if reader := find_reader(path, options):
        return reader
    if candidates := get_readers_by_suffix().get(path.suffix.lower()):
        raise ValueError(f"its format is unknown; expected {' or '.join(reader.DESCRIPTION for reader in candidates)}")
    raise ValueError(f"its format is unknown; the formats are {', '.join(sorted(get_readers_by_suffix()))}")


def list_data_files(path: Path) -> list[Path]:
    """Return the files other than `path` that hold part of its recording."""
    readers = get_readers_by_suffix().get(path.suffix.lower(), [])
    return [file for reader in readers if hasattr(reader, "list_data_files") for file in reader.list_data_files(path)]


def list_companion_files(path: Path) -> list[Path]:
    """Return the files that belong to the recording `path`, and are not recordings themselves."""
    readers = [r for r in get_readers_by_suffix().get(path.suffix.lower(), []) if hasattr(r, "list_ignored_files")]
    return list_data_files(path) + [file for reader in readers for file in reader.list_ignored_files(path)]


def partition_files(paths: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """Split `paths` into recordings and files of unknown format. Metadata and companion files are in neither list."""
    candidates = [path for path in paths if not path.name.lower().endswith(METADATA_SUFFIXES)]
    companions = {companion for path in candidates for companion in list_companion_files(path)}
    recordings: list[Path] = []
    unknown: list[Path] = []
    for path in candidates:
        if path not in companions:
            (recordings if find_reader(path) else unknown).append(path)
    return recordings, unknown


def check_size(size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise ValueError(
            f"it holds {size / 2**30:.1f} GiB, over this format's limit of {limit / 2**30:g} GiB; split it"
        )


def prepare_options(path: Path, options: ReadOptions) -> ReadOptions:
    """Validate the format and size of `path`, and return `options` completed from its sidecar files."""
    if not path.is_file():
        raise ValueError("there is no such file")
    size = path.stat().st_size
    if not size:
        raise ValueError("it is empty")
    reader = _require_reader(path, options)
    check_size(size, getattr(reader, "MAX_BYTES", MAX_BYTES))
    options = replace(options, name_pattern=None)  # It selects files, and must not change their cache keys.
    if options.preprocessing_version == 1:
        options = options.emulate_version_1(path.suffix.lower())
    return reader.add_sidecar_options(path, options) if hasattr(reader, "add_sidecar_options") else options


def read_recording(path: Path, options: ReadOptions) -> Signal:
    """Decode `path` with the `options` that `prepare_options` returned."""
    return _require_reader(path, options).read_recording(path, options)
