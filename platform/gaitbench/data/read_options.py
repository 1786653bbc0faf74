"""Parameters that a file may not contain. Each is a column of recordings.csv and a command-line option."""

import re
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

WINDOW_SIZE_RANGE = (8, 2048)
"""The minimum and maximum STFT window size, in milliseconds."""
SELECTOR_NAMES = ("variable", "crop", "range_min_m", "range_max_m")
"""The options that select one of several recordings in a file."""
AXIS_SETS = (
    {"velocity", "time"},
    {"range", "time"},
    {"sample"},
    {"frame", "sample"},
    {"chirp", "sample"},
    {"chirp", "transmitter", "sample"},
    {"frame", "chirp", "sample"},
    {"frame", "chirp", "transmitter", "sample"},
)
"""The valid combinations of names in `axes`. Each may also have any number of `antenna` axes."""
VERSION_1_VALUES: dict[str, Any] = {
    "level_reference": "peak",
    "value_scale": "db",
    "wav_channel": "iq",
    "frequency_offset_hz": 0,
    "iq_order": "iq",
    "idle_lanes": 0,
    "adc_format": "complex",
    "adc_bits": 16,
}
"""The values that preprocessing version 1 assumed for options that it did not have."""
VERSION_2_LAYOUT_NAMES = ("samples_per_burst", "axes", "zero_velocity_row", "flip_velocity")
VERSION_2_NEUTRAL_NAMES = (
    "preprocessing_version",
    "name_pattern",
    "allow_partial_frame",
    "range_start_m",
    "range_step_m",
)
"""Options that do not themselves change the output for a file that version 1 could read."""
VERSION_1_SUFFIXES = {".npy", ".npz", ".mat", ".dat", ".bin", ".wav"}
"""The formats that version 1 could read, and that version 2 may read differently."""


class MissingOptionsError(ValueError):
    """A file cannot be read without the options `names`."""

    def __init__(self, names: list[str]) -> None:
        flags = " ".join(f"--{name.replace('_', '-')}" for name in names)
        super().__init__(f"it does not state {', '.join(names)}; add that to recordings.csv or pass {flags}")
        self.names = names


def parse_axes(axes: str) -> list[str]:
    """Split the option `axes` into names, and raise ValueError unless they are a valid combination."""
    names = re.findall(r"\w+", axes.lower())
    data_names = [name for name in names if name != "antenna"]
    if set(data_names) not in AXIS_SETS or len(set(data_names)) != len(data_names):
        raise ValueError(
            f"axes is {axes!r}, but must list, in the array's order: velocity and time; range and time; or sample, with"
            " any of frame, chirp and transmitter. antenna can be added to each"
        )
    return names


def _define_option(help_text: str, low: float | None = None, high: float | None = None) -> Any:
    return field(default=None, metadata={"help": help_text, "range": (low, high)})


