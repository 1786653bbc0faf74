"""The commands that do not train, on small simulated input and on 10× as much.

Each is timed once as a command, and then in Python with its imports done.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

from benchmarks.common import measure_duration_s, save_results
from benchmarks.overhead import time_command
from gaitbench import api

Case = tuple[str, list[object], Callable[[], object]]


def generate_cases(directory: Path, scale: int) -> Iterator[Case]:
    """Each writes to the directory "out", if anywhere. The small size is 10 people with three recordings of 10 s."""
    people, output, workspace = 10 * scale, Path("out"), directory / "workspace"
    data = api.simulate_data(directory / "data", "npy", people)
    long_recording = next(api.simulate_data(directory / "long", "npy", 2, 1, 1, 10 * scale).rglob("*.npy"))
    recordings, settings = sorted(data.rglob("*.npy")), {"epochs": 2, "velocity_bins": 64, "frame_stride": 3}
    bundle = api.train("gaitnet", settings, test=True, data=data, workspace=workspace).rows["bundle"][0]
    enrollment_files, new = recordings[: 2 * scale], output / "new"
    yield "data simulate", [new, "--people", people], partial(api.simulate_data, new, people=people)
    yield "data check", [data, "--workspace", new], partial(api.check_data, data, workspace=new)
    yield (
        "spectrogram",
        [long_recording, "-o", output / "s.png"],
        partial(api.spectrogram, long_recording, output / "s.png"),
    )
    yield "predict", [bundle, *recordings], partial(api.predict, bundle, recordings)
    yield (
        "predict --timeline",
        [bundle, long_recording],
        partial(api.timeline, bundle, long_recording, output / "t.png"),
    )
    yield (
        "enroll",
        [bundle, *enrollment_files, "--person", "x", "-o", new],
        partial(api.enroll, bundle, "x", enrollment_files, new),
    )
    yield "export", [bundle, "-o", output / "m.onnx"], partial(api.export, bundle, output / "m.onnx")
    yield "leaderboard", ["--workspace", workspace], partial(api.leaderboard, workspace)
    yield "report", ["--workspace", workspace], partial(api.report, workspace)


def time_in_empty_directory(function: Callable[[], object]) -> float:
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    return round(measure_duration_s(function), 2)


def main() -> None:
    measurements: dict[str, dict[str, list[float]]] = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as name, chdir(name):
            for command, arguments, call in generate_cases(Path(name), scale):
                durations = measurements.setdefault(command, {"command_s": [], "python_s": []})
                durations["command_s"].append(
                    time_in_empty_directory(partial(time_command, *command.split(), *arguments))
                )
                durations["python_s"].append([time_in_empty_directory(call) for _ in range(2 if scale == 1 else 1)][-1])
    save_results("commands", {"sizes": [1, 10], **measurements})


if __name__ == "__main__":
    main()
