"""Glasgow's official archive: download, and extraction of its walks."""

import os
import shutil
from pathlib import Path, PurePosixPath

from filelock import FileLock
from platformdirs import user_cache_path

from gaitbench.data.layouts.glasgow import parse_walk_path
from gaitbench.errors import UserError
from gaitbench.file_io import write_atomically
from gaitbench.progress import LOGGING_PROGRESS, Progress

URL = "https://researchdata.gla.ac.uk/848/20/Dataset_848.7z"
SHA256 = "652f9adc2c9921f9fa08ba2de2d40e3f357d89a91f1b13ac790bc68f4f54ae61"
MAX_UNPACKED_BYTES = 50 * 2**30


def _get_walks_directory(sha256: str) -> Path:
    """Return the directory, shared by all workspaces, for the walks of the archive with this `sha256`."""
    return Path(os.environ.get("GAITBENCH_DOWNLOADS") or user_cache_path("gaitbench")) / f"glasgow-{sha256[:16]}"


class _ProgressBarAdapter:
    """Adapts `Progress` to pooch's progress bar interface."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.total, self.downloaded_bytes = progress, 0, 0

    def update(self, size: int) -> None:
        self.downloaded_bytes += size
        self.progress.update(
            "Download",
            self.downloaded_bytes,
            max(self.total, self.downloaded_bytes),
            f"{self.downloaded_bytes / 1e6:,.0f} MB",
        )

    def reset(self) -> None:
        self.downloaded_bytes = 0

    def close(self) -> None:
        pass


def unpack_walks(archive: Path, sha256: str, progress: Progress) -> Path:
    """Extract the walks of `archive` atomically, and return their directory."""
    import py7zr

    walks_directory = _get_walks_directory(sha256)
    if walks_directory.is_dir():
        return walks_directory
    progress.update("Unpacking", 0, 1, archive.name)
    try:
        with py7zr.SevenZipFile(archive) as archive_file, write_atomically(walks_directory) as temp_directory:
            walks = [member for member in archive_file.list() if parse_walk_path(member.filename)]
            for member in walks:
                name = PurePosixPath(member.filename.replace("\\", "/"))
                if name.is_absolute() or ".." in name.parts or not member.is_file:
                    raise UserError(f"{archive} is refused: {member.filename} leads outside the output directory.")
            size, free_bytes = (
                sum(member.uncompressed for member in walks),
                shutil.disk_usage(walks_directory.parent).free,
            )
            if not walks:
                raise UserError(f"{archive} holds no Glasgow walks. Unpack it, and pass the directory to --data.")
            if size > min(free_bytes, MAX_UNPACKED_BYTES):
                raise UserError(
                    f"The walks in {archive} take {size / 2**30:.1f} GiB. The limit is {MAX_UNPACKED_BYTES // 2**30}"
                    f" GiB, and {free_bytes / 2**30:.1f} are free in {walks_directory.parent},"
                    " which GAITBENCH_DOWNLOADS overrides."
                )
            archive_file.extract(temp_directory, [member.filename for member in walks])
    except UserError:
        raise
    except Exception as error:  # py7zr propagates its decompressors' exception types.
        raise UserError(f"{archive} cannot be unpacked ({type(error).__name__}: {error}). Fetch it again.") from error
    progress.update("Unpacking", 1, 1, f"{len(walks)} walks")
    return walks_directory


def fetch_glasgow(progress: Progress = LOGGING_PROGRESS) -> Path:
    """Download, verify and extract the archive, and return the walks directory. Later calls use no network."""
    url = os.environ.get("GAITBENCH_GLASGOW_URL", URL)
    sha256 = os.environ.get("GAITBENCH_GLASGOW_SHA256", SHA256).lower()
    walks_directory = _get_walks_directory(sha256)
    if walks_directory.is_dir():
        return walks_directory
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=_ProgressBarAdapter(progress), chunk_size=2**20, timeout=60)
    download_directory = walks_directory.with_suffix(".download")
    download_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(walks_directory.with_suffix(".lock")):
        if not walks_directory.is_dir():
            progress.note(f"Fetching {url} into {walks_directory.parent}.")
            try:
                archive = pooch.retrieve(
                    url, f"sha256:{sha256}", "archive.7z", download_directory, downloader=downloader
                )
            except (OSError, ValueError) as error:
                raise UserError(f"Could not fetch {url}: {error} Try again, or pass a copy to --data.") from error
            unpack_walks(Path(archive), sha256, progress)
        shutil.rmtree(download_directory, ignore_errors=True)
    return walks_directory
