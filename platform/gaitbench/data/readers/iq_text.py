"""A CW radar's I and Q as two text files, NAME_RE.txt and NAME_IM.txt, with one number per line."""

import re
from pathlib import Path

import numpy as np

from gaitbench.data import signals
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.readers import check_size
from gaitbench.data.text_files import read_text
from gaitbench.radar.grid import Floats

SUFFIXES = (".txt",)
DESCRIPTION = "a pair of files NAME_RE.txt and NAME_IM.txt"
NAME_PATTERN = re.compile(r"(.*_)(RE|IM|Re|Im|re|im)(\.(?i:txt))")
OTHER_COMPONENT = str.maketrans("REIMreim", "IMREimre")


def matches_file(path: Path, options: ReadOptions) -> bool:
    return NAME_PATTERN.fullmatch(path.name) is not None


def _get_other_path(path: Path) -> Path:
    return path.with_name(f"{path.stem[:-2]}{path.stem[-2:].translate(OTHER_COMPONENT)}{path.suffix}")


def list_data_files(path: Path) -> list[Path]:
    is_real_part = NAME_PATTERN.fullmatch(path.name) and path.stem.lower().endswith("re")
    return [_get_other_path(path)] if is_real_part and _get_other_path(path).is_file() else []


def _read_numbers(path: Path) -> Floats:
    import polars as pl

    check_size(path.stat().st_size)
    lines = pl.Series([read_text(path)]).str.split("\n").explode().str.strip_chars()
    numbers = lines.cast(pl.Float32, strict=False)
    invalid_indices = (numbers.is_null() & (lines != "")).arg_true()
    if len(invalid_indices):
        line_index = int(invalid_indices[0])
        raise ValueError(f"line {line_index + 1:,} of {path.name} is {lines[line_index][:30]!r}, not one number")
    return numbers.drop_nulls().to_numpy()


def read_recording(path: Path, options: ReadOptions) -> signals.Signal:
    other_path = _get_other_path(path)
    if not other_path.is_file():
        raise ValueError(f"its other component, {other_path.name}, is missing")
    if path.stem.lower().endswith("im"):
        raise ValueError(f"it is the imaginary part; name {other_path.name}, which is read together with it")
    real, imaginary = _read_numbers(path), _read_numbers(other_path)
    if len(real) != len(imaginary) or not len(real):
        raise ValueError(
            f"it has {len(real):,} samples and {other_path.name} has {len(imaginary):,}; is one truncated?"
        )
    return signals.build_cw_signal(real + np.complex64(1j) * imaginary, options)
