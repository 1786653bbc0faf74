"""Functions that score and calibrate a trained model on labelled recordings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from gaitbench.api.bundles import check_new_directory, create_predictor, list_values, load
from gaitbench.data.read_options import NO_OPTIONS, ReadOptions
from gaitbench.errors import UserError
from gaitbench.progress import LOGGING_PROGRESS, Progress

if TYPE_CHECKING:
    import polars as pl

    from gaitbench.reporting.analyses import Analysis
    from gaitbench.training.bundle import Bundle

MAX_SNR_COUNT = 20
MAX_ABSOLUTE_SNR_DB = 100


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The result of `evaluate`. Every rate has bounds, in columns with the suffixes _low and _high."""

    summary: "pl.DataFrame"
    """One row: the counts, both accuracies, the rates at the threshold, and the equal error rate."""
    cmc: "pl.DataFrame"
    """For each `rank`, the fraction of recordings whose person is among that many candidates."""
    roc: "pl.DataFrame"
    """For each `threshold`, `strangers_accepted` and `enrolled_accepted`. It is empty without strangers."""
    snr: "pl.DataFrame"
    """Both accuracies for each `snr_db`."""
    observation_time: "pl.DataFrame"
    """The accuracy of a decision after `observation_s` seconds."""
    analyses: "dict[str, Analysis]" = field(repr=False)
    """The tables and plots of the frames that are not empty, by the frame's name."""


def _parse_snr(snr_db: str | float | Sequence[float]) -> list[float]:
    values = snr_db.split(",") if isinstance(snr_db, str) else [snr_db] if isinstance(snr_db, int | float) else snr_db
    try:
        ratios_db = sorted({float(value) for value in values})
    except ValueError:
        raise UserError(f"--snr-db {snr_db} is not numbers with commas between them, such as 20,10,0.") from None
    if len(ratios_db) > MAX_SNR_COUNT or not all(abs(ratio) <= MAX_ABSOLUTE_SNR_DB for ratio in ratios_db):
        limits = f"from -{MAX_ABSOLUTE_SNR_DB} to {MAX_ABSOLUTE_SNR_DB}"
        raise UserError(f"--snr-db takes at most {MAX_SNR_COUNT} values, each {limits}.")
    return ratios_db


def evaluate(
    bundle: "str | Path | Bundle",
    data: str | Path,
    *,
    where: str | Sequence[str] = (),
    snr_db: str | float | Sequence[float] = (),
    strangers_accepted: float | None = None,
    figures: str | Path | None = None,
    figure_format: str = "pdf",
    read: ReadOptions = NO_OPTIONS,
    progress: Progress = LOGGING_PROGRESS,
) -> Evaluation:
    """Score a trained model on labelled recordings. Those that it was fitted on are detected and left out.

    Args:
        bundle: A bundle's directory, or the result of `load`.
        data: A data set, as for `search`. Its people who are not in the bundle count as strangers.
        where: Filters of the form COLUMN=VALUE.
        snr_db: Signal-to-noise ratios, at each of which the recordings are also scored with added noise.
        strangers_accepted: The false accept rate for which the threshold is set. The default is the bundle's own.
        figures: A directory for each curve at a journal's column width, with its numbers as CSV.
        figure_format: `pdf`, `svg` or `png`.
        read: Defaults for the parameters that the manifest does not set.
        progress: Receives progress updates and notes.
    """
    from gaitbench.inference.datasets import open_labelled_dataset
    from gaitbench.inference.evaluation import evaluate_bundle
    from gaitbench.reporting.analyses import prepare_figure_paths, save_figure
    from gaitbench.reporting.bundle_analyses import CURVE_NAMES, analyse_evaluation
    from gaitbench.reporting.dataframes import to_frame

    ratios_db, loaded = _parse_snr(snr_db), load(bundle)
    figure_paths = prepare_figure_paths(CURVE_NAMES, figures, figure_format) if figures else {}
    predictor = create_predictor(loaded, not loaded.calibration and strangers_accepted is None, strangers_accepted)
    dataset = open_labelled_dataset(data, list_values(where), read, loaded, progress)
    result = evaluate_bundle(predictor, dataset, ratios_db, progress)
    analyses = analyse_evaluation(result)
    for name, path in figure_paths.items():
        if name in analyses:
            save_figure(analyses[name], path, "Simulated" if result.summary["simulated"] else "")
    curves = {name: to_frame(getattr(result, name)) for name in CURVE_NAMES}
    return Evaluation(summary=to_frame([result.summary]), analyses=analyses, **curves)


def calibrate(
    bundle: "str | Path | Bundle",
    data: str | Path,
    output: str | Path | None = None,
    *,
    where: str | Sequence[str] = (),
    strangers_accepted: float | None = None,
    read: ReadOptions = NO_OPTIONS,
    progress: Progress = LOGGING_PROGRESS,
) -> "Bundle":
    """Return a copy of a bundle whose threshold and probabilities are fitted to new recordings. Nothing is trained.

    Args:
        bundle: A bundle's directory, or the result of `load`. It is not modified.
        data: A data set, as for `search`. Its people who are not in the bundle set the threshold, and the others the
            probabilities. Recordings that the bundle was trained or enrolled on are left out.
        output: A directory to save the new bundle to. It must not exist.
        where: Filters of the form COLUMN=VALUE.
        strangers_accepted: The fraction of strangers' recordings that the new threshold accepts. The default is 0.125.
        read: Defaults for the parameters that the manifest does not set.
        progress: Receives progress updates and notes.
    """
    from gaitbench.inference.datasets import open_labelled_dataset
    from gaitbench.inference.recalibration import calibrate_bundle
    from gaitbench.training.bundle import save_bundle
    from gaitbench.training.calibration_fitting import FITTED_FALSE_ACCEPT_RATE

    check_new_directory(output)
    rate, loaded = FITTED_FALSE_ACCEPT_RATE if strangers_accepted is None else strangers_accepted, load(bundle)
    if not 0 < rate < 1:
        raise UserError(f"--strangers-accepted is {rate}, but must lie between 0 and 1.")
    dataset = open_labelled_dataset(data, list_values(where), read, loaded, progress)
    calibrated = calibrate_bundle(loaded, dataset, rate, progress)
    if output:
        save_bundle(calibrated, output)
    return calibrated
