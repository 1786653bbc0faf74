"""What a user waits for besides training: start-up, the overhead of a trial, and the leaderboard. Simulated data."""

import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.common import measure_duration_s, save_results, summarize_values
from benchmarks.processes import GAITBENCH, list_all_trials, start_command
from gaitbench import api
from gaitbench.parallel import count_cpus

TRIALS, ROUNDS, WINDOW_TRIALS = 1000, 5, 20
TINY = """
network_size: micro
layers: {low: 1, high: 3}
velocity_bins: 16
frame_stride: 8
epochs: 1
activation: [relu, swish, mish]
optimizer: [adamw, nadam, rmsprop]
batch_size: [16, 32, 64]
learning_rate: {low: 0.0005, high: 0.012, log: true}
time_mask: {low: 0, high: 0.4}
noise: {low: 0, high: 0.3}
gain: {low: 0, high: 0.3}
"""


def time_command(*arguments: object) -> float:
    return measure_duration_s(
        partial(subprocess.run, [*GAITBENCH, *map(str, arguments)], check=True, capture_output=True)
    )


def time_first_trial(directory: Path, number: int) -> float:
    """Of a search among 100 people whose spectrograms are in the cache."""
    workspace, start_time = directory / f"first{number}", time.time()
    workspace.mkdir()
    (directory / "cache").mkdir(exist_ok=True)
    (workspace / "cache").symlink_to(directory / "cache")
    options = ["--targets", 100, "--models", "tcn", "--space", directory / "tiny.yaml", "--workspace", workspace]
    with start_command([*GAITBENCH, "search", *options], directory / "log") as process:
        while not (trials := list_all_trials(workspace)) and process.poll() is None:
            time.sleep(0.5)
    return min(trial.fit.started_at for trial in trials) - start_time


def measure_overheads_s(workspace: Path) -> dict[str, float]:
    """The time that a core spends between one trial's training and the next's."""
    fits = sorted((trial.fit for trial in list_all_trials(workspace)), key=lambda fit: fit.started_at)

    def compute_overhead_s(window: list) -> float:
        core_s = (window[-1].started_at - window[0].started_at) * count_cpus()
        return round((core_s - sum(fit.duration_s for fit in window[:-1])) / (len(window) - 1), 3)

    return {
        "10": compute_overhead_s(fits[count_cpus() : WINDOW_TRIALS + count_cpus()]),
        str(TRIALS): compute_overhead_s(fits[-WINDOW_TRIALS:]),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (space := directory / "tiny.yaml").write_text(TINY)
        first_s = [time_first_trial(directory, i) for i in range(1 + ROUNDS)][1:]
        data, workspace_option = (
            api.simulate_data(directory / "data", "npy", 10, 1, 3),
            ["--workspace", directory / "many"],
        )
        search_s = time_command(
            "search", "--data", data, "--models", "tcn", "--space", space, "--trials", TRIALS, *workspace_option
        )
        measurements = {
            "help_s": summarize_values([time_command("--help") for _ in range(ROUNDS)]),
            "first_trial_s": summarize_values(first_s),
            "overhead_s_at_trial": measure_overheads_s(directory / "many"),
            f"search_of_{TRIALS}_tiny_trials_s": round(search_s),
            f"leaderboard_of_{TRIALS}_trials_s": summarize_values(
                [time_command("leaderboard", *workspace_option) for _ in range(ROUNDS)]
            ),
        }
    save_results("overhead", measurements)


if __name__ == "__main__":
    main()
