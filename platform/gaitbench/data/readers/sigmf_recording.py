"""A CW radar in SigMF: samples in NAME.sigmf-data, with their type, rate and carrier in NAME.sigmf-meta."""

import json
import warnings
from pathlib import Path

from gaitbench.data import signals
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.readers import check_size
from gaitbench.data.text_files import read_text

SUFFIXES = (".sigmf-data", ".sigmf-meta")


def list_data_files(path: Path) -> list[Path]:
    return [file for file in map(path.with_suffix, SUFFIXES) if file != path and file.is_file()]


def add_sidecar_options(path: Path, options: ReadOptions) -> ReadOptions:
    for required_path in map(path.with_suffix, SUFFIXES):
        if not required_path.is_file():
            raise ValueError(f"{required_path.name} is missing")
    return options


def read_recording(path: Path, options: ReadOptions) -> signals.Signal:
    from sigmf import SigMFFile

    data_path, metadata_path = (path.with_suffix(suffix) for suffix in SUFFIXES)
    check_size(data_path.stat().st_size)
    metadata = json.loads(read_text(metadata_path))
    with warnings.catch_warnings(action="ignore"):  # The size is validated below, with an error.
        recording = SigMFFile(metadata, data_path, skip_checksum="core:sha512" not in metadata["global"])
    channel_count = recording.get_global_field("core:num_channels", 1)
    if data_path.stat().st_size % (recording.get_sample_size() * channel_count):
        raise ValueError(f"{data_path.name} is not whole samples; is it truncated?")
    carriers_hz = {capture.get("core:frequency") for capture in recording.get_captures()} - {None, 0}
    if len(carriers_hz) > 1:
        raise ValueError(f"its captures have {len(carriers_hz)} values of core:frequency, but must share one")
    file_options = ReadOptions(
        sample_rate_hz=recording.get_global_field("core:sample_rate"), carrier_hz=next(iter(carriers_hz), None)
    )
    samples = recording.read_samples().reshape(-1, channel_count).T
    return signals.build_cw_signal(samples, file_options.with_defaults(options))
