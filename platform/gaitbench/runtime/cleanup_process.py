"""A small process that cleans up after the local Ray, even when the driver is killed.

Ray's agents would outlive the driver by up to a minute, and its temporary directory would stay.
"""

import select
import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil


def start_cleanup_process(temp_directory: Path, processes: Iterable[psutil.Process]) -> subprocess.Popen[bytes]:
    """Start a process that kills `processes` and their descendants once its standard input closes."""
    command = [sys.executable, "-m", __name__, str(temp_directory), *(str(process.pid) for process in processes)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _clean_up_on_exit(temp_directory: str, *pids: str) -> None:
    processes = set()
    for pid in pids:
        with suppress(psutil.Error):
            processes.add(psutil.Process(int(pid)))
    roots, is_stdin_closed = list(processes), False
    while not is_stdin_closed:
        for root in roots:
            with suppress(psutil.Error):
                processes.update(root.children(recursive=True))
        is_stdin_closed = bool(select.select([sys.stdin], [], [], 3)[0])
    for process in processes:
        with suppress(psutil.Error):
            process.kill()  # psutil checks that the PID has not been reused.
    psutil.wait_procs(processes, timeout=0.2)
    shutil.rmtree(temp_directory, ignore_errors=True)


if __name__ == "__main__":
    _clean_up_on_exit(*sys.argv[1:])
