"""Training clips per second, compared with plain PyTorch. It requires only torch, NumPy, SciPy and safetensors:

    PYTHONPATH=platform python -m benchmarks.training [--compile] [CASE...]

Each variant runs in a separate process, on one core or on the GPU, with the same network, input and batch size.
The variants take turns, a few steps each, and each round gives one ratio, so a drift of the machine's speed cancels.
"""

import argparse
import json
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.common import measure_duration_s, save_results, summarize_values
from benchmarks.plain import ReferenceClipDataset, build_reference_network, run_training_steps
from gaitbench.models.registry import Shape, get_model
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.training.clips import SpectrogramSet
from gaitbench.training.device import DeviceConfig, configure_worker_process
from gaitbench.training.loop import STAGE_COUNT, FitConfig, fit_model

PERSON_COUNT, CLIPS_PER_PERSON = 16, 5
IDRAD_SHAPE, GLASGOW_SHAPE = Shape(PERSON_COUNT, 150, 205), Shape(PERSON_COUNT, 115, 96)
CASES: dict[str, tuple[str, dict[str, Any], Shape]] = {
    "dsda-one-scale": ("dsda", {}, IDRAD_SHAPE),
    "dsda-three-scales": ("dsda", {"scales": "35/5 25/10 25/20"}, IDRAD_SHAPE),
    "tcn-small": ("tcn", {"network_size": "small", "layers": 8, "activation": "mish"}, GLASGOW_SHAPE),
    "tcn-large": ("tcn", {"network_size": "large", "layers": 9, "activation": "mish"}, GLASGOW_SHAPE),
    "cnn2d": ("cnn2d", {}, IDRAD_SHAPE),
    "resnet18": ("resnet18", {}, GLASGOW_SHAPE),
    "vgg16": ("vgg16", {}, GLASGOW_SHAPE),
}
HAS_GPU = torch.cuda.is_available()
BATCH_SIZE, STEPS_PER_ROUND = (64, 25) if HAS_GPU else (16, 2)


@cache
def _run_rounds(variant: str, case: str) -> Iterator[object]:
    """Train, and yield after every `STEPS_PER_ROUND` steps."""
    model, settings, shape = CASES[case]
    frame_count = CLIPS_PER_PERSON * shape.frames
    spectrograms = list(np.random.default_rng(0).standard_normal((PERSON_COUNT, frame_count, shape.rows), np.float32))
    if variant.startswith("ours"):
        os.environ["GAITBENCH_PRECISION"] = "fp32" if variant == "ours-fp32" else ""
        configure_worker_process(1)
        epochs = STAGE_COUNT * STEPS_PER_ROUND * BATCH_SIZE / (CLIPS_PER_PERSON * PERSON_COUNT)
        settings = settings | {"batch_size": BATCH_SIZE, "epochs": epochs - 1e-9, "learning_rate": 1e-3}
        config = FitConfig(model, settings, PERSON_COUNT, ClipSpec(1, 1, shape.frames))
        yield from fit_model(config, SpectrogramSet(spectrograms, np.arange(PERSON_COUNT)))
    else:
        torch.set_num_threads(1)
        network = build_reference_network(get_model(model).build(shape, settings))
        if variant == "plain-compiled":
            network = torch.compile(network)
        tensors = [torch.from_numpy(spectrogram) for spectrogram in spectrograms]
        dataset = ReferenceClipDataset(tensors, shape.frames, range(0, frame_count, shape.frames // 6))
        device = DeviceConfig.detect().device
        steps = run_training_steps(network, dataset, batch_size=BATCH_SIZE, device=device, bf16=variant == "plain-bf16")
        while True:
            yield [next(steps) for _ in range(STEPS_PER_ROUND)]


def measure_round_s(variant: str, case: str) -> float:
    """Run this process's next round, and return its duration."""

    def run_round() -> None:
        next(_run_rounds(variant, case))
        if HAS_GPU:
            torch.cuda.synchronize()

    return measure_duration_s(run_round)


def measure_case(case: str, variants: list[str]) -> dict[str, Any]:
    """Return each variant's rates, its ratio to "plain", and the time of its first round, which includes compilation.

    Args:
        case: A key of `CASES`.
        variants: Among "plain", "ours", "ours-fp32", "plain-bf16" and "plain-compiled".
    """
    durations_s: dict[str, list[float]] = {variant: [] for variant in variants}
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        processes = {variant: stack.enter_context(ProcessPoolExecutor(1, context)) for variant in variants}
        for _ in range(STAGE_COUNT - 1):  # The last stage of our fit would include its gallery.
            for variant, process in processes.items():
                durations_s[variant].append(process.submit(measure_round_s, variant, case).result())
    return {
        variant: {
            "clips_per_s": summarize_values([BATCH_SIZE * STEPS_PER_ROUND / duration_s for duration_s in rounds_s]),
            "start_s": round(startup_s, 1),
            "times_plain": summarize_values(np.divide(durations_s["plain"][1:], rounds_s).tolist()),
        }
        for variant, (startup_s, *rounds_s) in durations_s.items()
    }


def measure_peak_flops(device_config: DeviceConfig) -> float:
    """Return the FLOP/s of a large matrix product on the device and in the dtype of `device_config`."""
    size = 8192 if HAS_GPU else 1024
    matrix = torch.randn(size, size, dtype=device_config.dtype, device=device_config.device)
    return 2 * size**3 / min(measure_duration_s(lambda: (matrix @ matrix)[0, 0].item()) for _ in range(10))


def count_flops_per_clip(case: str) -> float:
    """Count the forward and backward FLOPs of the reference network of `case`, including those that gaitbench skips."""
    model, settings, shape = CASES[case]
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = build_reference_network(get_model(model).build(shape, settings))
        network(torch.empty(2, shape.frames, shape.rows)).sum().backward()
    return counter.get_total_flops() / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--compile", action="store_true", help="Also time torch.compile, which takes minutes.")
    arguments, device_config = parser.parse_args(), DeviceConfig.detect()
    torch.set_num_threads(1)
    variants = ["plain", "ours"]
    if device_config.bf16:
        variants += ["plain-bf16", "ours-fp32"]
    if arguments.compile:
        variants.append("plain-compiled")
    peak_flops, results = measure_peak_flops(device_config), {}
    for case in arguments.cases:
        results[case] = measure_case(case, variants)
        rate = results[case]["ours"]["clips_per_s"]["median"]
        results[case]["share_of_peak"] = round(rate * count_flops_per_clip(case) / peak_flops, 2)
    if arguments.cases != list(CASES):  # Only a run of all cases is stored.
        print(json.dumps(results, indent=1))
        return
    section = "training-gpu" if HAS_GPU else "training"
    save_results(section, {"device": str(device_config), "peak_gflops": round(peak_flops / 1e9), **results})


if __name__ == "__main__":
    main()
