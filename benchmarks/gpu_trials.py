"""Trials per GPU-hour, compared with plain PyTorch. Like `benchmarks.training`, it does not require Ray:

    PYTHONPATH=platform python -m benchmarks.gpu_trials [CONCURRENT_FITS...]

Both implementations run the same TCN trials to completion, in warmed-up processes. The data is random noise with the
size of 50 people's Glasgow recordings.
"""

import multiprocessing
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

from benchmarks import plain_trial
from benchmarks.common import measure_duration_s, save_results, summarize_values
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.training.clips import SpectrogramSet
from gaitbench.training.device import DeviceConfig, configure_worker_process
from gaitbench.training.loop import FitConfig, fit_model

PERSON_COUNT, FRAME_COUNT, ROW_COUNT = 50, 365, 192
CLIP_SPEC = ClipSpec(3, 0.5, 38.4)
ROUND_COUNT = 3
WARMUP_TIMEOUT_S = 300
INITIAL_SETTINGS = {
    "network_size": "tiny",
    "velocity_bins": 64,
    "frame_stride": 2,
    "crop_s": 2,
    "epochs": 60,
    "batch_size": 64,
    "label_smoothing": 0.1,
    "gain": 0.1,
    "time_mask": 0.2,
    "noise": 0.2,
    "weight_decay": 0.05,
}
TRIAL_SETTINGS = [
    INITIAL_SETTINGS | overrides
    for overrides in (
        {},
        {"network_size": "small", "layers": 8, "activation": "mish", "batch_size": 32, "epochs": 30},
        {"network_size": "medium", "layers": 4, "optimizer": "nadam", "scoring": "gallery", "epochs": 40},
        {"network_size": "micro", "optimizer": "rmsprop", "batch_size": 128, "frame_stride": 1, "epochs": 80},
    )
]
"""The initial settings of the `gpu` search space, and three variants that cover its other optimisers and scoring."""
TrialFunction = Callable[[Path, dict[str, Any]], None]


def _run_reference_trial(data_path: Path, settings: dict[str, Any]) -> None:
    list(plain_trial.train_epochs(settings, data_path))


def _run_gaitbench_trial(data_path: Path, settings: dict[str, Any]) -> None:
    data = torch.load(data_path)
    training_set, validation_set = (
        SpectrogramSet([spectrogram.numpy() for spectrogram in data[split]], np.arange(PERSON_COUNT))
        for split in ("train", "valid")
    )
    list(fit_model(FitConfig(plain_trial.MODEL, settings, PERSON_COUNT, CLIP_SPEC), training_set, validation_set))


def _warm_up_worker(run_trial: TrialFunction, data_path: Path, barrier: Any) -> None:
    if run_trial is _run_gaitbench_trial:
        configure_worker_process(1)
    for settings in TRIAL_SETTINGS:
        run_trial(data_path, settings | {"epochs": 1})
    barrier.wait()


def measure_trials_per_hour(run_trial: TrialFunction, data_path: Path, concurrency: int) -> list[float]:
    """Return the throughput of each round.

    Args:
        run_trial: Runs one trial, given `data_path` and its settings.
        data_path: The data file, in the format of `plain_trial.epochs`.
        concurrency: The number of worker processes on the GPU.
    """
    context, trial_settings = multiprocessing.get_context("spawn"), TRIAL_SETTINGS * concurrency
    barrier = context.Barrier(concurrency + 1)
    with context.Pool(concurrency, _warm_up_worker, (run_trial, data_path, barrier)) as pool:
        barrier.wait(WARMUP_TIMEOUT_S)
        run_round = partial(pool.map, partial(run_trial, data_path), trial_settings, chunksize=1)
        return [3600 * len(trial_settings) / measure_duration_s(run_round) for _ in range(ROUND_COUNT)]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark requires a CUDA GPU.")
    data = {
        "train": list(torch.randn(PERSON_COUNT, FRAME_COUNT, ROW_COUNT)),
        "valid": list(torch.randn(PERSON_COUNT, FRAME_COUNT, ROW_COUNT)),
        "frames": CLIP_SPEC.frame_count,
        "starts": CLIP_SPEC.get_start_frames(FRAME_COUNT).tolist(),
        "frame_rate_hz": CLIP_SPEC.frame_rate_hz,
    }
    with tempfile.NamedTemporaryFile() as file:
        data_path = Path(file.name)
        torch.save(data, data_path)
        rates_by_variant = {
            f"ours-{concurrency}-at-once": measure_trials_per_hour(_run_gaitbench_trial, data_path, int(concurrency))
            for concurrency in sys.argv[1:] or (1, 4)
        }
        rates_by_variant["plain"] = measure_trials_per_hour(_run_reference_trial, data_path, 1)
    reference_rate = median(rates_by_variant["plain"])
    results = {
        variant: {
            "trials_per_hour": summarize_values(rates),
            "times_plain": summarize_values([rate / reference_rate for rate in rates]),
        }
        for variant, rates in rates_by_variant.items()
    }
    save_results("trials-gpu", {"device": str(DeviceConfig.detect()), **results})


if __name__ == "__main__":
    main()
