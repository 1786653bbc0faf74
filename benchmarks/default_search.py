"""The default search, from an empty workspace: its time, trials and peak memory. Simulated data.

python -m benchmarks.default_search [WORKSPACE]
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.common import save_results
from benchmarks.processes import GAITBENCH, list_all_trials, list_process_tree, start_command
from gaitbench import api


def measure_memory_gb(processes: list[psutil.Process]) -> float:
    """Proportional set size, which counts a shared page once."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e9


def main() -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        workspace, start_time, peak_gb = Path(*sys.argv[1:] or [temp_directory]), time.monotonic(), 0.0
        with start_command(
            [*GAITBENCH, "search", "--targets", 100, "--workspace", workspace], Path(temp_directory, "log")
        ) as process:
            while process.poll() is None:
                peak_gb = max(peak_gb, measure_memory_gb(list_process_tree(process)))
                time.sleep(2)
        if process.returncode:
            raise RuntimeError(Path(temp_directory, "log").read_text())
        seconds, trials = round(time.monotonic() - start_time), list_all_trials(workspace)
        rows = api.leaderboard(workspace).select("model", "recording_accuracy", "clip_accuracy", "trials", "starved")
    counts = {"trials": len(trials), "by_tpe": sum(trial.proposed_by == "tpe" for trial in trials)}
    save_results(
        "default-search", {"seconds": seconds, **counts, "peak_gb": round(peak_gb, 2), "rows": rows.to_dicts()}
    )


if __name__ == "__main__":
    main()
