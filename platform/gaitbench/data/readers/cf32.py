"""A software-defined radio's headerless capture: little-endian complex64 samples of a CW radar."""

from pathlib import Path

import numpy as np

from gaitbench.data import signals
from gaitbench.data.read_options import ReadOptions

SUFFIXES = (".cf32", ".fc32", ".cfile")


def read_recording(path: Path, options: ReadOptions) -> signals.Signal:
    size = path.stat().st_size
    if size % 8:
        raise ValueError(f"its {size:,} bytes are not whole complex64 samples; is it truncated?")
    return signals.build_cw_signal(np.fromfile(path, "<c8"), options)
