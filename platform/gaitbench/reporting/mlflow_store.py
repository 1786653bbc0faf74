"""The MLflow database and artifact directory inside a workspace."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from gaitbench.file_io import write_atomically
from gaitbench.store.workspace import Workspace

SEARCH_EXPERIMENT, LEADERBOARD_EXPERIMENT, REPORT_EXPERIMENT = "searches", "leaderboard", "reports"


def build_database_uri(path: Path) -> str:
    """Return the tracking URI of the SQLite file at `path`, with characters such as `%` and `?` escaped."""
    from sqlalchemy import URL

    return str(URL.create("sqlite", database=str(path)))


def _create_database(workspace: Workspace) -> None:
    """MLflow creates its tables in many transactions, and cannot open a database that has only some of them."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    with write_atomically(workspace.mlflow_database_path) as temp_path:
        SqlAlchemyStore(build_database_uri(temp_path), workspace.mlflow_artifact_directory.as_uri()).engine.dispose()


def _relocate_artifacts(workspace: Workspace) -> None:
    """Update the absolute artifact URIs after the workspace has moved.

    MLflow has no call for this, and rebuilding the database would lose the runs, notes and tags that users added.
    """
    new_root = workspace.mlflow_artifact_directory.as_uri()
    with closing(sqlite3.connect(workspace.mlflow_database_path, timeout=30)) as connection, connection:
        query = "SELECT artifact_location FROM experiments WHERE name = ?"
        for (location,) in connection.execute(query, [LEADERBOARD_EXPERIMENT]).fetchall():
            old_root = location.removesuffix(f"/{LEADERBOARD_EXPERIMENT}")
            if old_root == new_root:
                continue
            for table, column in (("runs", "artifact_uri"), ("experiments", "artifact_location")):
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [old_root, new_root])


def prepare_local_store(workspace: Workspace) -> str:
    """Create or update the database of `workspace`, and return its tracking URI."""
    if not workspace.mlflow_database_path.exists():
        _create_database(workspace)
    _relocate_artifacts(workspace)
    return build_database_uri(workspace.mlflow_database_path)
