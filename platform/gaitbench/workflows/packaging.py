"""`pack`, and the part of `reproduce` that trains nothing: the tables are computed again and compared."""

import math
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from gaitbench.errors import UserError
from gaitbench.evaluation.leaderboard import build_leaderboard
from gaitbench.evaluation.rows import LeaderboardRow
from gaitbench.evaluation.scores import METRICS_VERSION
from gaitbench.file_io import write_atomically, write_bytes
from gaitbench.progress import Progress
from gaitbench.reporting.analyses import Analysis, format_analyses, list_records
from gaitbench.reporting.experiment_analyses import analyse_workspace
from gaitbench.reporting.markup import render_csv, render_latex, render_markdown
from gaitbench.reporting.tables import build_audit_table, build_ranking_tables
from gaitbench.store import inputs
from gaitbench.store.archive import extract_archive, write_archive
from gaitbench.store.workspace import Workspace

PACKAGES = ("gaitbench", "torch", "ray", "hyperopt", "numpy", "scipy", "scikit-learn", "polars")
LOCAL_FIELDS = ("predictions", "bundle", "bundles")
"""The paths in a leaderboard row."""
TABLES_DIRECTORY = "tables"
TOLERANCE = 1e-6
Tables = dict[str, list[dict[str, Any]]]


def _list_table_records(rows: Sequence[LeaderboardRow], analyses: Mapping[str, Sequence[Analysis]]) -> Tables:
    records = [{name: value for name, value in row.to_dict().items() if name not in LOCAL_FIELDS} for row in rows]
    return {"leaderboard": records} | {kind: list_records(members) for kind, members in analyses.items()}


def pack_workspace(workspace: Workspace, path: Path, progress: Progress) -> None:
    """Write the archive of `workspace`, whose write lock the caller holds, to `path`."""
    rows = build_leaderboard(workspace)
    if not rows:
        raise UserError(f"Nothing in {workspace.root} has been tested yet. Run `gaitbench search` first.")
    incomplete_titles = dict.fromkeys(
        row.title for row in rows if not all(inputs.has_split(workspace, fold.study.key) for fold in row.folds)
    )
    for title in incomplete_titles:
        progress.note(f"The archive lacks the splits and checksums of {title}. {inputs.MISSING_INPUTS_REMEDY}")
    description = {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "metrics_version": METRICS_VERSION,
        "tables": _list_table_records(rows, analyse_workspace(workspace, rows)),
    }
    write_archive(workspace, path, description)


def _list_differences(packed: Any, recomputed: Any, location: str) -> Iterator[str]:
    """Describe each value of `packed` that `recomputed` lacks. Fields that a later release adds are ignored."""
    if isinstance(packed, dict) and isinstance(recomputed, dict):
        for name, value in packed.items():
            yield from _list_differences(value, recomputed.get(name), f"{location} {name}")
    elif isinstance(packed, list) and isinstance(recomputed, list | tuple):
        if len(packed) != len(recomputed):
            yield f"{location.strip()} has {len(packed)} entries in the archive, and {len(recomputed)} now"
            return
        for number, (value, other) in enumerate(zip(packed, recomputed, strict=True), 1):
            yield from _list_differences(value, other, f"{location} {number}")
    elif packed != recomputed:
        are_floats = isinstance(packed, float) and isinstance(recomputed, float)
        if not (are_floats and math.isclose(packed, recomputed, abs_tol=TOLERANCE)):
            yield f"{location.strip()} is {packed!r} in the archive, and {recomputed!r} now"


def _write_tables(workspace: Workspace) -> Tables:
    """Write each kind of table as CSV, Markdown and LaTeX, and return the records that `pack` stores."""
    rows = build_leaderboard(workspace)
    analyses = analyse_workspace(workspace, rows)
    records, texts = _list_table_records(rows, analyses), {}
    audits = workspace.list_audits()
    audit_records = [{"title": audit.title, **asdict(check)} for audit in audits for check in audit.checks]
    for kind, tables, csv_records in (
        ("leaderboard", build_ranking_tables(rows), records["leaderboard"]),
        ("audits", [build_audit_table(audit.title, audit.checks) for audit in audits], audit_records),
    ):
        if tables:
            texts[kind] = render_csv(csv_records), render_markdown(tables, ""), render_latex(tables, "")
    for kind, members in analyses.items():
        if members:
            csv, markdown, latex = (format_analyses(members, name) for name in ("csv", "markdown", "latex"))
            texts[kind] = csv, markdown, latex
    for kind, versions in texts.items():
        for suffix, text in zip((".csv", ".md", ".tex"), versions, strict=True):
            write_bytes(workspace.root / TABLES_DIRECTORY / (kind + suffix), f"{text}\n".encode())
    return records


def unpack_and_recompute(archive_path: Path, root: Path, progress: Progress) -> list[str]:
    """Extract an archive as a workspace, and compute its tables from the predictions.

    Args:
        archive_path: The file that `pack` wrote.
        root: The new workspace's directory, which must not exist. It is written completely or not at all.
        progress: Receives notes.

    Returns:
        A sentence for each number that differs from the one that `pack` computed.
    """
    with write_atomically(root) as temp_root:
        manifest = extract_archive(archive_path, temp_root)
        try:
            differences = list(_list_differences(manifest["tables"], _write_tables(Workspace.open(temp_root)), ""))
        except (OSError, LookupError, ValueError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
            raise UserError(
                f"The tables of {archive_path} cannot be computed: {type(error).__name__}: {error}"
            ) from error
    if manifest.get("metrics_version") != METRICS_VERSION:
        progress.note("The archive is from a release that computes scores or tests in another way.")
    return differences
