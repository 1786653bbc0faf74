"""Texas Instruments' DCA1000 captures: 16-bit samples, with the settings in a .cfg or .mmwave.json file."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitbench.data import signals
from gaitbench.data.dca1000_stream import peek_chunk, read_payload
from gaitbench.data.read_options import ReadOptions
from gaitbench.data.ti_config import CONFIG_SUFFIXES, read_config
from gaitbench.radar.grid import PowerSpectrogram

SUFFIXES = (".bin",)
MAX_BYTES = 64 * 2**30
FRAME_SHAPE_OPTIONS = ("samples_per_chirp", "receivers", "loops", "transmitters")
REQUIRED_OPTIONS = (*FRAME_SHAPE_OPTIONS, "lanes", "chirp_time_s", "carrier_hz", "frame_rate_hz", "bandwidth_hz")
PART_PATTERN = re.compile(r"(.+_Raw_)(\d+)(\.bin)", re.IGNORECASE)
STORED_LANE_COUNT = 4


def _list_parts(path: Path, prefix: str, first_number: int) -> list[Path]:
    names = (f"{prefix}{number}{path.suffix}" for number in itertools.count(first_number))
    return list(itertools.takewhile(Path.is_file, map(path.with_name, names)))


def list_data_files(path: Path) -> list[Path]:
    """Return the parts that continue `NAME_Raw_0.bin`."""
    part = PART_PATTERN.fullmatch(path.name)
    return _list_parts(path, part[1], 1) if part and int(part[2]) == 0 else []


def list_ignored_files(path: Path) -> list[Path]:
    """Return the parts `NAME_Raw_N.bin`, of which mmWave Studio's `NAME.bin` is a second copy."""
    return _list_parts(path, f"{path.stem}_Raw_", 0)


def _get_capture_name(path: Path) -> str:
    return re.sub(r"(_Raw_\d+)?\.(bin|cfg|mmwave\.json)$", "", path.name, flags=re.IGNORECASE)


def _find_config(path: Path, directory: Path, *, excludes_other_captures: bool) -> Path | None:
    """Find the configuration in `directory` with the name of `path`, or else the only one."""
    files = [file for file in directory.iterdir() if not file.name.startswith(".")]
    candidates = [file for file in files if file.name.lower().endswith(CONFIG_SUFFIXES)]
    matches = [
        file for file in candidates if file.stem == path.stem or _get_capture_name(file) == _get_capture_name(path)
    ]
    if excludes_other_captures:
        capture_names = {_get_capture_name(file) for file in files if file.suffix.lower() in SUFFIXES}
        candidates = [file for file in candidates if _get_capture_name(file) not in capture_names]
    else:
        matches, candidates = ([file for file in found if file.suffix != ".json"] for found in (matches, candidates))
    candidates = matches or candidates
    return candidates[0] if len(candidates) == 1 else None


def add_sidecar_options(path: Path, options: ReadOptions) -> ReadOptions:
    is_version_1 = options.preprocessing_version == 1
    part = PART_PATTERN.fullmatch(path.name)
    if part and int(part[2]) and not is_version_1 and path in _list_parts(path, part[1], 0):
        raise ValueError(f"it continues {part[1]}0{part[3]}; name that file, which is read with all its parts")
    if options.cfg:
        config_path: Path | None = Path(options.cfg)
    else:
        config_path = _find_config(path, path.parent, excludes_other_captures=not is_version_1)
    if config_path is None and is_version_1:
        config_path = _find_config(path, path.resolve().parent.parent, excludes_other_captures=False)
    if config_path is None:
        return options
    config = read_config(config_path)
    # An incomplete frame is the only sign of wrong settings, so it is accepted only with the radar's own.
    if all(getattr(options, name) in (None, getattr(config, name)) for name in FRAME_SHAPE_OPTIONS):
        config = replace(config, allow_partial_frame=True)
    return replace(options.with_defaults(config), cfg=None)


