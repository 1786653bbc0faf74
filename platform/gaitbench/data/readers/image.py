"""Spectrogram images: positive velocity at the top, time along x, grey or colour-mapped."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from gaitbench.data import precomputed, signals
from gaitbench.data.read_options import ReadOptions
from gaitbench.radar.grid import Floats
from gaitbench.radar.levels import DYNAMIC_RANGE_DB

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
MAX_PIXELS = 50_000_000
COLORMAPS = ("gray", "jet", "parula", "viridis", "turbo", "inferno", "magma", "plasma", "hot")
# Sixteen equidistant samples of the parula of MATLAB R2017a and later, which Matplotlib lacks.
PARULA = (
    "3e26a8 4538d7 484ff2 4367fd 2f80fa 2797eb 1caadf 00b9c7 29c3aa 48cb86 81cc59 bbc42f eaba30 fec735 f5e128 f9fb15"
)
MAX_COLOUR_ERROR = 12  # Mean distance in 8-bit RGB; tolerates JPEG artefacts.


@cache
def get_palette(name: str) -> Floats:
    """Return the colour map `name` as [256, 3] RGB values from 0 to 255, lowest level first."""
    from matplotlib import colormaps, colors

    parula = colors.LinearSegmentedColormap.from_list("parula", [f"#{colour}" for colour in PARULA.split()])
    if name != "parula" and name not in colormaps:
        raise ValueError(f"colormap {name!r} is neither parula nor one of Matplotlib's")
    return (parula if name == "parula" else colormaps[name])(np.linspace(0, 1, 256))[:, :3] * 255


def _invert_colormap(rgb: Floats, colormap: str | None) -> Floats:
    """Map `rgb` [height, width, 3] to positions on `colormap`, from 0 to 1."""
    from scipy.spatial import KDTree

    packed, inverse, counts = np.unique(rgb @ np.array([65536, 256, 1]), return_inverse=True, return_counts=True)
    colours = packed[:, None] >> np.array([16, 8, 0]) & 255
    matches = [KDTree(get_palette(name)).query(colours) for name in ([colormap] if colormap else COLORMAPS)]
    distances, levels = min(matches, key=lambda match: match[0] @ counts)
    if distances @ counts / counts.sum() > MAX_COLOUR_ERROR:
        raise ValueError(
            f"its colours are not those of {colormap or ', '.join(COLORMAPS)};"
            " crop it to the spectrogram, or set colormap"
        )
    return levels[inverse].reshape(rgb.shape[:2]) / 255


def _parse_crop(crop: str, size: tuple[int, int]) -> tuple[int, int, int, int]:
    coordinates = [int(number) for number in re.findall(r"-?\d+", crop)]
    if len(coordinates) != 4 or not (
        0 <= coordinates[0] < coordinates[2] <= size[0] and 0 <= coordinates[1] < coordinates[3] <= size[1]
    ):
        raise ValueError(f"crop {crop!r} must be 'left top right bottom', within its {size[0]} × {size[1]} pixels")
    return coordinates[0], coordinates[1], coordinates[2], coordinates[3]


def _build_spectrogram(levels: Floats, options: ReadOptions) -> signals.Signal:
    """Build a spectrogram from `levels` [height, width], from 0 to 1, whose first row is the top of the image."""
    zero_row = options.zero_velocity_row
    if not options.flip_velocity:
        levels = levels[::-1]
        zero_row = None if zero_row is None else len(levels) - 1 - zero_row
    if zero_row is not None and zero_row < 0:
        raise ValueError(f"zero_velocity_row is {options.zero_velocity_row}, but its rows are 0 to {len(levels) - 1}")
    is_linear = options.value_scale in ("magnitude", "power")
    values = levels if is_linear else (levels - 1) * DYNAMIC_RANGE_DB
    value_scale = options.value_scale if is_linear else "db"
    options = replace(options, value_scale=value_scale, flip_velocity=None, zero_velocity_row=zero_row)
    return precomputed.build_spectrogram(values[None], options)


def read_recording(path: Path, options: ReadOptions) -> signals.Signal:
    from PIL import Image

    with Image.open(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"it has {image.width} × {image.height} pixels, over the limit of {MAX_PIXELS:,}")
        image.verify()  # Decoding skips a PNG's checksums. A verified image cannot be decoded, so it is reopened.
    with Image.open(path) as full_image:
        cropped_image = full_image.crop(_parse_crop(options.crop, full_image.size)) if options.crop else full_image
        if cropped_image.mode.startswith(("I", "F")):  # More than 8 bits of grey, which a conversion would clip.
            grey = signals.require_finite(np.asarray(cropped_image))
            cropped_image = Image.fromarray((grey / max(grey.max(), 1e-30) * 255).astype(np.uint8))
        rgba = np.asarray(cropped_image.convert("RGBA"))
    is_background = (rgba[..., :3].min(2) >= 235) | (rgba[..., 3] == 0)
    if (
        not options.crop
        and is_background[0].mean() > 0.9
        and max(is_background[:, 0].mean(), is_background[:, -1].mean()) > 0.9
    ):
        raise ValueError("it has a margin, whose title may leak the label; set crop to the spectrogram alone")
    return _build_spectrogram(_invert_colormap(rgba[..., :3], options.colormap), options)