@dataclass(frozen=True)
class ReadOptions:
    frame_rate_hz: float | None = _define_option("Rate of the frames, bursts or scans.", 1, 1e4)
    velocity_step_mps: float | None = _define_option("Velocity between a spectrogram's rows.", 1e-4, 5)
    carrier_hz: float | None = _define_option("Carrier frequency of a raw signal.", 1e8, 1e12)
    sample_rate_hz: float | None = _define_option("Sample rate of a CW signal.", 10, 1e8)
    chirp_time_s: float | None = _define_option("Interval between the starts of consecutive FMCW chirps.", 1e-6, 0.1)
    bandwidth_hz: float | None = _define_option("Bandwidth swept while a chirp is sampled.", 1e6, 1e11)
    samples_per_chirp: int | None = _define_option("ADC samples in a chirp.", 2, 16384)
    range_min_m: float | None = _define_option("Near end of the range gate [0.3].", 0, 1e4)
    range_max_m: float | None = _define_option("Far end of the range gate [12 for .dat, otherwise all].", 0, 1e4)
    swap_iq: bool | None = _define_option("Swap I and Q, which reverses velocities.")
    chain: Literal["default", "glasgow", "unthresholded"] | None = _define_option(
        "glasgow for that data set's official chain; unthresholded for IDRad's plain form."
    )
    variable: str | None = _define_option("Which array to read, such as iq, data.walks{2} or radar[:,:,0].")
    cfg: str | None = _define_option("A DCA1000 capture's .cfg or .mmwave.json file.")
    lanes: int | None = _define_option("DCA1000: 2 for xWR16xx, 18xx and 68xx; 4 for xWR12xx and 14xx.", 2, 4)
    receivers: int | None = _define_option("DCA1000 receivers.", 1, 4)
    transmitters: int | None = _define_option("FMCW transmitters, time-multiplexed.", 1, 12)
    loops: int | None = _define_option("FMCW chirps per transmitter and frame.", 2, 4096)
    crop: str | None = _define_option("The spectrogram's region of an image: 'left top right bottom' in pixels.")
    colormap: str | None = _define_option("An image's colour map: parula or a Matplotlib name [detected].")
    level_reference: Literal["local", "peak"] | None = _define_option(
        "What 0 dB is: the level of the surrounding frames, or the recording's peak [local]."
    )
    axes: str | None = _define_option("An array's axes, such as time,velocity or frame,antenna,chirp,sample.")
    value_scale: Literal["db", "magnitude", "power", "pixel"] | None = _define_option(
        "The scale of a spectrogram's values; pixel maps 0 to 255 onto 40 dB [db]."
    )
    zero_velocity_row: int | None = _define_option("A spectrogram's row of 0 m/s, from 0 [the middle].", 0, 8191)
    flip_velocity: bool | None = _define_option("Reverse the velocities of a spectrogram, image or point cloud.")
    samples_per_burst: int | None = _define_option("Samples in a burst of a CW signal with gaps.", 8, 2**20)
    frequency_offset_hz: float | None = _define_option("Frequency of a CW signal's carrier leak [detected].", -1e7, 1e7)
    wav_channel: Literal["iq", "left", "right"] | None = _define_option("The signal in a stereo WAV file [detected].")
    range_start_m: float | None = _define_option("Range of a range profile's first bin.", -100, 1e4)
    range_step_m: float | None = _define_option("Range between a range profile's bins.", 1e-4, 100)
    iq_order: Literal["iq", "qi"] | None = _define_option("DCA1000: which component is stored first [from cfg].")
    idle_lanes: int | None = _define_option("DCA1000 lanes that are stored without samples [detected].", 0, 3)
    adc_format: Literal["complex", "real", "rdif"] | None = _define_option("DCA1000 sample format [from cfg].")
    adc_bits: int | None = _define_option("DCA1000 bits per sample [from cfg].", 12, 16)
    allow_partial_frame: bool | None = _define_option("Drop a DCA1000 capture's incomplete last frame.")
    name_pattern: str | None = _define_option("Take the labels from file names, such as {person}_{day}_*.png.")
    preprocessing_version: int | None = _define_option("1 reads files as gaitbench 0.1.0 did [2].", 1, 2)

    def __post_init__(self) -> None:
        if self.axes:
            parse_axes(self.axes)
        for option in fields(self):
            value, (low, high) = getattr(self, option.name), option.metadata["range"]
            if value is not None and low is not None and not low <= value <= high:
                raise ValueError(f"{option.name} is {value:g}, but must be from {low:g} to {high:g}; check its unit")

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def to_version_1_dict(self) -> dict[str, Any]:
        """Return the fields that are set and that preprocessing version 1 had."""
        new_names = {*VERSION_1_VALUES, *VERSION_2_LAYOUT_NAMES, *VERSION_2_NEUTRAL_NAMES}
        return {name: value for name, value in self.to_dict().items() if name not in new_names}

    def differs_from_version_1(self, suffix: str) -> bool:
        """Return whether these options change how a file with `suffix` is decoded, compared with version 1."""
        values = self.to_dict()
        has_chirp_structure = suffix != ".bin" and ((self.transmitters or 1) > 1 or self.loops is not None)
        return (
            has_chirp_structure
            or any(name in values and values[name] is not False for name in VERSION_2_LAYOUT_NAMES)
            or any(values.get(name, old) != old for name, old in VERSION_1_VALUES.items() if name != "level_reference")
        )

    def emulate_version_1(self, suffix: str) -> ReadOptions:
        """Return options under which a file with `suffix` gives the output of preprocessing version 1."""
        if suffix not in VERSION_1_SUFFIXES:
            return self.with_defaults(ReadOptions(level_reference="peak"))
        options = replace(self.with_defaults(ReadOptions(**VERSION_1_VALUES)), samples_per_burst=None)
        return options if suffix == ".bin" else replace(options, transmitters=None, loops=None)

    def get_selectors(self) -> dict[str, Any]:
        """Return the fields of SELECTOR_NAMES that are set."""
        return {name: value for name, value in self.to_dict().items() if name in SELECTOR_NAMES}

    def with_defaults(self, defaults: ReadOptions) -> ReadOptions:
        """Return these options, with each unset field taken from `defaults`."""
        return replace(defaults, **self.to_dict())

    def require_fields(self, *names: str) -> list[Any]:
        """Return the values of the fields `names`, or raise a ValueError that lists those that are unset."""
        if missing := [name for name in names if getattr(self, name) is None]:
            raise MissingOptionsError(missing)
        return [getattr(self, name) for name in names]


NO_OPTIONS = ReadOptions()
