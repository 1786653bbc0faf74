"""Functions for the tables of a paper: breakdowns by condition, sweeps, ablations, and a reproducible archive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitbench.config.defaults import DEFAULT_WORKSPACE
from gaitbench.errors import UserError
from gaitbench.file_io import write_bytes
from gaitbench.progress import LOGGING_PROGRESS, Progress
from gaitbench.store.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

    from gaitbench.evaluation.rows import LeaderboardRow
    from gaitbench.reporting.analyses import Analysis

DEFAULT_ARCHIVE = "gaitbench-archive.zip"


def open_leaderboard(workspace: str | Path) -> "tuple[Workspace, list[LeaderboardRow]]":
    """Return the workspace in the directory `workspace`, and its leaderboard."""
    from gaitbench.evaluation.leaderboard import build_leaderboard

    store = Workspace.open_existing(workspace)
    return store, build_leaderboard(store)


def _build_frame(analyses: "Sequence[Analysis]") -> "pl.DataFrame":
    from gaitbench.reporting.analyses import list_records
    from gaitbench.reporting.dataframes import to_frame

    return to_frame(list_records(analyses))


def breakdown(by: str, workspace: str | Path = DEFAULT_WORKSPACE) -> "pl.DataFrame":
    """Return each leaderboard row's accuracy for each value of a condition, as `leaderboard --by` prints it.

    Args:
        by: `day`, `site` or an extra column of recordings.csv. Rankings whose recordings lack it are left out.
        workspace: The workspace's directory.

    Returns:
        A row per leaderboard row and `value`, with the counts of `people` and `recordings`, and both accuracies.
    """
    from gaitbench.reporting.experiment_analyses import analyse_conditions

    return _build_frame(analyse_conditions(*open_leaderboard(workspace), by))


def sweeps(workspace: str | Path = DEFAULT_WORKSPACE) -> "pl.DataFrame":
    """Return the sweeps of a workspace: its rankings that differ only in `clip` or in `train_recordings`.

    Args:
        workspace: The workspace's directory.

    Returns:
        A row per sweep, model and `value`, with both accuracies. `sweep` is `clip_s` or `train_recordings`. A `value`
        of null stands for all training recordings.
    """
    from gaitbench.reporting.experiment_analyses import analyse_sweeps

    return _build_frame(analyse_sweeps(open_leaderboard(workspace)[1]))


def run_ablation(
    model: str | None = None,
    settings: str | Sequence[str] | Mapping[str, Any] = (),
    *,
    ranking: str | None = None,
    workspace: str | Path = DEFAULT_WORKSPACE,
    progress: Progress = LOGGING_PROGRESS,
    **options: Any,
) -> "list[Analysis]":
    """Do what `ablate` does, and return its table and plot instead of a frame."""
    from gaitbench.evaluation.row_selection import select_ranking
    from gaitbench.reporting.experiment_analyses import analyse_ablations
    from gaitbench.workflows import ablation

    changes, store = ablation.parse_changes(settings), Workspace.open_existing(workspace)
    if store.root != Workspace.open(workspace).root:
        raise UserError(f"--workspace {workspace} cannot be written, and an ablation is stored in it.")
    with store.acquire_write_lock():
        row = ablation.choose_ablated_row(select_ranking(store, ranking), model, progress)
        ablation.run_missing_refits(store, row, changes, progress=progress, **options)
    return analyse_ablations(store, [row])


def ablate(
    model: str | None = None,
    settings: str | Sequence[str] | Mapping[str, Any] = (),
    *,
    ranking: str | None = None,
    data: str | Path | None = None,
    workspace: str | Path = DEFAULT_WORKSPACE,
    address: str | None = None,
    trust_code: bool = False,
    progress: Progress = LOGGING_PROGRESS,
) -> "pl.DataFrame":
    """Refit and test a leaderboard row's best settings, with one setting changed at a time.

    The refits use the row's splits and seeds. They are stored, so a second call trains only what is new, and they do
    not enter the ranking.

    Args:
        model: The row's label. The default is the ranking's best row that is not an ensemble.
        settings: The changes, such as {"time_mask": 0, "layers": [2, 4]}. By default, each augmentation and
            regulariser is turned off, and each other named choice in the search space is tried.
        ranking: The ranking's ID, or its first characters. The default is that of the latest search.
        data: The recordings, if they have moved since the search.
        workspace: The workspace's directory.
        address: A running Ray cluster: `auto` or HOST:PORT.
        trust_code: Whether to run the source that the workspace stores for a custom model.
        progress: Receives progress updates and notes.

    Returns:
        A row per `change`, the first of which is "unchanged", with both accuracies, their differences from the first
        row's, and the p-values of those. It includes the changes of earlier calls.
    """
    options: dict[str, Any] = {"data": data, "address": address, "trust_code": trust_code}
    return _build_frame(
        run_ablation(model, settings, ranking=ranking, workspace=workspace, progress=progress, **options)
    )


def pack(
    workspace: str | Path = DEFAULT_WORKSPACE,
    output: str | Path = DEFAULT_ARCHIVE,
    *,
    progress: Progress = LOGGING_PROGRESS,
) -> Path:
    """Write one archive from which `reproduce` computes every table of a workspace, and return its path.

    It has the options, search spaces, splits, data checksums, versions, trials, predictions and the source of custom
    models. It has no recordings, weights or templates, but it has the names of people and files.

    Args:
        workspace: The workspace's directory.
        output: The .zip file to write. An existing file is replaced only if it is such an archive.
        progress: Receives notes.
    """
    from gaitbench.store.archive import is_archive
    from gaitbench.workflows.packaging import pack_workspace

    store, path = Workspace.open_existing(workspace), Path(output).expanduser()
    if path.suffix.lower() != ".zip":
        raise UserError(f"--output {output} must end in .zip.")
    if path.resolve().exists() and not is_archive(path.resolve()):
        raise UserError(f"--output {output} exists, and is no archive from `gaitbench pack`. Choose another name.")
    with store.acquire_write_lock():
        pack_workspace(store, path, progress)
    return path


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """The result of `reproduce`."""

    workspace: Path
    """The extracted workspace. Its directory `tables` has every table as CSV, Markdown and LaTeX."""
    differences: list[str]
    """A sentence for each recomputed number that differs from the archive's."""
    refits: "pl.DataFrame"
    """A row per refitted leaderboard row, with its packed and new accuracies. It is empty without `data`."""


