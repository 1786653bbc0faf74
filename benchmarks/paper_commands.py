"""Times the commands of docs/experiments.md and docs/evaluating.md, at a usual size and at ten times it.

The recordings are random spectrograms of 5 s, and every fit has one epoch, so that the figures are the commands' own
cost. Run it as `python -m benchmarks.paper_commands`.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PERSON_COUNT, STRANGER_COUNT = 25, 5
RECORDINGS_PER_PERSON = (10, 100)
MODEL = f"{Path(__file__).parents[1]}/examples/my_model.py:MyNet"
TRAIN = f"--config settings.yaml --test --data walks --targets {PERSON_COUNT} --hold-out coat --clip 2s,3s"
BUNDLE = "gaitbench-workspace --trust-code"
COMMANDS = (
    "leaderboard --by coat",
    "sweeps",
    "ablate --set noise=0.1 --trust-code",
    "pack",
    "reproduce gaitbench-archive.zip",
    f"evaluate {BUNDLE} --data walks",
    f"evaluate {BUNDLE} --data walks --snr-db 20,10,0 --figures figures",
    f"calibrate {BUNDLE} --data walks -o calibrated",
    f"enroll {BUNDLE} --data walks -o enrolled",
    "enroll enrolled --trust-code --remove p0 -o reduced",
    "reproduce gaitbench-archive.zip -o refit --data walks --trust-code",
)


def write_recordings(directory: Path, recording_count: int) -> None:
    directory.mkdir()
    rng, rows = np.random.default_rng(0), [["file", "person", "coat", "frame_rate_hz", "velocity_step_mps"]]
    for person in range(PERSON_COUNT + STRANGER_COUNT):
        profile = rng.normal(size=(64, 1))
        for index in range(recording_count):
            db = -20 + profile + 4 * rng.normal(size=(64, 100))
            np.save(directory / f"{person}-{index}.npy", db.astype(np.float32))
            rows.append([f"{person}-{index}.npy", f"p{person}", "yes" if index % 2 else "no", "20", "0.1"])
    with (directory / "recordings.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def time_command(arguments: list[str], directory: Path) -> str:
    """Run gaitbench with `arguments` in `directory`, and return its wall time and the CPU time of its processes."""
    start_time, start_cpu_s = time.monotonic(), sum(os.times()[2:4])
    subprocess.run([sys.executable, "-m", "gaitbench", *arguments], cwd=directory, check=True, capture_output=True)
    return f"{time.monotonic() - start_time:.1f} s wall, {sum(os.times()[2:4]) - start_cpu_s:.1f} s CPU"


def main() -> None:
    for recording_count in RECORDINGS_PER_PERSON:
        with tempfile.TemporaryDirectory() as name:
            directory, total_count = Path(name), recording_count * (PERSON_COUNT + STRANGER_COUNT)
            write_recordings(directory / "walks", recording_count)
            (directory / "settings.yaml").write_text("epochs: 1")
            for arguments in (["train", "--model", MODEL, *TRAIN.split()], *map(str.split, COMMANDS)):
                print(
                    f"{total_count} recordings: {' '.join(arguments)}: {time_command(arguments, directory)}", flush=True
                )


if __name__ == "__main__":
    main()
