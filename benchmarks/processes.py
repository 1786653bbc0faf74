"""Runs a command as a user would, and observes it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from gaitbench.store.records import Trial
from gaitbench.store.workspace import Workspace

GAITBENCH = [sys.executable, "-m", "gaitbench"]


def list_process_tree(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    with suppress(psutil.Error):
        root = psutil.Process(process.pid)
        return [root, *root.children(recursive=True)]
    return []


@contextmanager
def start_command(command: list[object], log_path: Path) -> Iterator[subprocess.Popen[bytes]]:
    """On exit, kill the process and its descendants."""
    with log_path.open("wb") as log, subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            processes = list_process_tree(process)
            for member in processes:
                with suppress(psutil.Error):
                    member.kill()
            psutil.wait_procs(processes, timeout=2)


def list_all_trials(workspace_path: Path) -> list[Trial]:
    workspace = Workspace.open(workspace_path)
    return [trial for study in workspace.list_studies() for trial in workspace.list_trials(study)]
