"""Serves MLflow's UI for a workspace, on the loopback interface only."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from gaitbench.errors import UserError
from gaitbench.evaluation.leaderboard import build_leaderboard
from gaitbench.progress import Progress
from gaitbench.reporting.mlflow_store import build_database_uri, prepare_local_store
from gaitbench.reporting.mlflow_sync import MlflowSync
from gaitbench.reporting.mlflow_views import build_ranking_views, build_view_url
from gaitbench.store.workspace import Workspace, WorkspaceLockedError

HOST = "127.0.0.1"
LEADERBOARD_EXPERIMENT_ID = "1"
"""The leaderboard is the first experiment that is created in a workspace's database."""
POLL_INTERVAL_S = 0.05
SERVER_ENVIRONMENT = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "PYTHONWARNINGS": "ignore",
}


@contextmanager
def _start_server(workspace: Workspace, port: int) -> Iterator[subprocess.Popen[bytes]]:
    # `mlflow server` starts the same process with these variables, after seconds of importing MLflow itself.
    database_uri = build_database_uri(workspace.mlflow_database_path)
    store_environment = {
        "_MLFLOW_SERVER_FILE_STORE": database_uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": database_uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": workspace.mlflow_artifact_directory.as_uri(),
        "_MLFLOW_SGI_NAME": "uvicorn",
    }
    options = [f"--host={HOST}", f"--port={port}", "--workers=1", "--log-level=warning"]
    command = [sys.executable, "-m", "uvicorn", *options, "gaitbench.reporting.mlflow_app:app"]
    environment = os.environ | SERVER_ENVIRONMENT | store_environment
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        try:
            yield server
        finally:
            server.terminate()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _announce_links(workspace: Workspace, server: subprocess.Popen[bytes], port: int, progress: Progress) -> None:
    """Wait until `server` accepts connections, then list a link per ranking."""
    views, address = build_ranking_views(workspace.id, build_leaderboard(workspace)), f"http://{HOST}:{port}/"
    while not _is_listening(port):
        if server.poll() is not None:
            return
        time.sleep(POLL_INTERVAL_S)
    links = [f"{view.name}\n{address}{build_view_url(LEADERBOARD_EXPERIMENT_ID, view.key)}" for view in views]
    heading = "The rankings, latest first:" if links else f"Nothing has been tested yet. The trials are at\n{address}"
    progress.note("\n\n".join([heading, *links]))


def serve_ui(workspace: Workspace, port: int, progress: Progress) -> None:
    """Serve MLflow on `port` until interrupted, and meanwhile synchronise it with `workspace`."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(f"--port {port} cannot be used: {os.strerror(error.errno or 0)}. Choose another.") from error
    progress.note("Starting MLflow. Ctrl-C stops it.")
    with ExitStack() as lock_stack:
        is_writer = False
        with suppress(WorkspaceLockedError):  # The lock's holder synchronises.
            lock_stack.enter_context(workspace.acquire_write_lock())
            prepare_local_store(workspace)
            is_writer = True
        with _start_server(workspace, port) as server:
            announce_links = partial(_announce_links, workspace, server, port, progress)
            if is_writer:
                MlflowSync(workspace, None).sync_workspace(on_rows_written=announce_links)
                lock_stack.close()
            else:
                announce_links()
            if server.wait():
                raise UserError(f"MLflow's server exited with status {server.returncode}. Its message is above.")