def _find_active_lanes(head: bytes, options: ReadOptions, component_count: int) -> NDArray[np.bool_]:
    """Return a mask over the stored lanes, which is false for those that carry no samples."""
    assert options.receivers
    active_count = options.receivers if options.lanes == 4 else 2
    if options.idle_lanes is not None:
        return np.arange(active_count + options.idle_lanes) < active_count
    group_length = component_count * STORED_LANE_COUNT
    words = np.frombuffer(head, "<i2", min(len(head) // 2 // group_length, 2**14) * group_length)
    if active_count == STORED_LANE_COUNT or options.adc_format == "rdif" or not words.size:
        return np.ones(active_count, bool)
    lane_values = words.reshape(-1, STORED_LANE_COUNT)
    is_active = (lane_values != lane_values[0]).any(0)
    if is_active.sum() == active_count:
        return is_active
    if options.lanes == 2 and is_active.sum() in (0, STORED_LANE_COUNT):
        return np.ones(active_count, bool)
    raise ValueError(
        f"{is_active.sum()} of its 4 lanes carry samples, but lanes {options.lanes} and receivers {options.receivers}"
        f" need {active_count}; check them, or set idle_lanes to 0 if the unused lanes were not stored"
    )


def _unpack_rdif(words: NDArray[np.int16]) -> NDArray[np.int16]:
    """Reassemble xWRL samples: 4 words hold 4 samples, and each word has every fourth bit of each 12-bit sample."""
    groups = words.reshape(-1, 4)
    samples = np.zeros_like(groups)
    for sample_index, bit_index in itertools.product(range(4), range(12)):
        source_bit = 3 * (3 - sample_index) + bit_index // 4
        samples[:, sample_index] |= (groups[:, bit_index % 4] >> source_bit & 1) << bit_index
    return samples.ravel()


def _decode_frames(content: memoryview, options: ReadOptions, is_active: NDArray[np.bool_]) -> NDArray[Any]:
    """Decode whole frames to beat samples [frames, loops, virtual antennas, samples]."""
    sample_count, receiver_count, loop_count, transmitter_count = options.require_fields(*FRAME_SHAPE_OPTIONS)
    words: NDArray[Any] = np.frombuffer(content, "<i2")
    if options.adc_format == "rdif":
        words = _unpack_rdif(words)
    if unused_bits := 16 - (options.adc_bits or 16):
        words = words << unused_bits >> unused_bits  # Sign extension.
    is_complex = options.adc_format in (None, "complex")
    words = words.reshape(-1, 2 if is_complex else 1, len(is_active))  # Every lane's I, then every lane's Q.
    if not is_active.all():
        words = words[..., is_active]
    if options.lanes == 4:  # One receiver per lane.
        components = words.reshape(-1, sample_count, *words.shape[1:]).transpose(0, 3, 1, 2)
    else:  # Consecutive samples on alternate lanes.
        components = words.swapaxes(1, 2)
    samples: NDArray[Any] = np.ascontiguousarray(components, np.float32)
    if is_complex:
        samples = samples.view(np.complex64)
    return samples.reshape(-1, loop_count, transmitter_count * receiver_count, sample_count)


def read_recording(path: Path, options: ReadOptions) -> PowerSpectrogram:
    try:
        sample_count, receiver_count, loop_count, transmitter_count, lane_count, *_ = options.require_fields(
            *REQUIRED_OPTIONS
        )
    except ValueError as error:
        error.args = (f"{error}, or set cfg to its .cfg or .mmwave.json file",)
        raise
    if lane_count == 3 or (lane_count == 2 and sample_count % 2):
        raise ValueError("lanes must be 4, or 2 with an even number of samples per chirp")
    component_count = 2 if options.adc_format in (None, "complex") else 1
    chirp_bytes = 2 * component_count * sample_count * receiver_count
    parts = [] if options.preprocessing_version == 1 else list_data_files(path)
    notes = ["its parts were joined"] if parts else []
    head, chunks = peek_chunk(read_payload([path, *parts], chirp_bytes, notes))
    is_active = _find_active_lanes(head, options, component_count)
    if not is_active.all():
        notes.append(f"{np.count_nonzero(~is_active)} idle lanes were skipped")
    frame_bytes = chirp_bytes * loop_count * transmitter_count * len(is_active) // int(is_active.sum())

    def decode_chunks() -> Iterator[NDArray[Any]]:
        pending, total_bytes = b"", 0
        for chunk in chunks:
            pending, total_bytes = pending + chunk, total_bytes + len(chunk)
            if whole_bytes := len(pending) // frame_bytes * frame_bytes:
                yield _decode_frames(memoryview(pending)[:whole_bytes], options, is_active)
                pending = pending[whole_bytes:]
        # A stopped capture ends after a whole packet. Any other size means that bytes were inserted or lost.
        is_aligned = total_bytes % (16 if len(is_active) == STORED_LANE_COUNT else 8) == 0
        if total_bytes < frame_bytes or (pending and not (is_aligned and options.allow_partial_frame)):
            remedy = "; if it was stopped in mid-frame, set allow_partial_frame" if is_aligned else ""
            raise ValueError(
                f"its {total_bytes:,} bytes are not whole frames of {frame_bytes:,} ({sample_count} samples,"
                f" {receiver_count} receivers, {loop_count} loops, {transmitter_count} transmitters); it is damaged,"
                f" or these are not its settings{remedy if total_bytes > frame_bytes else ''}"
            )
        if pending:
            notes.append("its incomplete last frame was dropped")

    spectrogram = signals.build_fmcw_frames(decode_chunks(), options)
    return signals.add_notes(spectrogram, notes)
