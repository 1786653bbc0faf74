"""Whether the fast paths cost accuracy: the first trial of time_to_accuracy, in our loop and in the plain one.

python -m benchmarks.same_accuracy GLASGOW_SPECTROGRAMS
"""

import json
import multiprocessing
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks import plain_trial
from benchmarks.common import save_results, summarize_values
from benchmarks.time_to_accuracy import prepare_inputs
from gaitbench.parallel import count_cpus
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.training.clips import SpectrogramSet
from gaitbench.training.device import configure_worker_process
from gaitbench.training.fit_record import OBJECTIVE
from gaitbench.training.loop import FitConfig, fit_model

SEEDS = range(1, 7)


def compute_accuracy(directory: Path, side: str, seed: int) -> float:
    """Per clip, on validation, after the last epoch."""
    _, settings = json.loads((directory / "space.json").read_text())
    if side == "plain":
        torch.manual_seed(seed)
        return list(plain_trial.train_epochs(settings, directory / "walks.pt"))[-1]
    stored = torch.load(directory / "walks.pt")
    people, clip_spec = len(stored["train"]), ClipSpec(3, 0.5, stored["frame_rate_hz"])
    parts = (
        SpectrogramSet([spectrogram.numpy() for spectrogram in stored[part]], np.arange(people))
        for part in ("train", "valid")
    )
    return list(fit_model(FitConfig(plain_trial.MODEL, settings, people, clip_spec, seed), *parts))[-1].metrics[
        OBJECTIVE
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        prepare_inputs(Path(sys.argv[1]), directory)
        with multiprocessing.get_context("spawn").Pool(count_cpus(), configure_worker_process, [1]) as pool:
            accuracies = {
                side: summarize_values(pool.map(partial(compute_accuracy, directory, side), SEEDS))
                for side in ("ours", "plain")
            }
    save_results("same-accuracy", {"seeds": list(SEEDS), **accuracies})


if __name__ == "__main__":
    main()
