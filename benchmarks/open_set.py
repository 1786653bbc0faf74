"""How often `predict` identifies known people and accepts impostors: gaitnet on three cohorts of 40 Glasgow people.

python -m benchmarks.open_set GLASGOW_SPECTROGRAMS OUTPUT_DIRECTORY [SEED ...]

It refits as `gaitbench train --model gaitnet --test --targets 40 --seed SEED` does on a CPU, without Ray. A bundle that
is already in OUTPUT_DIRECTORY is reused, so the seeds can first be trained by separate processes.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from gaitbench.config.distributions import get_initial_settings
from gaitbench.config.search_space import load_space
from gaitbench.data.cache import DEFAULT_WINDOW_SIZE, SpectrogramCache
from gaitbench.data.cohorts import draw_cohorts
from gaitbench.data.loading import open_dataset
from gaitbench.data.protocols import Segment
from gaitbench.data.recording import Dataset
from gaitbench.data.spectrograms import CohortSpectrograms, load_spectrograms
from gaitbench.data.splits import Split, make_split
from gaitbench.inference.predictor import Predictor
from gaitbench.models.registry import get_model
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import Floats
from gaitbench.training.bundle import Bundle, DatasetMetadata, load_bundle, save_bundle
from gaitbench.training.calibration import FalseAcceptRate
from gaitbench.training.calibration_fitting import fit_calibration
from gaitbench.training.clips import SpectrogramSet
from gaitbench.training.cross_fitting import cross_fit_probes
from gaitbench.training.device import configure_worker_process
from gaitbench.training.loop import FitConfig, fit_model
from gaitbench.training.match_scores import compute_match_score

MODEL, PROTOCOL, PERSON_COUNT, SEEDS = "gaitnet", "held-out-recording", 40, (0, 1, 2)
SETTINGS = {"optimizer": "adamw", "epochs": 80, "batch_size": 32, "min_epoch_size": 1}
FALSE_ACCEPT_RATES: tuple[FalseAcceptRate, ...] = ("default", 0.02, 0.05, 0.1, 0.15, 0.2, 0.3)


@dataclass(frozen=True, kw_only=True)
class GlasgowWalks:
    """The data set, with each recording's spectrogram in `arrays` by ID."""

    dataset: Dataset
    spectrograms: CohortSpectrograms
    arrays: dict[str, Floats]

    @property
    def clip_spec(self) -> ClipSpec:
        return ClipSpec(3, self.dataset.hop_s, self.spectrograms.grid.frame_rate_hz)

    def split_cohort(self, seed: int) -> Split:
        """Return fold 1 of the cohort that `seed` selects."""
        recordings_by_person = self.dataset.group_by_person()
        [people] = draw_cohorts(self.dataset, PROTOCOL, [PERSON_COUNT], seed)
        cohort = [recordings_by_person[person] for person in people]
        return make_split(
            cohort, PROTOCOL, self.spectrograms, self.clip_spec, fold=1, seed=seed, cv=None, train_share=1
        )


def load_walks(data_directory: Path, cache_directory: Path) -> GlasgowWalks:
    cache = SpectrogramCache(cache_directory)
    dataset = open_dataset(data_directory, cache)
    spectrograms = load_spectrograms(dataset.recordings, [DEFAULT_WINDOW_SIZE], cache)
    arrays = {recording.id: spectrograms.load(recording, DEFAULT_WINDOW_SIZE) for recording in dataset.recordings}
    return GlasgowWalks(dataset=dataset, spectrograms=spectrograms, arrays=arrays)


