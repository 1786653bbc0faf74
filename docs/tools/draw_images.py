"""Draws the manual's spectrogram, and its diagram of the protocols from the splits that they really make."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

from matplotlib.patches import Patch

from gaitbench import api
from gaitbench.data.recording import Recording
from gaitbench.data.splits import make_split
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.reporting.figures import save_plot

IMAGE_DIRECTORY = Path(__file__).parents[1] / "images"
COLOURS = {"Training": "#9ecae1", "Validation": "#3182bd", "Test": "#e6550d", "Enrolment": "#74c476"}
PROTOCOLS = ("held-out-day", "held-out-recording", "given", "time-blocks", "open-set", "shuffled-clips")
PEOPLE, GIVEN_SPLITS = "ABCDE", ("train", "train", "train", "valid", "test", "test")
RECORDING_FRAMES, GAP_FRAMES, CLIP_SPEC = 120, 16, ClipSpec(clip_s=3, hop_s=2.5, frame_rate_hz=4)


def list_recordings(protocol, person):
    splits = GIVEN_SPLITS[:1] if protocol in ("time-blocks", "shuffled-clips") else GIVEN_SPLITS
    return [
        Recording(f"{person}{index}", person, Path(), day=str(index // 2), split=split, digest=f"{person}{index}")
        for index, split in enumerate(splits)
    ]


def draw_protocol(axes, protocol):
    recordings_by_person = [list_recordings(protocol, person) for person in PEOPLE]
    positions = {
        recording.id: (index * (RECORDING_FRAMES + GAP_FRAMES), y)
        for y, recordings in enumerate(recordings_by_person)
        for index, recording in enumerate(recordings)
    }
    spectrograms = SimpleNamespace(
        frame_counts=dict.fromkeys(positions, RECORDING_FRAMES), content_hashes={key: key for key in positions}
    )
    split = make_split(recordings_by_person, protocol, spectrograms, CLIP_SPEC, fold=1, seed=0, cv=None, train_share=1)
    [validation] = split.validations
    parts = (validation.train, validation.valid, split.test, split.enrollment)
    for colour, segments in zip(COLOURS.values(), parts, strict=True):
        for segment in segments:
            x, y = positions[segment.recording_id]
            height = 0.7
            if protocol == "shuffled-clips":  # Alternate clips are offset, to show their overlap.
                y, height = y - 0.18 + 0.36 * (segment.start // 10 % 2), 0.32
            axes.barh(y, segment.stop - segment.start, height, x + segment.start, color=colour)
    axes.set_yticks(range(len(PEOPLE)), PEOPLE)
    axes.set(ylabel="Person", ylim=(len(PEOPLE) - 0.5, -0.5), xticks=[])
    axes.set_title(protocol, fontweight="bold")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    pitch = RECORDING_FRAMES + GAP_FRAMES
    if protocol == "held-out-day":
        axes.set_xticks([(2 * day + 1) * pitch for day in range(3)], ["Day 1", "Day 2", "Day 3"])
    elif len(recordings_by_person[0]) == 1:
        axes.set_xlabel(f"The {'blocks' if protocol == 'time-blocks' else 'overlapping clips'} of one recording")
    else:
        axes.set_xlabel("Recordings, as the manifest marks them" if protocol == "given" else "Six recordings")


def plot_protocols(figure):
    figure.set_size_inches(8, 6.5)
    for axes, protocol in zip(figure.subplots(3, 2).flat, PROTOCOLS, strict=True):
        draw_protocol(axes, protocol)
    handles = [Patch(color=colour, label=label) for label, colour in COLOURS.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), title="Fold 1")


def main():
    save_plot(plot_protocols, IMAGE_DIRECTORY / "protocols.svg")
    with tempfile.TemporaryDirectory() as directory:
        walks = api.simulate_data(Path(directory, "walks"), "wav", people=1, walks=1)
        api.spectrogram(next(walks.rglob("*.wav")), IMAGE_DIRECTORY / "spectrogram.png")


if __name__ == "__main__":
    main()
