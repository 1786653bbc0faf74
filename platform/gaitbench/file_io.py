"""File I/O: atomic writes, retries on a full disk, and versioned JSON."""

import errno
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gaitbench.errors import UserError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` on success and deleted on an exception.

    Args:
        path: The destination file or directory. Missing parent directories are created.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        yield temp_path
        os.replace(temp_path, path)
    finally:
        if temp_path.is_dir():
            shutil.rmtree(temp_path)
        temp_path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically, with an fsync before the rename."""
    with write_atomically(path) as temp_path, temp_path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def retry_on_disk_full(write: Callable[[], None], warn: Callable[[str], None], timeout_s: int = 300) -> None:
    """Call `write`, and retry once a second while it raises ENOSPC or EDQUOT.

    Args:
        write: The write operation, which must be safe to repeat.
        warn: Called with a message after the first failure.
        timeout_s: The time after which the `OSError` propagates.
    """
    for elapsed_s in range(timeout_s):
        try:
            return write()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        if elapsed_s == 0:
            warn(f"The disk is full. Free disk space within {timeout_s // 60} minutes, and the search will continue.")
        time.sleep(1)
    return write()


def write_json(path: Path, content: Any) -> None:
    """Write `content` to `path` atomically as JSON. NaN and infinity raise `ValueError`."""
    write_bytes(path, json.dumps(content, indent=1, allow_nan=False).encode())


def read_json(path: Path) -> Any:
    """Parse the JSON file at `path`."""
    return json.loads(path.read_bytes())


def read_versioned(path: Path, max_format: int) -> dict[str, Any]:
    """Parse a JSON object, and check its format version.

    Args:
        path: A JSON file with an integer `format` key.
        max_format: The highest supported `format`. A higher one raises `UserError`.
    """
    content: dict[str, Any] = read_json(path)
    if content["format"] > max_format:
        raise UserError(
            f"{path} has format {content['format']}, from a later gaitbench release. "
            f"This release supports formats up to {max_format}. Upgrade gaitbench to open it."
        )
    return content
