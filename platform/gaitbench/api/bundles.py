"""Functions that use a trained model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gaitbench.data.read_options import NO_OPTIONS, ReadOptions
from gaitbench.errors import UserError
from gaitbench.file_io import write_bytes
from gaitbench.progress import LOGGING_PROGRESS, Progress
from gaitbench.store.workspace import METADATA_FILE, Workspace

if TYPE_CHECKING:
    import polars as pl

    from gaitbench.inference.predictor import Predictor
    from gaitbench.training.bundle import Bundle

Files = str | Path | Sequence[str | Path]


def load(bundle: "str | Path | Bundle", trust_code: bool = False) -> "Bundle":
    """Load a bundle, so that several calls can share it.

    Args:
        bundle: A bundle's directory. A workspace's directory stands for the first row of its latest search.
            A bundle that is already loaded is returned unchanged.
        trust_code: Whether to run the Python source in a custom model's bundle. Without it, such a bundle is refused.
    """
    from gaitbench.training.bundle import load_bundle

    if not isinstance(bundle, str | Path):
        return bundle
    if (Path(bundle).expanduser() / METADATA_FILE).is_file():
        from gaitbench.evaluation.row_selection import select_ranking

        bundle = select_ranking(Workspace.open_existing(bundle))[0].bundle_directories[0]
    return load_bundle(bundle, trust_code)


def list_values[T: str | Path](values: T | Sequence[T]) -> list[T]:
    """Return the argument `values`, which is one name or path or several, as a list."""
    return [values] if isinstance(values, str | Path) else list(values)


def create_predictor(bundle: "str | Path | Bundle", closed_set: bool, false_accept_rate: float | None) -> "Predictor":
    """Return the predictor of `bundle`, without a threshold if `closed_set`, and else for `false_accept_rate`."""
    from gaitbench.inference.predictor import Predictor
    from gaitbench.training.calibration import DEFAULT_FALSE_ACCEPT_RATE, FalseAcceptRate

    rate: FalseAcceptRate = DEFAULT_FALSE_ACCEPT_RATE if false_accept_rate is None else false_accept_rate
    return Predictor(bundle=load(bundle), false_accept_rate=None if closed_set else rate)


def predict(
    bundle: "str | Path | Bundle",
    files: Files,
    *,
    closed_set: bool = False,
    strangers_accepted: float | None = None,
    read: ReadOptions = NO_OPTIONS,
    progress: Progress = LOGGING_PROGRESS,
) -> "pl.DataFrame":
    """Identify the person in each recording.

    Args:
        bundle: A bundle's directory, or the result of `load`.
        files: One recording or several.
        closed_set: Whether to always predict a person, and never "unknown".
        strangers_accepted: The false accept rate for which the threshold is set, between 0 and 1.
            The default is the bundle's own, which is 0.125 for a new bundle.
        read: Parameters that the files do not contain.
        progress: Receives progress updates.

    Returns:
        A row per file, in the order of `files`. docs/using.md lists the columns.
    """
    import polars as pl

    from gaitbench.inference.loading import load_spectrograms

    predictor, paths = create_predictor(bundle, closed_set, strangers_accepted), list_values(files)
    records = []
    for path, spectrogram_db in zip(paths, load_spectrograms(paths, read, predictor.bundle, progress), strict=True):
        prediction = predictor.predict(predictor.bundle.classifier.score_clips([spectrogram_db]))
        records.append({"file": str(path), **prediction, "simulated": predictor.bundle.metadata.simulated})
    return pl.DataFrame(records)


def timeline(
    bundle: "str | Path | Bundle",
    file: str | Path,
    output: str | Path | None = None,
    *,
    closed_set: bool = False,
    strangers_accepted: float | None = None,
    read: ReadOptions = NO_OPTIONS,
) -> "pl.DataFrame":
    """Identify the person at each time in a recording.

    Args:
        bundle: A bundle's directory, or the result of `load`.
        file: The recording.
        output: A .png, .svg or .pdf file to save a plot to.
        closed_set: Whether to always predict a person, and never "unknown".
        strangers_accepted: The false accept rate for which the threshold is set, between 0 and 1.
            The default is the bundle's own, which is 0.125 for a new bundle.
        read: Parameters that the file does not contain.

    Returns:
        A row per clip: `time_s`, the clip's centre, and a prediction as in `predict`.
    """
    import polars as pl

    from gaitbench.inference.loading import load_spectrograms
    from gaitbench.inference.timeline import predict_timeline
    from gaitbench.radar.grid import Spectrogram
    from gaitbench.reporting.figures import PLOT_SUFFIXES, save_plot, validate_output_path
    from gaitbench.reporting.timeline_plot import plot_timeline

    output_path = validate_output_path(output, PLOT_SUFFIXES, file) if output else None
    predictor = create_predictor(bundle, closed_set, strangers_accepted)
    [spectrogram_db] = load_spectrograms([file], read, predictor.bundle, LOGGING_PROGRESS)
    records = [{"time_s": time_s, **prediction} for time_s, prediction in predict_timeline(predictor, spectrogram_db)]
    if output_path:
        metadata, title = predictor.bundle.metadata, Path(file).name
        if metadata.simulated:
            title += " (model trained on simulated recordings)"
        save_plot(partial(plot_timeline, title, Spectrogram(spectrogram_db, metadata.grid), records), output_path)
    return pl.DataFrame(records)


def check_new_directory(output: str | Path | None) -> None:
    """Raise `UserError` if `output`, the directory for a new bundle, exists."""
    if output and Path(output).expanduser().resolve().exists():
        raise UserError(f"--output {output} exists. Name a new directory.")


def enroll(
    bundle: "str | Path | Bundle",
    person: str | None = None,
    files: Files = (),
    output: str | Path | None = None,
    *,
    data: str | Path | None = None,
    where: str | Sequence[str] = (),
    remove: str | Sequence[str] = (),
    read: ReadOptions = NO_OPTIONS,
    progress: Progress = LOGGING_PROGRESS,
) -> "Bundle":
    """Return a copy of a bundle with people added to its gallery or removed from it. Nothing is trained.

    Args:
        bundle: A bundle's directory, or the result of `load`. It is not modified.
        person: One new person's name. It is stored in Unicode's NFC form.
        files: One recording of that person, or several.
        output: A directory to save the new bundle to. It must not exist.
        data: Instead of `person` and `files`: a data set, each of whose people is added unless the bundle has them.
        where: Filters for `data`, of the form COLUMN=VALUE.
        remove: People to remove, before any are added. The network's weights keep what they learned from them.
        read: Parameters that the files do not contain.
        progress: Receives progress updates and notes.
    """
    from gaitbench.inference import datasets, enrollment
    from gaitbench.training.bundle import save_bundle

    check_new_directory(output)
    if data is not None and (person is not None or files):
        raise UserError("--data names its own people and recordings. Remove it, or --person and the files.")
    if person is None and (files or (data is None and not remove)):
        raise UserError("Pass --person NAME with that person's recordings, or --data PATH, or --remove NAME.")
    if where and data is None:
        raise UserError("--where filters --data, which is missing.")
    result = enrollment.remove_people(load(bundle), list_values(remove)) if remove else load(bundle)
    if data is not None:
        dataset = datasets.open_labelled_dataset(data, list_values(where), read, result, progress)
        result = enrollment.add_people(result, enrollment.select_new_people(result, dataset, progress), progress)
    elif person is not None:
        name = enrollment.validate_new_name(result, person)
        result = enrollment.add_people(
            result, datasets.open_files(list_values(files), name, read, result, progress), progress
        )
    if len(result.metadata.people) < 2:
        raise UserError("--remove must leave two people, since a match score compares the best two.")
    if output:
        save_bundle(result, output)
    return result


def export(bundle: "str | Path | Bundle", output: str | Path) -> Path:
    """Write a model as an ONNX file, and return the file's path.

    Args:
        bundle: A bundle's directory, or the result of `load`.
        output: The .onnx file to write.
    """
    from gaitbench.inference.onnx_export import export_onnx
    from gaitbench.reporting.figures import validate_output_path

    output_path = validate_output_path(output, (".onnx",))
    write_bytes(output_path, export_onnx(load(bundle)))
    return output_path