def train_bundle(walks: GlasgowWalks, seed: int) -> Bundle:
    """Calibrate and refit with the starting settings of the CPU search space."""
    split = walks.split_cohort(seed)
    people, validation = split.trained_people, split.validations[0]

    def make_set(segments: list[Segment]) -> SpectrogramSet:
        labels = np.array([people.index(segment.person) for segment in segments])
        return SpectrogramSet([walks.arrays[segment.recording_id] for segment in segments], labels)

    settings = get_initial_settings(load_space("cpu", get_model(MODEL))) | SETTINGS
    config = FitConfig(MODEL, settings, len(people), walks.clip_spec, seed)
    probes = cross_fit_probes(config, make_set(validation.train), make_set(validation.valid))
    *_, report = fit_model(config, make_set(split.refit))
    metadata = DatasetMetadata(tuple(people), walks.spectrograms.grid, read_options={}, simulated=False, leaky=False)
    return Bundle(report.classifier, metadata, fit_calibration(probes, "distance"))


def predict_walks(walks: GlasgowWalks, bundle: Bundle, seed: int) -> Iterator[dict[str, object]]:
    """Yield a record per false accept rate for each test walk, and for each walk of a person outside the cohort."""
    test_ids = {segment.recording_id for segment in walks.split_cohort(seed).test}
    [development_people] = draw_cohorts(walks.dataset, PROTOCOL, [50], 0)
    for recording in walks.dataset.recordings:
        is_known = recording.person in bundle.metadata.people
        if is_known and recording.id not in test_ids:
            continue
        clip_scores = bundle.classifier.score_clips([walks.arrays[recording.id]])
        for rate in FALSE_ACCEPT_RATES:
            prediction = Predictor(bundle=bundle, false_accept_rate=rate).predict(clip_scores)
            yield {
                "seed": seed,
                "rate": str(rate),
                "is_known": is_known,
                "is_development": recording.person in development_people,
                "is_correct": prediction["candidates"][0]["person"] == recording.person,
                "is_accepted": prediction["known"],
                "distance": prediction["match"],
                "cosine": compute_match_score(clip_scores.similarities.mean(0)),
            }


def summarize_rates(records: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Return the identification rate and the false accept rate for each value of the columns `keys`."""
    is_known, is_accepted, is_correct = pl.col("is_known"), pl.col("is_accepted"), pl.col("is_correct")
    return records.group_by(keys, maintain_order=True).agg(
        known_count=is_known.sum(),
        impostor_count=(~is_known).sum(),
        closed_set_accuracy=is_correct.filter(is_known).mean(),
        identification_rate=(is_accepted & is_correct).filter(is_known).mean(),
        false_accept_rate=is_accepted.filter(~is_known).mean(),
    )


def compute_oracle_curve(records: pl.DataFrame) -> pl.DataFrame:
    """Return the rates of both match scores, with each cohort's threshold set on its test impostors."""
    parts = []
    for score_name in ("cosine", "distance"):
        for rate in FALSE_ACCEPT_RATES[1:]:
            threshold = pl.col(score_name).filter(~pl.col("is_known")).quantile(1 - float(rate), "higher").over("seed")
            is_accepted = pl.col(score_name) > threshold
            parts.append(records.with_columns(score=pl.lit(score_name), rate=rate, is_accepted=is_accepted))
    return summarize_rates(pl.concat(parts), "score", "rate")


def main() -> None:
    configure_worker_process(1)
    data_directory, output_directory = map(Path, sys.argv[1:3])
    walks, rows = load_walks(data_directory, output_directory / "cache"), []
    for seed in map(int, sys.argv[3:] or SEEDS):
        bundle_directory = output_directory / f"seed-{seed}"
        if not bundle_directory.exists():
            save_bundle(train_bundle(walks, seed), bundle_directory)
        rows += list(predict_walks(walks, load_bundle(bundle_directory), seed))
    records = pl.DataFrame(rows)
    default_records = records.filter(rate="default")
    with pl.Config(tbl_rows=-1, tbl_width_chars=160, float_precision=3):
        print("Default threshold:", summarize_rates(default_records, "seed"))
        print("Calibrated thresholds:", summarize_rates(records, "rate"))
        print("Without the development people:", summarize_rates(records.filter(is_development=False), "rate"))
        print("Oracle thresholds:", compute_oracle_curve(default_records))


if __name__ == "__main__":
    main()
