"""A copy of a workspace's records on a shared disk or in S3, which outlives the machine."""

import json
import tempfile
import uuid
from collections.abc import Collection
from pathlib import Path

from pyarrow import fs

from gaitbench.errors import UserError
from gaitbench.file_io import write_atomically, write_bytes
from gaitbench.store.workspace import FORMAT, METADATA_FILE, RECORD_DIRECTORIES, Workspace

MUTABLE_FILE = "study.json"
"""Every other file is written once."""
SYNC_ORDER = (METADATA_FILE, *RECORD_DIRECTORIES)
RECORD_PATTERNS = (
    METADATA_FILE,
    "inputs/[!.]*.json",
    "studies/*/*.json",
    "studies/*/*.npz",
    "experiments/[!.]*.json",
    "audits/[0-9]*",
    "tests/[0-9]*/bundle/**/*.*",
    "tests/[0-9]*/*.*",
)


def _get_sync_order(name: str) -> tuple[int, bool, str]:
    """A file comes after all that it refers to, so that an interrupted copy is still consistent."""
    return SYNC_ORDER.index(name.split("/")[0]), name.endswith("test.json"), name


class RemoteStorage:
    """The directory under `uri` that has the workspace's name."""

    def __init__(self, uri: str, workspace: Workspace) -> None:
        self.uri, self.workspace = uri, workspace
        self._uploaded_mtimes_ns: dict[str, int] = {}
        self._is_outdated = False
        try:
            self._filesystem, root = fs.FileSystem.from_uri(uri if "://" in uri else Path(uri).expanduser().resolve())
        except (OSError, ValueError) as error:
            raise UserError(f"--storage {uri} cannot be opened: {error}") from error
        self.root = f"{root.rstrip('/')}/{workspace.root.name}"

    def _read_file(self, name: str) -> bytes:
        with self._filesystem.open_input_stream(f"{self.root}/{name}") as stream:
            return bytes(stream.read())

    def _write_file(self, name: str, content: bytes) -> None:
        if isinstance(self._filesystem, fs.LocalFileSystem):
            write_bytes(Path(self.root, name), content)
            return
        with self._filesystem.open_output_stream(f"{self.root}/{name}") as stream:  # An upload to S3 is atomic.
            stream.write(content)

    def check_writable(self) -> None:
        name = f".{uuid.uuid4().hex}"
        try:
            self._write_file(name, b"")
            self._filesystem.delete_file(f"{self.root}/{name}")
        except OSError as error:
            raise UserError(f"--storage {self.uri} cannot be written: {error}") from error

    def push_records(self) -> None:
        """Upload the records that are new or changed."""
        root = self.workspace.root
        names = sorted(
            {path.relative_to(root).as_posix() for pattern in RECORD_PATTERNS for path in root.glob(pattern)},
            key=_get_sync_order,
        )
        if self._is_outdated:  # As in a migration, the format number changes last.
            names.sort(key=lambda name: name == METADATA_FILE)
        for name in names:
            if name not in self._uploaded_mtimes_ns or name.endswith(MUTABLE_FILE):
                mtime_ns = (root / name).stat().st_mtime_ns
                if self._uploaded_mtimes_ns.get(name) != mtime_ns:
                    self._write_file(name, (root / name).read_bytes())
                    self._uploaded_mtimes_ns[name] = mtime_ns

    def _list_file_sizes(self) -> dict[str, int]:
        try:
            entries = self._filesystem.get_file_info(fs.FileSelector(self.root, allow_not_found=True, recursive=True))
        except OSError as error:
            raise UserError(f"--storage {self.uri} cannot be read: {error}") from error
        sizes = {entry.path[len(self.root) + 1 :]: entry.size for entry in entries if entry.is_file}
        return {name: size for name, size in sizes.items() if name.split("/")[0] in SYNC_ORDER and "/." not in name}

    def _check_shared_files(self, sizes: dict[str, int]) -> None:
        """Refuse if a record differs between the two sides. The others need no upload."""
        for name, size in sizes.items():
            path = self.workspace.root / name
            if not path.exists() or name.endswith(MUTABLE_FILE):
                continue
            if name.endswith((METADATA_FILE, "test.json")):
                differs = self._read_file(name) != path.read_bytes()
            else:
                differs = name.startswith("studies/") and size != path.stat().st_size
            if differs:
                raise UserError(
                    f"{self.uri} and {self.workspace.root} hold different results. Use another --workspace."
                )
            self._uploaded_mtimes_ns[name] = 0

    def _download_missing_files(self, names: Collection[str]) -> None:
        root = self.workspace.root
        for name in sorted(names, key=_get_sync_order):
            if (root / name).exists():
                continue
            if name.startswith(("inputs/", "studies/", "experiments/", "audits/")):
                write_bytes(root / name, self._read_file(name))
            elif name.endswith("test.json"):
                prefix = name.removesuffix("test.json")
                with write_atomically(root / prefix) as directory:
                    for member in (other for other in names if other.startswith(prefix)):
                        write_bytes(directory / member.removeprefix(prefix), self._read_file(member))

    def _pull_through_migration(self, names: Collection[str]) -> None:
        with tempfile.TemporaryDirectory() as directory:
            copy = Path(directory, self.workspace.root.name)
            for name in names:
                write_bytes(copy / name, self._read_file(name))
            Workspace.open(copy)
            migrated = RemoteStorage(directory, self.workspace)
            migrated.uri = self.uri
            migrated.pull_records()
        self._is_outdated = True

    def pull_records(self) -> bool:
        """Download what the workspace lacks. The caller holds its write lock.

        Returns:
            Whether the storage has a workspace of this name.
        """
        sizes = self._list_file_sizes()
        if METADATA_FILE not in sizes:
            return False
        metadata = self._read_file(METADATA_FILE)
        if json.loads(metadata)["format"] != FORMAT:
            self._pull_through_migration(sizes)  # It refuses a later format.
            return True
        if not any(self.workspace.root.glob("studies/*")):
            write_bytes(self.workspace.root / METADATA_FILE, metadata)
        self._check_shared_files(sizes)
        self._download_missing_files(sizes)
        return True
