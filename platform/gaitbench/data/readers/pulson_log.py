"""PulsON MRM logs: a CSV file with one real RF scan per MrmFullScanInfo row."""

import re
from pathlib import Path

import numpy as np

from gaitbench.data import signals
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.text_files import read_header_lines, read_text

SUFFIXES = (".csv",)
DESCRIPTION = "a PulsON log with MrmFullScanInfo rows"
ROW_PATTERN = re.compile(r'[\s"]*[\d.]+[\s"]*,[\s"]*MrmFullScanInfo[\s"]*,')
CARRIER_HZ = 4.3e9
HEADER_LENGTHS = (16, 11)
"""The number of fields before the samples, of which the last is the sample count."""
SCAN_START_FIELD, SCAN_STEP_FIELD, FILTER_FIELD = 9, 11, 12
RANGE_M_PER_PS, PS_PER_STEP = 1.49896229e-4, 1.907
MAX_SCAN_GAP_S = 0.5


def matches_file(path: Path, options: ReadOptions) -> bool:
    return any("MrmFullScanInfo" in line for line in read_header_lines(path))


def read_recording(path: Path, options: ReadOptions) -> signals.Signal:
    lines = read_text(path).split("\n")
    rows = [line.replace('"', "").rstrip(", ") for line in lines if ROW_PATTERN.match(line)]
    if len(rows) < 2:
        raise ValueError("it has fewer than 2 comma-separated MrmFullScanInfo rows")
    first_fields = [field.strip() for field in rows[0].split(",")]
    header_lengths = [n for n in HEADER_LENGTHS if first_fields[n - 1 : n] == [str(len(first_fields) - n)]]
    if not header_lengths or any(row.count(",") != len(first_fields) - 1 for row in rows):
        raise ValueError("its scans do not all have the stated number of samples; is it truncated?")
    for line_number, line in enumerate(lines, 1):
        if not ROW_PATTERN.match(line) and line.rstrip(", ").count(",") > (len(first_fields) + HEADER_LENGTHS[0]) / 2:
            raise ValueError(f"line {line_number:,} has a scan's length, but no time stamp and MrmFullScanInfo")
    header_length, file_options = header_lengths[0], ReadOptions(carrier_hz=CARRIER_HZ)
    if header_length == HEADER_LENGTHS[0]:
        # The radar can log each scan several times, with different filters.
        rows = [
            row for row in rows if row.split(",", header_length)[FILTER_FIELD].strip() == first_fields[FILTER_FIELD]
        ]
        file_options = ReadOptions(
            carrier_hz=CARRIER_HZ,
            range_start_m=float(first_fields[SCAN_START_FIELD]) * RANGE_M_PER_PS,
            range_step_m=float(first_fields[SCAN_STEP_FIELD]) * PS_PER_STEP * RANGE_M_PER_PS,
        )
    options = options.with_defaults(file_options)
    if not options.frame_rate_hz:
        intervals_s = np.diff([float(row.partition(",")[0].strip()) for row in rows])
        if not intervals_s.sum() > 0 or np.abs(intervals_s).max() > MAX_SCAN_GAP_S:
            raise ValueError(f"its time stamps are constant or jump by over {MAX_SCAN_GAP_S} s; set frame_rate_hz")
        options = options.with_defaults(ReadOptions(frame_rate_hz=1 / float(intervals_s.mean())))
    scans = np.loadtxt(rows, np.float32, delimiter=",", usecols=range(header_length, len(first_fields)), ndmin=2)
    return signals.build_range_time_signal(scans[None], options)
