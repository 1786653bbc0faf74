"""Point clouds as CSV: one row per detection. Their intensity is summed per frame and Doppler bin."""

import csv
import io
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gaitbench.data import signals
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.text_files import read_header_lines, read_text
from gaitbench.radar.grid import Floats, Grid, PowerSpectrogram

SUFFIXES = (".csv",)
DESCRIPTION = "a point cloud with a Doppler column, and a frame or time column"
HEADING_PATTERNS = {
    "doppler": r"(radial|doppler)?(doppler|velocity|vel|v)(mps|ms)?",
    "intensity": r"(intensity|snr|peakval|peakvalue|power|amplitude)(db)?",
    "frame": r"frame(num|number|no|id|idx|index)?",
    "time": r"(timestamp|time|t)(s|ms|us|ns)?",
}
CLOCK_HEADINGS = ["h", "m", "s"]
SEPARATORS = ",;\t|"
MAX_SPEED_MPS = 4.8
MIN_VELOCITY_STEP_MPS = 0.01
MAX_INTERPOLATED_FRAMES = 1.25
"""An output frame is empty if the nearest recorded frame is more frame intervals away than this."""


def _find_header(lines: list[str]) -> tuple[int, str, dict[str, int]] | None:
    """Return the header's line index, the separator, and the column index of each known quantity."""
    for line_index, line in enumerate(lines[:50]):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[:4096]], delimiter=separator), [])
            headings = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
            columns: dict[str, int] = {}
            for index, heading in enumerate(headings):
                for name, pattern in HEADING_PATTERNS.items():
                    if re.fullmatch(pattern, heading):
                        columns.setdefault(name, index)
                if headings[index : index + 3] == CLOCK_HEADINGS:
                    columns |= {"hour": index, "minute": index + 1, "second": index + 2}
            if "doppler" in columns and columns.keys() & {"frame", "time", "second"}:
                return line_index, separator, columns
    return None


def matches_file(path: Path, options: ReadOptions) -> bool:
    return _find_header(read_header_lines(path)) is not None


def _read_columns(path: Path) -> dict[str, Floats]:
    import polars as pl

    lines = read_text(path).split("\n")
    header = _find_header(lines)
    assert header
    header_index, separator, column_indices = header
    # Blank lines and repeated headers are skipped.
    line_indices = [
        index
        for index in range(header_index + 1, len(lines))
        if lines[index].strip(f'{separator} \t"') and lines[index] != lines[header_index]
    ]
    if not line_indices:
        raise ValueError("it has no points")
    body = "\n".join([lines[header_index], *(lines[index] for index in line_indices)])
    del lines
    table = pl.read_csv(io.StringIO(body), separator=separator, has_header=False, infer_schema=False)[1:]
    columns = {}
    for name, column_index in column_indices.items():
        cells = table.to_series(column_index).str.strip_chars().fill_null("")
        values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if name == "time" and values[0] is None and re.match(r"\d{4}-", cells[0]):
            values = cells.str.to_datetime(strict=False, time_unit="us").cast(pl.Float64) / 1e6
        invalid_indices = (~values.is_finite()).fill_null(True).arg_true()
        if len(invalid_indices):
            row_index = int(invalid_indices[0])
            raise ValueError(
                f"line {line_indices[row_index] + 1:,} has {name} {cells[row_index]!r}, which is not a number"
            )
        columns[name] = values.to_numpy()
    return columns


def _compute_frame_times(columns: dict[str, Floats], options: ReadOptions) -> tuple[NDArray[np.int64], Floats, float]:
    """Return each point's frame index, each frame's time in seconds, and the frame rate in Hz."""
    times = columns.get("time")
    if times is None and "second" in columns:
        times = np.unwrap(3600 * columns["hour"] + 60 * columns["minute"] + columns["second"], period=86400)
    frame_keys = columns.get("frame", times)
    assert frame_keys is not None
    is_frame_start = np.concatenate([[True], np.diff(frame_keys) != 0])
    frame_indices = np.cumsum(is_frame_start) - 1
    if frame_indices[-1] < 2:
        raise ValueError("it has fewer than 3 frames")
    if times is None:
        [frame_rate_hz] = options.require_fields("frame_rate_hz")
        steps = np.diff(frame_keys[is_frame_start])
        if np.mean(steps < 0) > 0.1:
            raise ValueError("its frame numbers are not in ascending order")
        steps[steps < 0] = 1  # The counter restarted.
        return frame_indices, np.concatenate([[0], np.cumsum(steps)]) / frame_rate_hz, frame_rate_hz
    frame_times = times[is_frame_start] - times[0]
    interval = float(np.median(np.diff(frame_times)))
    if not interval > 0 or np.diff(frame_times).min() < -interval:
        raise ValueError("its time stamps are not in ascending order, or are coarser than a frame")
    # Of the units s, ms, µs and ns, only one gives a frame interval from 2 ms to 2 s.
    seconds_per_unit = 1000.0 ** -max(0, np.ceil(np.log(interval / 2) / np.log(1000)))
    frame_rate_hz = options.frame_rate_hz or max(1, round(1 / (interval * seconds_per_unit)))
    return frame_indices, np.maximum.accumulate(frame_times) * seconds_per_unit, frame_rate_hz


def _find_velocity_step_mps(velocities_mps: Floats, options: ReadOptions) -> float:
    levels_mps = np.unique(velocities_mps.round(3))
    if not options.velocity_step_mps and len(levels_mps) > 2:
        step_counts = np.round(np.diff(levels_mps) / np.diff(levels_mps).min())
        step_mps = float(np.ptp(velocities_mps) / step_counts.sum())
        if step_mps >= MIN_VELOCITY_STEP_MPS and np.allclose(
            levels_mps / step_mps, np.round(levels_mps / step_mps), atol=0.2
        ):
            return float(f"{step_mps:.4g}")
    return float(options.require_fields("velocity_step_mps")[0])


def read_recording(path: Path, options: ReadOptions) -> PowerSpectrogram:
    columns = _read_columns(path)
    frame_indices, times_s, frame_rate_hz = _compute_frame_times(columns, options)
    signals.check_duration(times_s[-1])
    # TI's firmware reports a receding point as positive.
    velocities_mps = columns["doppler"] if options.flip_velocity else -columns["doppler"]
    step_mps = _find_velocity_step_mps(velocities_mps, options)
    row_count = min(max(signals.MIN_ROWS, 2 * round(MAX_SPEED_MPS / step_mps)), signals.MAX_ROWS)
    rows = np.round(velocities_mps / step_mps).astype(np.int64) + row_count // 2
    is_in_range = (rows >= 0) & (rows < row_count)
    weights = np.maximum(columns.get("intensity", np.ones(len(rows))), 0)
    power = np.zeros((len(times_s), row_count), np.float32)
    np.add.at(power, (frame_indices[is_in_range], rows[is_in_range]), weights[is_in_range])

    output_times_s = np.arange(round(times_s[-1] * frame_rate_hz) + 1) / frame_rate_hz
    nearest_indices = np.round(np.interp(output_times_s, times_s, np.arange(len(times_s)))).astype(np.int64)
    is_recorded = np.abs(times_s[nearest_indices] - output_times_s) * frame_rate_hz <= MAX_INTERPOLATED_FRAMES
    grid = Grid.from_step(row_count, step_mps, frame_rate_hz)
    return PowerSpectrogram(power[nearest_indices] * is_recorded[:, None], grid)
