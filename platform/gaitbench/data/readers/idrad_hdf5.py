"""IDRad's files, as downloaded or as processed by its authors' script."""

from pathlib import Path

import numpy as np

from gaitbench.data import signals
from gaitbench.data.read_options import ReadOptions
from gaitbench.radar.grid import Spectrogram

SUFFIXES = (".hdf5", ".h5")
MAX_BYTES = 64 * 2**30
DATASET_NAMES = ("radar", "microdoppler", "microdoppler_thresholded")
VALUES_PER_FRAME = 256 * 256


def matches_file(path: Path, options: ReadOptions) -> bool:
    import h5py

    if options.axes or (options.variable not in (None, *DATASET_NAMES) and options.preprocessing_version != 1):
        return False
    try:
        with h5py.File(path, "r", locking=False) as file:
            return any(name in file for name in DATASET_NAMES)
    except Exception:  # h5py raises many types for a corrupt file. The generic reader reports the error.
        return False


def read_recording(path: Path, options: ReadOptions) -> Spectrogram:
    import h5py

    from gaitbench.radar import reference_pipelines

    thresholded = options.chain != "unthresholded"
    dataset_name = "microdoppler_thresholded" if thresholded else "microdoppler"
    rate_hz = options.frame_rate_hz or reference_pipelines.IDRAD_FRAME_RATE_HZ
    with h5py.File(path, "r", locking=False) as file:
        if dataset_name in file:
            if file[dataset_name].shape[1:] != (256,) or not file[dataset_name].size:
                raise ValueError(f"its {dataset_name} has shape {file[dataset_name].shape}, not frames × 256")
            signals.check_duration(len(file[dataset_name]) / rate_hz)
            doppler = file[dataset_name][()]
        elif "radar" in file:
            radar = file["radar"]
            if radar.size % VALUES_PER_FRAME or not radar.size:
                raise ValueError(f"its radar array, of shape {radar.shape}, is not whole frames of 256 × 256")
            signals.check_duration(radar.size / VALUES_PER_FRAME / rate_hz)
            values_per_row = radar.size // len(radar)  # The array's rank varies.
            chunk_length = np.lcm(VALUES_PER_FRAME, values_per_row) // values_per_row
            chunks = (
                radar[start : start + chunk_length].reshape(-1, 256, 256)
                for start in range(0, len(radar), chunk_length)
            )
            frames = (signals.require_finite(frame)[None] for chunk in chunks for frame in chunk)
            doppler = np.concatenate(
                [reference_pipelines.compute_idrad_doppler(frame, thresholded) for frame in frames]
            )
        else:
            raise ValueError(f"it holds neither radar nor {dataset_name}, as IDRad's files do")
    chirp_time_s = options.chirp_time_s or reference_pipelines.IDRAD_CHIRP_TIME_S
    return reference_pipelines.build_idrad_spectrogram(signals.require_finite(doppler), chirp_time_s, rate_hz)
