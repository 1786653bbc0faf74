"""Infineon's recorder directories: radar.npy [frames, receivers, chirps, samples], with config.json beside it."""

import json
from dataclasses import replace
from pathlib import Path

from gaitbench.data.read_options import ReadOptions
from gaitbench.data.readers import arrays
from gaitbench.data.signals import Signal
from gaitbench.data.text_files import read_text

SUFFIXES = (".npy",)
CONFIG_NAME = "config.json"


def _is_radar_file(path: Path) -> bool:
    config_path = path.with_name(CONFIG_NAME)
    return path.name == "radar.npy" and config_path.is_file() and "device_config" in read_text(config_path)


def matches_file(path: Path, options: ReadOptions) -> bool:
    return _is_radar_file(path)


def list_ignored_files(path: Path) -> list[Path]:
    """Return the recorder's other files, such as temperature.npy."""
    return [file for file in path.parent.iterdir() if file != path] if _is_radar_file(path) else []


def add_sidecar_options(path: Path, options: ReadOptions) -> ReadOptions:
    try:
        config = json.loads(read_text(path.with_name(CONFIG_NAME)))["device_config"]["fmcw_single_shape"]
        start_hz, end_hz = config["start_frequency_Hz"], config["end_frequency_Hz"]
        file_options = ReadOptions(
            axes="frame,antenna,chirp,sample",
            carrier_hz=(start_hz + end_hz) / 2,
            bandwidth_hz=end_hz - start_hz,
            samples_per_chirp=config["num_samples_per_chirp"],
            loops=config["num_chirps_per_frame"],
            transmitters=1,  # The recorder stores further transmitters as further receivers.
            chirp_time_s=config["chirp_repetition_time_s"],
            frame_rate_hz=1 / config["frame_repetition_time_s"],
        )
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise ValueError(f"its settings in {CONFIG_NAME} have a missing or invalid value: {error}") from error
    return replace(file_options.with_defaults(options), variable=None)


def read_recording(path: Path, options: ReadOptions) -> Signal:
    return arrays.read_recording(path, options)
