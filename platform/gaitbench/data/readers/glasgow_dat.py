"""Ancortek's text format, as in Glasgow's data set: four header lines, then one complex sample a line."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitbench.data import signals
from gaitbench.data.read_options import ReadOptions

SUFFIXES = (".dat",)
DEFAULT_RANGE_MAX_M = 12.0
NUMBER_PATTERN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_PLUS_TO_COMMA = bytes.maketrans(b"+", b",")


def _parse_as_csv(body: bytes) -> NDArray[np.complex64] | None:
    """Parse lines like `1812+1897i` as CSV, with a comma for the plus sign. Return None for other notations."""
    import polars as pl

    try:
        pairs = pl.read_csv(
            body.translate(_PLUS_TO_COMMA, b"i"),
            has_header=False,
            schema={"i": pl.Float32, "q": pl.Float32},
            quote_char=None,
        )
    except pl.exceptions.PolarsError:
        return None
    if pairs["i"].has_nulls() or pairs["q"].has_nulls() or not body[-8:].rstrip().endswith(b"i"):
        return None
    return pairs.to_numpy(order="c").view(np.complex64)[:, 0]


def _parse_with_regex(text: bytes, first_line: int) -> NDArray[Any]:
    """Parse any notation of complex numbers, skipping blank lines. `first_line` is the number of the first."""
    import polars as pl

    lines = pl.Series([text.decode("utf-8-sig", "replace")]).str.split("\n").explode()
    lines = lines.str.replace_all(r"[\s()]", "").str.to_lowercase()
    parts = (
        lines.str.extract_groups(rf"^({NUMBER_PATTERN})(?:\+?({NUMBER_PATTERN})[ij])?$")
        .struct.unnest()
        .cast(pl.Float64)
    )
    real, imaginary, is_nonempty = *parts.get_columns(), lines != ""
    # After the header, a line without an imaginary part is truncated.
    is_invalid = is_nonempty & (
        real.is_null() if first_line == 1 else imaginary.is_null() & (real != 0).fill_null(True)
    )
    if is_invalid.any():
        line_index = int(is_invalid.arg_true()[0])
        raise ValueError(
            f"line {first_line + line_index:,} is {lines[line_index][:30]!r}, not a number like 1812+1897i"
        )
    return real.filter(is_nonempty).to_numpy() + 1j * imaginary.fill_null(0).filter(is_nonempty).to_numpy()


def read_recording(path: Path, options: ReadOptions) -> signals.Signal:
    *header, body = path.read_bytes().split(b"\n", 4)
    values = _parse_with_regex(b"\n".join(header), 1).real
    if len(values) < 4 or not body.strip():
        raise ValueError("it lacks four header lines (carrier, chirp time, samples, bandwidth) with samples after them")
    carrier_hz, sweep_time_ms, samples_per_sweep, bandwidth_hz = map(float, values[:4])
    samples = _parse_as_csv(body)
    if samples is None:
        samples = _parse_with_regex(body, 5)
    if bandwidth_hz == 0:  # Ancortek's CW mode.
        header_options = ReadOptions(carrier_hz=carrier_hz, sample_rate_hz=samples_per_sweep / sweep_time_ms * 1000)
        if len(samples) % samples_per_sweep:
            raise ValueError(
                f"its {len(samples):,} samples are not whole blocks of {samples_per_sweep:g}; is it truncated?"
            )
        return signals.build_cw_signal(samples, header_options.with_defaults(options))
    header_options = ReadOptions(
        carrier_hz=carrier_hz,
        chirp_time_s=sweep_time_ms / 1000,
        samples_per_chirp=int(samples_per_sweep),
        bandwidth_hz=bandwidth_hz,
    )
    return signals.build_fmcw_signal(samples[None], header_options.with_defaults(options), DEFAULT_RANGE_MAX_M)