def reproduce(
    archive: str | Path,
    output: str | Path | None = None,
    *,
    data: str | Path | None = None,
    address: str | None = None,
    trust_code: bool = False,
    progress: Progress = LOGGING_PROGRESS,
) -> Reproduction:
    """Extract an archive as a workspace, compute every table again from its predictions, and optionally refit.

    Args:
        archive: A file from `pack`.
        output: A new directory for the workspace. The default is the archive's name without .zip, in the current
            directory.
        data: The recordings. With them, each row's best settings are trained and tested again on the packed splits.
        address: A running Ray cluster for those refits: `auto` or HOST:PORT.
        trust_code: Whether to run the source of custom models in the archive. Without it, they are not refit.
        progress: Receives progress updates and notes.
    """
    from gaitbench.reporting.dataframes import to_frame
    from gaitbench.reporting.markup import render_csv
    from gaitbench.workflows.packaging import TABLES_DIRECTORY, unpack_and_recompute

    path = Path(archive).expanduser()
    if not path.is_file():
        raise UserError(f"The archive {archive} is not a file.")
    root = Path(output or path.stem).expanduser().resolve()
    if root.exists():
        raise UserError(f"{root} exists. Name a new directory with --output.")
    differences, records = unpack_and_recompute(path, root, progress), []
    if data is not None:
        from gaitbench.workflows.reproduction import refit_rows

        records = refit_rows(Workspace.open(root), data, address=address, trust_code=trust_code, progress=progress)
        write_bytes(root / TABLES_DIRECTORY / "refits.csv", f"{render_csv(records)}\n".encode())
    return Reproduction(workspace=root, differences=differences, refits=to_frame(records))
