"""A workspace's records as one ZIP file, without recordings, weights or templates.

An archive comes from other people. Only members whose whole name matches `MEMBER_PATTERN` are extracted, as regular
files, and none of them is executed or unpickled.
"""

import hashlib
import json
import re
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gaitbench.errors import UserError
from gaitbench.file_io import read_json, write_atomically, write_json
from gaitbench.store.inputs import COHORT_PREFIX
from gaitbench.store.workspace import FORMAT as WORKSPACE_FORMAT
from gaitbench.store.workspace import METADATA_FILE, RECORD_DIRECTORIES, Workspace

FORMAT = 1
MANIFEST_FILE = "archive.json"
MEMBER_PATTERN = re.compile(
    r"(inputs|experiments)/[\w-]{1,80}\.json"
    r"|studies/[\w-]{1,80}/(study|trial-\d{6})\.json"
    r"|audits/\d[\w-]{0,80}\.(json|parquet)"
    r"|tests/\d{6}/(test\.json|settings\.json|predictions\.parquet|bundle/bundle\.json|bundle/model\.py)",
    re.ASCII,
)
MAX_MEMBER_COUNT = 500_000
MAX_MEMBER_BYTES, MAX_TOTAL_BYTES = 2**30, 8 * 2**30
"""When extracted."""


def _anonymize_record(name: str, content: bytes) -> bytes:
    """Remove what describes the user's machines: the data's path, host names, and the paths in tracebacks."""
    if name.startswith(f"inputs/{COHORT_PREFIX}"):
        return json.dumps(json.loads(content) | {"data": None}, indent=1).encode()
    if not re.search(r"/(trial-\d+|test)\.json$", name):
        return content
    record = json.loads(content)
    record["fit"] |= {"host": "", "error": record["fit"]["error"].strip().rpartition("\n")[2]}
    return json.dumps(record, indent=1).encode()


def _read_members(workspace: Workspace) -> Iterator[tuple[str, bytes]]:
    for directory in RECORD_DIRECTORIES:
        for path in sorted((workspace.root / directory).rglob("*.*")):
            name = path.relative_to(workspace.root).as_posix()
            if MEMBER_PATTERN.fullmatch(name):
                yield name, _anonymize_record(name, path.read_bytes())


def write_archive(workspace: Workspace, path: Path, description: Mapping[str, Any]) -> None:
    """Write the records of `workspace` to the ZIP file `path`, with `description` and checksums in its manifest."""
    checksums = {}
    with write_atomically(path) as temp_path, zipfile.ZipFile(temp_path, "w") as archive:

        def add_member(name: str, content: bytes) -> None:
            member = zipfile.ZipInfo(name)  # Its date is fixed, so that equal workspaces give equal archives.
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)

        for name, content in _read_members(workspace):
            checksums[name] = hashlib.sha256(content).hexdigest()
            add_member(name, content)
        manifest = {"format": FORMAT, "workspace_format": WORKSPACE_FORMAT, **description, "sha256": checksums}
        add_member(MANIFEST_FILE, json.dumps(manifest, indent=1).encode())


def is_archive(path: Path) -> bool:
    """Return whether `path` is a ZIP file with the manifest of an archive."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return MANIFEST_FILE in archive.namelist()


def _validate_members(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    sizes = [member.file_size for member in members]
    if len(members) > MAX_MEMBER_COUNT or sum(sizes) > MAX_TOTAL_BYTES or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise ValueError(
            f"it is over the limit of {MAX_MEMBER_COUNT:,} files, {MAX_MEMBER_BYTES // 2**30} GiB for one file, or"
            f" {MAX_TOTAL_BYTES // 2**30} GiB in all"
        )
    if MANIFEST_FILE not in archive.namelist():
        raise ValueError(f"it has no {MANIFEST_FILE}")


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as file:
        return file.read(archive.getinfo(name).file_size)  # Without a size, all data would be decompressed at once.


def _extract_members(archive: zipfile.ZipFile, checksums: Mapping[str, str], root: Path) -> None:
    for name in checksums:
        if not MEMBER_PATTERN.fullmatch(name):
            raise ValueError(f"it lists {name[:200]!r}, which is no record of a workspace")
    for name, checksum in checksums.items():
        content, path = _read_member(archive, name), root / name
        if hashlib.sha256(content).hexdigest() != checksum:
            raise ValueError(f"{name} does not match its SHA-256 checksum in {MANIFEST_FILE}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_anonymize_record(name, content))
        # These two values become paths when the workspace is used.
        if path.name == "study.json" and read_json(path)["id"] != path.parent.name:
            raise ValueError(f"the id in {name} is not its directory's name")
        if path.name == "test.json" and read_json(path)["number"] != int(path.parent.name):
            raise ValueError(f"the number in {name} is not its directory's name")


def extract_archive(path: Path, root: Path) -> dict[str, Any]:
    """Extract the archive at `path` as a new workspace in the directory `root`, and return its manifest.

    Raises:
        UserError: The file is no intact archive. `root` may then hold some of its members.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            _validate_members(archive)
            manifest: dict[str, Any] = json.loads(_read_member(archive, MANIFEST_FILE))
            if manifest["format"] > FORMAT or manifest["workspace_format"] > WORKSPACE_FORMAT:
                raise UserError(f"{path} is from a later gaitbench release. Upgrade gaitbench to open it.")
            _extract_members(archive, manifest["sha256"], root)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not an intact archive from `gaitbench pack`: {error}.") from error
    write_json(root / METADATA_FILE, {"format": manifest["workspace_format"], "id": uuid.uuid4().hex})
    return manifest
