"""Plots of one spectrogram, and the contact sheet of a data set."""

import io
import math
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.figure import Figure
from PIL import Image

from gaitbench.data.cache import DEFAULT_WINDOW_SIZE, SpectrogramCache
from gaitbench.data.recording import Recording
from gaitbench.data.validation import DataCheck
from gaitbench.file_io import write_bytes
from gaitbench.radar.grid import Spectrogram
from gaitbench.reporting.figures import draw_spectrogram, save_plot

MAX_THUMBNAILS, SHEET_COLUMNS, THUMBNAIL_DURATION_S = 120, 8, 10.0
THUMBNAIL_PIXELS, PITCH_PIXELS = (260, 130), (272, 162)


def _draw_spectrogram_figure(spectrogram: Spectrogram, figure: Figure) -> None:
    image = draw_spectrogram(figure.subplots(), spectrogram.db.T, spectrogram.duration_s, spectrogram.grid.velocity_mps)
    figure.set_size_inches(9, 4)
    figure.colorbar(image, label="Power (dB)")


def save_spectrogram(spectrogram: Spectrogram, path: Path) -> None:
    """Write arrays if `path` ends in .npz, and otherwise a plot in the format of its suffix."""
    if path.suffix.lower() != ".npz":
        return save_plot(partial(_draw_spectrogram_figure, spectrogram), path)
    time_s = np.arange(len(spectrogram.db)) / spectrogram.grid.frame_rate_hz
    content = io.BytesIO()
    np.savez(
        content,
        spectrogram_db=spectrogram.db.T,
        velocity_mps=spectrogram.grid.velocity_mps,
        time_s=time_s,
    )
    write_bytes(path, content.getvalue())


def _draw_contact_sheet(recordings: dict[str, Recording], cache: SpectrogramCache, title: str, figure: Figure) -> None:
    """Draw all thumbnails as one image, because a hundred axes take seconds to draw."""
    column_count, row_count = min(SHEET_COLUMNS, len(recordings)), math.ceil(len(recordings) / SHEET_COLUMNS)
    (width, height), (step_x, step_y) = THUMBNAIL_PIXELS, PITCH_PIXELS
    sheet = np.full((row_count * step_y + step_y // 3, max(3, column_count) * step_x), np.nan, np.float32)
    for index, (name, recording) in enumerate(recordings.items()):
        spectrogram = cache.load(recording, DEFAULT_WINDOW_SIZE)
        db = spectrogram.db[: round(THUMBNAIL_DURATION_S * spectrogram.grid.frame_rate_hz)].T.astype(np.float32)
        x, y = (
            index % column_count * step_x + (step_x - width) // 2,
            (row_count - 1 - index // column_count) * step_y + 5,
        )
        thumbnail = Image.fromarray((db - db.min()) / (np.ptp(db) or 1))
        sheet[y : y + height, x : x + width] = np.asarray(thumbnail.resize(THUMBNAIL_PIXELS, Image.Resampling.BILINEAR))
        label_position = (x + width / 2) / sheet.shape[1], (y + height + 5) / len(sheet)
        figure.text(*label_position, name[-34:], fontsize=7, ha="center")
    figure.set_layout_engine(None)
    figure.set_size_inches(*np.divide(sheet.shape[::-1], rcParams["savefig.dpi"]))
    figure.figimage(colormaps["viridis"](sheet, bytes=True), origin="lower")
    figure.text(0.5, 1 - 15 / len(sheet), title, ha="center", va="top")


def save_contact_sheet(check: DataCheck, cache: SpectrogramCache, path: Path) -> None:
    """Plot up to MAX_THUMBNAILS of the readable recordings of `check`, at a regular stride, to `path`."""
    readable_items = list(check.readable_recordings.items())
    recordings = dict(readable_items[:: math.ceil(len(readable_items) / MAX_THUMBNAILS)])
    title = f"{check.title}: {len(recordings)} of {len(readable_items)} recordings"
    save_plot(partial(_draw_contact_sheet, recordings, cache, title), path)
