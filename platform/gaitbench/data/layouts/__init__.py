"""Directory layouts. Each module has `scan_directory`, which returns a Dataset, or None for another layout."""

import re
from collections.abc import Iterator
from pathlib import Path


def list_entries(directory: Path) -> list[Path]:
    """List `directory` without hidden files, in natural order: walk2 before walk10."""
    visible_paths = [path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    return sorted(
        visible_paths,
        key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name.casefold()), path.name),
    )


def list_subdirectories(directory: Path) -> list[Path]:
    return [path for path in list_entries(directory) if path.is_dir()]


def is_workspace(directory: Path) -> bool:
    """Return whether gaitbench wrote `directory` as a workspace, so that its files are no recordings."""
    names = {path.name for path in list_entries(directory)}
    if "workspace.json" in names:
        return True
    has_cache = "cache" in names and any((directory / "cache").glob("v[0-9]*"))
    return has_cache and names <= {"cache", "contact-sheet.png"}


def list_files_recursively(directory: Path) -> Iterator[Path]:
    """Yield the files below `directory` in natural order, skipping workspaces and links to directories."""
    for path in list_entries(directory):
        if not path.is_dir():
            yield path
        elif not path.is_symlink() and not is_workspace(path):
            yield from list_files_recursively(path)
