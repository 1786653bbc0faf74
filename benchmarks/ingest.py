"""From raw Glasgow files to spectrograms, against a line-by-line parse and SciPy. The files are simulated."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

from benchmarks.common import measure_duration_s, save_results, summarize_values
from gaitbench import api
from gaitbench.data.read_options import ReadOptions

ROUND_COUNT = 7
OPEN_DATASET_SCRIPT = """
import sys
from pathlib import Path
from gaitbench.data import cache, loading, spectrograms
spectrogram_cache = cache.SpectrogramCache(Path(sys.argv[2]))
recordings = loading.open_dataset(sys.argv[1], spectrogram_cache).recordings
spectrograms.load_spectrograms(recordings, [128], spectrogram_cache)
"""


def compute_baseline_spectrogram(path: Path) -> np.ndarray:
    """Glasgow's chain, implemented directly with NumPy and SciPy."""
    with path.open() as file:
        values = np.array([complex(line.replace("i", "j")) for line in file])
    ranges = np.fft.fft(values[4:].reshape(-1, int(values[2].real)))
    filtered = signal.lfilter(*signal.butter(4, 0.0075, "high"), ranges[:, 10:31], axis=0)
    stft_options: dict[str, Any] = {
        "noverlap": 190,
        "nfft": 800,
        "detrend": False,
        "return_onesided": False,
        "mode": "magnitude",
    }
    total = sum(signal.spectrogram(range_bin, window=np.hamming(200), **stft_options)[2] for range_bin in filtered.T)
    return np.maximum(20 * np.log10(np.flipud(np.fft.fftshift(total, 0)) / np.max(total)), -40)


def measure_single_file(path: Path) -> dict[str, Any]:
    gaitbench_readers = {
        chain: partial(api.spectrogram, path, read=ReadOptions(chain=chain)) for chain in ("glasgow", "default")
    }
    np.testing.assert_allclose(gaitbench_readers["glasgow"]().db.T, compute_baseline_spectrogram(path), atol=0.05)
    implementations = {"plain": partial(compute_baseline_spectrogram, path), **gaitbench_readers}
    rounds = [
        {name: measure_duration_s(function) for name, function in implementations.items()} for _ in range(ROUND_COUNT)
    ]
    return {
        "seconds": {name: summarize_values([times[name] for times in rounds]) for name in implementations},
        "times_faster": {
            name: summarize_values([times["plain"] / times[name] for times in rounds]) for name in gaitbench_readers
        },
    }


def measure_open_time_s(data: Path, cache: Path) -> float:
    """Measure in a new process, including interpreter startup and imports."""
    return measure_duration_s(
        partial(subprocess.run, [sys.executable, "-c", OPEN_DATASET_SCRIPT, data, cache], check=True)
    )


def measure_scaling(sample: Path, directory: Path) -> dict[str, float]:
    from gaitbench.data import cache, loading, spectrograms

    seconds, content = {}, sample.read_bytes()
    for count in (10, 100):
        data = directory / f"files{count}" / "person"
        data.mkdir(parents=True)
        for i in range(count):
            (data / f"{i}.dat").write_bytes(content[:-12] + f"{1000 + i}+2000i\r\n".encode())
        os.sync()
        spectrogram_cache = cache.SpectrogramCache(directory / f"cache{count}")
        seconds[str(count)] = round(
            measure_duration_s(
                lambda d=data, s=spectrogram_cache: spectrograms.load_spectrograms(
                    loading.open_dataset(d.parent, s).recordings, [128], s
                )
            ),
            2,
        )
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory, all_cpus = Path(name), os.sched_getaffinity(0)
        os.environ["POLARS_MAX_THREADS"] = "1"
        os.sched_setaffinity(0, {min(all_cpus)})  # Before polars starts its threads, which inherit it.
        sample = next(api.simulate_data(directory / "one", "dat", 1, 1, 1).rglob("*.dat"))
        single_file_results, scaling_results = measure_single_file(sample), measure_scaling(sample, directory)
        os.sched_setaffinity(0, all_cpus)
        walks = api.simulate_data(directory / "walks", "npy", 104, 1, 3)
        open_times_s = [measure_open_time_s(walks, directory / "cache") for _ in range(2 + ROUND_COUNT)][2:]
    save_results(
        "ingest",
        {
            "one_file_on_one_core": single_file_results,
            "seconds_by_files_on_one_core": scaling_results,
            "open_312_cached_s": summarize_values(open_times_s),
        },
    )


if __name__ == "__main__":
    main()
