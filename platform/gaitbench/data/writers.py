"""Writes simulated walks in the formats that gaitbench reads, to try a pipeline before there are recordings."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gaitbench.data.cache import DEFAULT_WINDOW_SIZE
from gaitbench.data.layouts import manifest
from gaitbench.data.loading import SIMULATED_MARK
from gaitbench.data.simulator import CARRIER_HZ, RATE_HZ, SimulatedWalk
from gaitbench.errors import UserError
from gaitbench.file_io import write_atomically
from gaitbench.parallel import map_parallel
from gaitbench.progress import Progress
from gaitbench.radar import reference_pipelines, scene
from gaitbench.radar.grid import Floats
from gaitbench.radar.levels import DYNAMIC_RANGE_DB
from gaitbench.radar.processing import GRID, Complex

Columns = dict[str, Any]
"""The manifest columns that a file needs."""
CW_COLUMNS = {"carrier_hz": CARRIER_HZ, "sample_rate_hz": RATE_HZ}
SPECTROGRAM_COLUMNS = {"frame_rate_hz": GRID.frame_rate_hz, "velocity_step_mps": round(GRID.velocity_step_mps, 6)}
DCA1000_CONFIG = """% Platform: xWR16xx
channelCfg 1 1 0
adcCfg 2 1
profileCfg 0 77 136 4 44 0 0 10 1 32 1000 0 0 30
frameCfg 0 0 64 0 25 1 0
"""


def _quantize_iq(samples: Complex | Floats, peak: float) -> np.ndarray:
    """Scale `samples` to `peak`, and return [..., 2] int16 I and Q."""
    return np.round(np.stack([samples.real, samples.imag], -1) * (peak / np.abs(samples).max())).astype("<i2")


def _simulate_bursts(walk: SimulatedWalk, chirp_s: float, frame_s: float, loops: int, **radar: Any) -> list[Complex]:
    """Simulate each frame's chirps [loops, samples]; `radar` holds the keywords of `simulate_beat`."""
    scatterers, room, rng = walk.simulate_scene(1 / chirp_s)
    start_indices = np.arange(0, scatterers.ranges_m.shape[1] - loops, frame_s / chirp_s).round().astype(int)
    bursts = (
        scene.Scatterers(scatterers.ranges_m[:, index : index + loops], scatterers.amplitudes[:, index : index + loops])
        for index in start_indices
    )
    return [scene.simulate_beat(burst, room, rng, **radar) for burst in bursts]


def _write_npy(walk: SimulatedWalk, path: Path) -> Columns:
    np.save(path, walk().samples[0])
    return CW_COLUMNS


def _write_mat(walk: SimulatedWalk, path: Path) -> Columns:
    from scipy.io import savemat

    savemat(path, {"iq": walk().samples[0]})
    return CW_COLUMNS


def _write_wav(walk: SimulatedWalk, path: Path) -> Columns:
    from scipy.io import wavfile

    wavfile.write(path, round(RATE_HZ), _quantize_iq(walk().samples[0], 30000))
    return {"carrier_hz": CARRIER_HZ}


def _write_npz(walk: SimulatedWalk, path: Path) -> Columns:
    np.savez(path, spectrogram_db=walk().compute_spectrogram(DEFAULT_WINDOW_SIZE, "peak").db.T)
    return SPECTROGRAM_COLUMNS


def _write_png(walk: SimulatedWalk, path: Path) -> Columns:
    from matplotlib.image import imsave

    imsave(
        path, walk().compute_spectrogram(DEFAULT_WINDOW_SIZE, "peak").db.T, -DYNAMIC_RANGE_DB, 0, "jet", origin="lower"
    )
    return SPECTROGRAM_COLUMNS


