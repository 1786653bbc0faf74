"""The check of a machine or a cluster."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from gaitbench.config.defaults import DEFAULT_WORKSPACE
from gaitbench.progress import LOGGING_PROGRESS, Progress

if TYPE_CHECKING:
    import polars as pl


def doctor(
    address: str | None = None,
    *,
    workspace: str | Path = DEFAULT_WORKSPACE,
    storage: str | Path | None = None,
    tracking_uri: str | None = None,
    progress: Progress = LOGGING_PROGRESS,
) -> "pl.DataFrame":
    """Check that a search could run: versions, drivers, training on each GPU, a collective, storage and tracking.

    Args:
        address: The cluster, as for `search`.
        workspace: The workspace's directory, which must be writable.
        storage: A directory or s3:// URI that must be writable.
        tracking_uri: An MLflow server that must respond.
        progress: Receives progress updates and notes.

    Returns:
        A row per check, with `node`, `check`, `passed`, `detail` and, for a failure, `remedy`.
    """
    from gaitbench.config.options import parse_options
    from gaitbench.reporting.dataframes import to_frame
    from gaitbench.workflows.doctor import run_checks

    options = parse_options(
        {"address": address, "workspace": workspace, "storage": storage, "tracking_uri": tracking_uri}
    )
    return to_frame(list(map(asdict, run_checks(options, progress))))
