"""Wall time until a search of the TCN first reaches a fixed validation accuracy, start-up included.

    python -m benchmarks.time_to_accuracy GLASGOW_SPECTROGRAMS

Every side gets the development people, fold 1, the `cpu` space and its starting settings, ready spectrograms and all
cores. A baseline scores after any epoch; gaitbench scores only with a trial that it has finished and stored.
"""

import argparse
import csv
import json
import math
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch

from benchmarks.baselines import SIDES
from benchmarks.common import save_results
from benchmarks.plain_trial import MODEL
from benchmarks.processes import GAITBENCH, list_all_trials, start_command
from gaitbench.config.distributions import deserialize_space, get_initial_settings
from gaitbench.config.entries import ModelEntry, resolve_space
from gaitbench.config.options import RunOptions
from gaitbench.data.cache import DEFAULT_WINDOW_SIZE, SpectrogramCache
from gaitbench.data.loading import open_dataset
from gaitbench.progress import LOGGING_PROGRESS
from gaitbench.store.records import rank_completed_trials
from gaitbench.store.workspace import Workspace
from gaitbench.workflows.planning import plan_studies

TARGET = 0.55
"""Fixed beforehand: Optuna's best was 0.570, with `--sides optuna --seeds 9 --target 1`."""
TIMEOUT_S = 300


def prepare_inputs(data: Path, directory: Path) -> None:
    """The cohort as a data set of its own, since --seed would draw other people, and its split for the baselines."""
    workspace, entry = Workspace.open(directory / "workspace"), ModelEntry(model=MODEL, space="cpu")

    def plan_study(source: Path):
        dataset = open_dataset(source, SpectrogramCache(workspace.cache_directory))
        entries = [(entry, resolve_space(entry, bool))]
        return plan_studies(dataset, RunOptions(targets=[50]), entries, workspace, LOGGING_PROGRESS)[0]

    with (data / "recordings.csv").open() as listing, (directory / "recordings.csv").open("w") as manifest:
        reader, cohort = csv.DictReader(listing), {r.file for r in plan_study(data).recordings.values()}
        writer = csv.DictWriter(manifest, reader.fieldnames)
        writer.writeheader()
        for row in (row for row in reader if row["file"] in cohort):
            (directory / row["file"]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(data / row["file"], directory / row["file"])
            writer.writerow(row)
    plan = plan_study(directory)
    [parts], clip_spec = plan.split.validations, plan.clip_spec
    spectrograms = {r.id: plan.spectrograms.load(r, DEFAULT_WINDOW_SIZE) for r in plan.recordings.values()}
    assert [segment.person for segment in parts.train] == [segment.person for segment in parts.valid]
    stored = {
        name: [torch.tensor(spectrograms[segment.recording_id]) for segment in segments]
        for name, segments in vars(parts).items()
    }
    starts = clip_spec.get_start_frames(max(map(len, spectrograms.values()))).tolist()
    clip_geometry = {"frames": clip_spec.frame_count, "starts": starts, "frame_rate_hz": clip_spec.frame_rate_hz}
    torch.save(stored | clip_geometry, directory / "walks.pt")
    space = plan.experiment.space
    (directory / "space.json").write_text(json.dumps([space, get_initial_settings(deserialize_space(space))]))


def read_best_score(side: str, directory: Path) -> float:
    if side == "gaitbench":
        return max(
            (trial.score for trial in rank_completed_trials(list_all_trials(directory / "workspace"))), default=0.0
        )
    return max(map(float, (directory / "scores.txt").read_text().split()), default=0.0)


def time_search(side: str, seed: int, target: float, prepared: Path) -> dict[str, float | None]:
    directory = shutil.copytree(prepared, prepared.with_name(f"{side}-{seed}"))
    (directory / "scores.txt").touch()
    options = ["--data", directory, "--workspace", directory / "workspace", "--models", MODEL, "--space", "cpu"]
    our_command = [*GAITBENCH, "search", *options, "--seed", seed]
    command = (
        our_command if side == "gaitbench" else [sys.executable, "-m", "benchmarks.baselines", side, seed, directory]
    )
    start_time = time.monotonic()
    with start_command(command, directory / "log") as process:
        while (best := read_best_score(side, directory)) < target and time.monotonic() - start_time < TIMEOUT_S:
            if process.poll() is not None:
                raise RuntimeError((directory / "log").read_text()[-3000:])
            time.sleep(0.5)
        result = {
            "seconds": round(time.monotonic() - start_time, 1) if best >= target else None,
            "best": round(best, 3),
        }
    print(side, seed, result, file=sys.stderr)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sides", nargs="+", default=["gaitbench", *SIDES])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--target", type=float, default=TARGET)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        prepared = Path(name, "prepared")
        prepared.mkdir()
        prepare_inputs(arguments.data, prepared)
        rounds = [
            {side: time_search(side, seed, arguments.target, prepared) for side in arguments.sides}
            for seed in arguments.seeds
        ]
    if arguments.sides == parser.get_default("sides"):
        medians_s = {
            side: median(results[side]["seconds"] or math.inf for results in rounds) for side in arguments.sides
        }
        measurements = {
            side: {
                "runs": [results[side] for results in rounds],
                "misses": sum(results[side]["seconds"] is None for results in rounds),
                # Where a baseline's median is a miss, this is a lower bound.
                "times_gaitbench": round(min(medians_s[side], TIMEOUT_S) / medians_s["gaitbench"], 2),
            }
            for side in arguments.sides
        }
        save_results(
            "time-to-accuracy",
            {"target": arguments.target, "limit_s": TIMEOUT_S, "seeds": arguments.seeds, **measurements},
        )


if __name__ == "__main__":
    main()
