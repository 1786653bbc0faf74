"""Downloads, simulates and inspects recordings."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gaitbench.config.defaults import DEFAULT_WORKSPACE
from gaitbench.data.read_options import NO_OPTIONS, WINDOW_SIZE_RANGE, ReadOptions
from gaitbench.errors import UserError
from gaitbench.progress import LOGGING_PROGRESS, Progress
from gaitbench.store.workspace import Workspace

if TYPE_CHECKING:
    from gaitbench.data.validation import DataCheck
    from gaitbench.radar.grid import Spectrogram


def spectrogram(
    file: str | Path, output: str | Path | None = None, window_size: int = 128, read: ReadOptions = NO_OPTIONS
) -> "Spectrogram":
    """Compute one recording's spectrogram.

    Args:
        file: The recording.
        output: An .npz, .png, .svg or .pdf file to save the spectrogram to.
        window_size: The STFT window, in milliseconds.
        read: Parameters that the file does not contain.
    """
    from gaitbench.data.single_file import compute_spectrogram, resolve_read_options
    from gaitbench.reporting.figures import PLOT_SUFFIXES, validate_output_path

    input_path, output_path = (
        Path(file).expanduser(),
        validate_output_path(output, (".npz", *PLOT_SUFFIXES), file) if output else None,
    )
    min_size, max_size = WINDOW_SIZE_RANGE
    if not min_size <= window_size <= max_size:
        raise UserError(f"--window-size is {window_size}, but must be from {min_size} to {max_size}.")
    result = compute_spectrogram(input_path, resolve_read_options(input_path, read, {}), window_size)
    if output_path:
        from gaitbench.reporting.spectrogram_plots import save_spectrogram

        save_spectrogram(result, output_path)
    return result


def check_data(
    data: str | Path = "simulated",
    read: ReadOptions = NO_OPTIONS,
    workspace: str | Path = DEFAULT_WORKSPACE,
    *,
    progress: Progress = LOGGING_PROGRESS,
) -> "DataCheck":
    """Read every recording into the workspace's cache, draw a contact sheet there, and list all problems.

    Args:
        data: `simulated`, `glasgow`, a directory or Glasgow's archive.
        read: Defaults for the parameters that the manifest does not set.
        workspace: The workspace directory.
        progress: Receives progress updates.
    """
    from gaitbench.data import validation
    from gaitbench.data.cache import SpectrogramCache
    from gaitbench.data.loading import open_dataset
    from gaitbench.reporting.spectrogram_plots import save_contact_sheet

    opened_workspace = Workspace.open(workspace)
    cache = SpectrogramCache(opened_workspace.cache_directory)
    dataset, path = open_dataset(data, cache, read, progress), Path(data).expanduser().resolve()
    directory = path if path.is_dir() else path.parent
    # A name pattern reports the files that it does not match.
    is_searched = data not in ("simulated", "glasgow") and not read.name_pattern
    check = validation.check_dataset(dataset, cache, progress, directory if is_searched else None)
    if not check.readable_recordings:
        return check
    contact_sheet_path = opened_workspace.contact_sheet_path
    save_contact_sheet(check, cache, contact_sheet_path)
    return replace(check, contact_sheet=contact_sheet_path)


def init_data(directory: str | Path, read: ReadOptions = NO_OPTIONS) -> Path:
    """Write a draft recordings.csv that lists the recordings in a directory, and return its path.

    Args:
        directory: A directory without a recordings.csv.
        read: Options to write as columns. Its `name_pattern` takes the labels from the file names.
    """
    from gaitbench.data.draft_manifest import write_draft_manifest

    return write_draft_manifest(Path(directory).expanduser().resolve(), read)


def simulate_data(  # noqa: PLR0917  The positional parameters are public.
    folder: str | Path,
    file_format: str = "npy",
    people: int = 10,
    days: int = 1,
    walks: int = 3,
    duration: str | float = "10s",
    seed: int = 0,
    *,
    progress: Progress = LOGGING_PROGRESS,
) -> Path:
    """Write a simulated data set, and return its directory.

    Args:
        folder: The output directory, which must be empty or absent.
        file_format: npy, npz, mat, wav, png, dat, bin, glasgow or idrad.
        people: The number of people.
        days: The number of days per person.
        walks: The number of recordings per person and day.
        duration: The duration of each recording, such as "10s".
        seed: The simulator's random seed.
        progress: Receives progress updates.
    """
    from gaitbench.data import writers
    from gaitbench.data.recording import MAX_RECORDINGS
    from gaitbench.data.simulator import list_simulated_walks
    from gaitbench.units import parse_duration

    if file_format not in writers.WRITERS:
        raise UserError(f"There is no --format {file_format}. Choose from {', '.join(writers.WRITERS)}.")
    if min(people, days, walks) < 1 or people * days * walks > MAX_RECORDINGS or seed < 0:
        raise UserError(f"--people × --days × --walks must be from 1 to {MAX_RECORDINGS:,}, and --seed 0 or more.")
    duration_s = parse_duration(duration, "--duration")
    if not 1 <= duration_s <= 120:
        raise UserError(f"--duration {duration} must be from 1s to 2m.")
    path = Path(folder).expanduser().resolve()
    writers.write_dataset(path, list_simulated_walks(people, days, walks, seed, duration_s), file_format, progress)
    return path


def fetch_data(name: str = "glasgow", *, progress: Progress = LOGGING_PROGRESS) -> Path:
    """Download the public data set `name` once, and return its directory."""
    from gaitbench.data.download import fetch_glasgow

    if name.lower() != "glasgow":
        raise UserError(f"Only glasgow can be fetched, not {name}. IDRad is distributed by imec on request.")
    return fetch_glasgow(progress)
