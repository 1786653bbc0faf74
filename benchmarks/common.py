"""Timing and result storage for the speed benchmarks. This module also runs on Python 3.12."""

import json
import os
import platform
import re
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

RESULTS_PATH = Path(__file__).parent / "results" / "speed.json"


def measure_duration_s(function: Callable[[], object]) -> float:
    """Call `function`, and return its wall-clock duration in seconds."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def summarize_values(values: Sequence[float]) -> dict[str, float]:
    """Return the median, minimum and maximum of `values`, to four significant digits."""
    statistics = {"median": median(values), "min": min(values), "max": max(values)}
    return {name: float(f"{value:.4g}") for name, value in statistics.items()}


def describe_hardware() -> str:
    """Describe the CPU model, the number of available cores and bf16 support."""
    cpu_info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    model_match = re.search(r"model name\s*: (.*)", cpu_info)
    cpu_model = model_match[1] if model_match else platform.machine()
    # `gaitbench.parallel.count_cpus` requires joblib.
    cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{cpu_model}, {cpu_count} cores, {'with' if 'bf16' in cpu_info else 'no'} bf16"


def save_results(section: str, measurements: dict[str, Any]) -> None:
    """Print a benchmark's results, and store them in `RESULTS_PATH`.

    Args:
        section: The top-level JSON key, whose previous value is replaced.
        measurements: The JSON-serialisable results. The hardware and the torch version are added.
    """
    measurements = {"hardware": describe_hardware(), "torch": version("torch"), **measurements}
    print(json.dumps({section: measurements}, indent=1))
    RESULTS_PATH.parent.mkdir(exist_ok=True)
    stored_sections = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
    RESULTS_PATH.write_text(json.dumps(stored_sections | {section: measurements}, indent=1) + "\n")
