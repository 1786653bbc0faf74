"""Functions that read a workspace's results."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from gaitbench.config.defaults import DEFAULT_WORKSPACE
from gaitbench.errors import UserError
from gaitbench.file_io import write_bytes
from gaitbench.progress import LOGGING_PROGRESS, Progress
from gaitbench.store.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

FIGURE_FORMATS = ("pdf", "svg", "png")


def leaderboard(workspace: str | Path = DEFAULT_WORKSPACE, *, history: bool = False) -> "pl.DataFrame":
    """Return every leaderboard row, ranking after ranking. docs/results.md lists the columns.

    Args:
        workspace: The workspace's directory.
        history: Whether to return instead every scoring of each test set, including superseded tests and audits.
    """
    from gaitbench.evaluation.history import build_history
    from gaitbench.evaluation.leaderboard import build_leaderboard
    from gaitbench.reporting.dataframes import to_frame

    store = Workspace.open_existing(workspace)
    if history:
        return to_frame(list(map(asdict, build_history(store))))
    return to_frame([row.to_dict() for row in build_leaderboard(store)])


def format_leaderboard(
    workspace: str | Path = DEFAULT_WORKSPACE,
    *,
    output_format: str = "markdown",
    columns: str | Sequence[str] | None = None,
) -> str:
    """Return the rankings as text. Markdown and LaTeX mark the best row and its ties.

    Args:
        workspace: The workspace's directory.
        output_format: `markdown`, `latex`, `csv` or `json`.
        columns: For Markdown and LaTeX, names such as `model`, `recording` and `clip`. docs/publishing.md lists them.
    """
    from gaitbench.evaluation.leaderboard import build_leaderboard
    from gaitbench.reporting.columns import DEFAULT_COLUMNS, parse_columns
    from gaitbench.reporting.tables import RECORD_FORMATTERS, TABLE_FORMATTERS

    if output_format in TABLE_FORMATTERS:
        column_names = DEFAULT_COLUMNS if columns is None else parse_columns(columns)
        return TABLE_FORMATTERS[output_format](build_leaderboard(Workspace.open_existing(workspace)), column_names)
    if output_format not in RECORD_FORMATTERS:
        choices = ", ".join([*TABLE_FORMATTERS, *RECORD_FORMATTERS])
        raise UserError(f"There is no --format {output_format}. Choose from {choices}.")
    if columns is not None:
        raise UserError(f"--columns does not apply to --format {output_format}, which has every field.")
    return RECORD_FORMATTERS[output_format](build_leaderboard(Workspace.open_existing(workspace)))


def trials(workspace: str | Path = DEFAULT_WORKSPACE) -> "pl.DataFrame":
    """Return every trial, with its settings, status and last validation scores.

    Args:
        workspace: The workspace's directory.
    """
    from gaitbench.reporting.dataframes import build_trial_frame

    store = Workspace.open_existing(workspace)
    return build_trial_frame((study, trial) for study in store.list_studies() for trial in store.list_trials(study))


def report(
    workspace: str | Path = DEFAULT_WORKSPACE,
    output: str | Path | None = None,
    tracking_uri: str | None = None,
    *,
    figures: str | Path | None = None,
    figure_format: str | None = None,
    progress: Progress = LOGGING_PROGRESS,
) -> Path:
    """Write the HTML report, log it to MLflow, and return its path.

    Args:
        workspace: The workspace's directory.
        output: The .html file to write. The default is report.html in the workspace.
        tracking_uri: An MLflow server to log to, instead of the workspace's database.
        figures: A directory for each figure at a journal's column width, its numbers as CSV, and the methods paragraph.
        figure_format: `pdf`, `svg` or `png`. The default is `pdf`.
        progress: Receives progress updates and warnings.
    """
    from gaitbench.evaluation.leaderboard import build_leaderboard
    from gaitbench.reporting.figures import validate_output_path
    from gaitbench.reporting.mlflow_sync import MlflowSync
    from gaitbench.reporting.paper_figures import export_figures
    from gaitbench.reporting.report import render_report
    from gaitbench.reporting.report_content import build_chapters
    from gaitbench.reporting.tracking_uri import choose_tracking_uri

    if figure_format is not None and figure_format not in FIGURE_FORMATS:
        raise UserError(f"There is no --format {figure_format}. Choose from {', '.join(FIGURE_FORMATS)}.")
    if figure_format and not figures:
        raise UserError(f"--format {figure_format} is the format of --figures DIR, which is missing.")
    store = Workspace.open_existing(workspace)
    rows = build_leaderboard(store)
    if not rows and not store.list_audits():
        raise UserError(f"Nothing in {workspace} has been tested yet. Run `gaitbench search` first.")
    output_path = validate_output_path(output, (".html", ".htm")) if output else store.report_path
    chapters = build_chapters(store, rows)
    if figures:
        export_figures(chapters, Path(figures).expanduser(), figure_format or FIGURE_FORMATS[0], progress)
    write_bytes(output_path, render_report(chapters, progress).encode())
    try:
        with store.acquire_write_lock():
            MlflowSync(store, choose_tracking_uri(tracking_uri, progress)).sync_workspace(report=output_path)
    except Exception as error:  # Another command may hold the lock, and MLflow's client has many exception types.
        progress.note(f"The report is written, but not logged to MLflow: {str(error)[:300]}")
    return output_path


def ui(workspace: str | Path = DEFAULT_WORKSPACE, port: int = 5000, *, progress: Progress = LOGGING_PROGRESS) -> None:
    """Serve MLflow's UI until interrupted.

    Args:
        workspace: The workspace's directory.
        port: The TCP port, on 127.0.0.1.
        progress: Receives the URL of each ranking.
    """
    from gaitbench.reporting.mlflow_server import serve_ui

    serve_ui(Workspace.open_existing(workspace), port, progress)


def pull(storage: str, workspace: str | Path = DEFAULT_WORKSPACE) -> "pl.DataFrame":
    """Download a workspace's records from remote storage, and return the leaderboard.

    Args:
        storage: A directory or an `s3://` URI, which holds a copy under the workspace's name.
        workspace: The workspace's directory. It is created if necessary.
    """
    from gaitbench.store.remote import RemoteStorage

    store = Workspace.open(workspace)
    with store.acquire_write_lock():
        if not RemoteStorage(storage, store).pull_records():
            raise UserError(f"--storage {storage} has no workspace called {store.root.name}. Set --workspace.")
    return leaderboard(workspace)