def _write_dat(walk: SimulatedWalk, path: Path) -> Columns:
    import polars as pl

    pairs = (
        _quantize_iq(
            scene.simulate_beat(
                *walk.simulate_scene(RATE_HZ), carrier_hz=CARRIER_HZ, bandwidth_hz=4e8, samples_per_chirp=128
            ),
            1900,
        ).reshape(-1, 2)
        + 2048
    )
    lines = pl.DataFrame(pairs, ["i", "q"], orient="row").select(pl.format("{}+{}i", "i", "q"))
    with path.open("wb") as file:
        file.write(b"5800000000\r\n1\r\n128\r\n400000000\r\n")
        file.write(lines.write_csv(include_header=False, line_terminator="\r\n").encode())
    return {}


def _write_bin(walk: SimulatedWalk, path: Path) -> Columns:
    pairs = _quantize_iq(
        np.array(
            _simulate_bursts(walk, 180e-6, 0.025, 64, carrier_hz=77.2e9, bandwidth_hz=320e6, samples_per_chirp=32)
        ),
        8000,
    )
    path.write_bytes(pairs.reshape(-1, 2, 2).swapaxes(1, 2).tobytes())
    path.with_suffix(".cfg").write_text(DCA1000_CONFIG)
    return {}


def _write_hdf5(walk: SimulatedWalk, path: Path) -> Columns:
    import h5py

    timing = reference_pipelines.IDRAD_CHIRP_TIME_S, 1 / reference_pipelines.IDRAD_FRAME_RATE_HZ, 256
    carrier_hz = reference_pipelines.IDRAD_CARRIER_HZ
    bursts = _simulate_bursts(walk, *timing, carrier_hz=carrier_hz, bandwidth_hz=1.5e9, samples_per_chirp=256)
    frames = _quantize_iq(np.array(bursts), 2000)[..., 0]
    frames[..., 0] = np.arange(256)
    with h5py.File(path, "w") as file:
        file["radar"] = frames
    return {}


WRITERS: dict[str, Callable[[SimulatedWalk, Path], Columns]] = {
    "npy": _write_npy,
    "npz": _write_npz,
    "mat": _write_mat,
    "wav": _write_wav,
    "png": _write_png,
    "dat": _write_dat,
    "bin": _write_bin,
    "glasgow": _write_dat,
    "idrad": _write_hdf5,
}


def _get_file_name(walk: SimulatedWalk, file_format: str, walk_number: int, walks_per_person: int) -> str:
    """Return the relative path of `walk`; `walk_number` counts from 1 to `walks_per_person`."""
    if file_format == "glasgow":
        return f"{walk.room + 1} Simulated Dataset/1P{walk.person + 1:02}A01R{walk_number:02}.dat"
    if file_format == "idrad":
        split_name = {walks_per_person: "test", walks_per_person - 1: "valid"}.get(walk_number, "train")
        return f"{split_name}/target{walk.person + 1}_{walk_number:03}.hdf5"
    return f"{walk.to_recording().file}.{file_format}"


def write_dataset(output_directory: Path, walks: list[SimulatedWalk], file_format: str, progress: Progress) -> None:
    """Write `output_directory` atomically. `walks` is grouped by person, with the same count for each."""
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise UserError(f"{output_directory} is not empty. Name a new directory.")
    walks_per_person = sum(walk.person == 0 for walk in walks)
    with write_atomically(output_directory) as temp_directory:

        def write_walk(index: int) -> Columns:
            recording, name = (
                walks[index].to_recording(),
                _get_file_name(walks[index], file_format, index % walks_per_person + 1, walks_per_person),
            )
            (temp_directory / name).parent.mkdir(parents=True, exist_ok=True)
            labels = {"file": name, "person": recording.person, "day": recording.day, "site": recording.site}
            return labels | WRITERS[file_format](walks[index], temp_directory / name)

        rows = map_parallel("Simulating", write_walk, range(len(walks)), progress)
        (temp_directory / SIMULATED_MARK).write_text(
            "These walks are simulated. While this file is here, results say so.\n"
        )
        if file_format not in ("glasgow", "idrad"):
            with (temp_directory / manifest.NAME).open("w", newline="") as file:
                csv_writer = csv.DictWriter(file, list(rows[0]))
                csv_writer.writeheader()
                csv_writer.writerows(rows)
