"""The plot of `predict --timeline`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gaitbench.radar.grid import Spectrogram
from gaitbench.reporting.figures import draw_spectrogram

MAX_PEOPLE, MAX_IMAGE_COLUMNS = 30, 4000


def plot_timeline(title: str, spectrogram: Spectrogram, records: Sequence[Mapping[str, Any]], figure: Figure) -> None:
    """Draw `spectrogram` above the best candidate at each time. `records` are the rows of `api.timeline`."""
    counts = Counter(record["best_candidate"] for record in records)
    most_frequent = dict(counts.most_common(MAX_PEOPLE))
    tick_labels = [person for person in counts if person in most_frequent]  # In order of first appearance.
    y_by_person = {person: y for y, person in enumerate(tick_labels)}
    if len(counts) > MAX_PEOPLE:
        tick_labels.append("(others)")
    times_s = np.array([record["time_s"] for record in records])
    y_values = np.array([y_by_person.get(record["best_candidate"], len(y_by_person)) for record in records])
    percentages = np.array([100 * record["candidates"][0]["probability"] for record in records])
    is_known = np.array([record["known"] for record in records])

    figure.set_size_inches(10, 3.4 + 0.2 * len(tick_labels))
    top_axes, bottom_axes = figure.subplots(2, sharex=True, height_ratios=[2, 0.6 + 0.2 * len(tick_labels)])
    frame_stride = 1 + len(spectrogram.db) // MAX_IMAGE_COLUMNS
    draw_spectrogram(top_axes, spectrogram.db[::frame_stride].T, spectrogram.duration_s, spectrogram.grid.velocity_mps)
    top_axes.set_xlabel("")
    markers = bottom_axes.scatter(
        times_s[is_known], y_values[is_known], c=percentages[is_known], cmap="plasma_r", vmin=0, vmax=100, marker="s"
    )
    if not is_known.all():
        label = "unknown: the best candidate is below the threshold"
        bottom_axes.scatter(times_s[~is_known], y_values[~is_known], color="grey", marker="x", label=label)
        figure.legend(loc="outside lower center")
    bottom_axes.set_yticks(range(len(tick_labels)), tick_labels)
    bottom_axes.set(xlabel="Time (s)", ylim=(len(tick_labels) - 0.5, -0.5))
    bottom_axes.grid(alpha=0.25)
    figure.colorbar(markers, ax=[top_axes, bottom_axes], label="Probability of the predicted person (%)")
    figure.suptitle(title, fontsize=9)
