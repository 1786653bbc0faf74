"""Rendering and saving, for every plot."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike
from PIL import Image

from gaitbench.data.readers import get_readers_by_suffix
from gaitbench.errors import UserError
from gaitbench.file_io import write_bytes

STYLE = {
    "text.parse_math": False,  # A person's name may contain a $.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gaitbench",
    "pdf.fonttype": 42,  # Publishers reject the default, Type 3.
    "figure.figsize": (7, 3.4),
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "savefig.dpi": 130,
}
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
PNG_SOFTWARE = "gaitbench"
METADATA_BY_FORMAT: dict[str, dict[str, str | None]] = {
    "png": {"Software": PNG_SOFTWARE},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
"""Marks a PNG as a plot, and omits timestamps so that equal plots are equal files."""
Plot = Callable[[Figure], None]


def render_plot(plot: Plot, file_format: str, style: Mapping[str, Any] | None = None) -> bytes:
    """Call `plot` with an empty figure, and return the figure encoded in `file_format`. `style` extends `STYLE`."""
    encoder_options: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}} if file_format == "png" else {}
    buffer = io.BytesIO()
    rc_params: dict[Any, Any] = {**STYLE, **(style or {})}
    with matplotlib.rc_context(rc_params), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(layout="constrained")
        plot(figure)
        figure.savefig(buffer, format=file_format, metadata=METADATA_BY_FORMAT[file_format], **encoder_options)
    return buffer.getvalue()


def save_plot(plot: Plot, path: Path) -> None:
    write_bytes(path, render_plot(plot, path.suffix[1:].lower()))


def _is_saved_plot(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == PNG_SOFTWARE
    except OSError, Image.DecompressionBombError:
        return False


def validate_output_path(output: str | Path, suffixes: tuple[str, ...], *input_files: str | Path) -> Path:
    """Return `output` as a path, or raise `UserError` if writing it could replace an input of any command.

    Args:
        output: The file to write.
        suffixes: The allowed suffixes. They exclude those of manifests, workspace records and bundle files.
        *input_files: The recordings that this command reads.
    """
    path = Path(output).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UserError(f"--output {output} must end in {' or '.join(suffixes)}.")
    target = path.resolve()  # `missing/../a.png` does not exist, but writing it creates `missing` and replaces a.png.
    if not target.exists():
        return path
    input_paths = [Path(file).expanduser() for file in input_files]
    if any(input_path.exists() and input_path.samefile(target) for input_path in input_paths):
        raise UserError(f"The output {output} is an input of this command. Choose another name.")
    if path.suffix.lower() in get_readers_by_suffix() and not _is_saved_plot(target):
        raise UserError(f"The output {output} exists and may be a recording. Delete it, or choose another name.")
    return path


def draw_spectrogram(axes: Axes, db: ArrayLike, duration_s: float, velocity_mps: Sequence[float]) -> AxesImage:
    """Draw `db` [velocity bins, frames]. Only the first and last entries of `velocity_mps` are used."""
    axes.set(xlabel="Time (s)", ylabel="Velocity (m/s)")
    return axes.imshow(db, origin="lower", aspect="auto", extent=(0, duration_s, velocity_mps[0], velocity_mps[-1]))
