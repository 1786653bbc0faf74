"""Upgrades a workspace from format 1 to format 2.

Each file is replaced atomically, a file that is already upgraded is skipped, and the format number changes last. A
migration that was killed is therefore completed by the next one.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitbench.file_io import read_json, write_bytes, write_json
from gaitbench.hashing import compute_hash
from gaitbench.store.keys import BenchmarkKey, ExperimentKey, join_folds
from gaitbench.store.records import Study

if TYPE_CHECKING:
    from gaitbench.data.recording import Recording
    from gaitbench.radar.grid import Grid

FORMAT_1_MODELS = r"gaitnet|tcn|dsda|cnn2d|vgg1[69]|resnet(18|50)|lstm|pca-svm"


def _compute_split_id(benchmark: BenchmarkKey, fold: int, seed: int) -> str:
    """Format 1 stored no splits, so this hashes what determined them."""
    open_set_seed = seed if benchmark.protocol == "open-set" else None
    return "format1-" + compute_hash(benchmark.data_id, benchmark.protocol, benchmark.train_share, fold, open_set_seed)


def compute_format_1_split_id(
    benchmark: BenchmarkKey, recordings: Sequence[Recording], grid: Grid, *, fold: int, seed: int
) -> str | None:
    """Return the ID that a migrated study has for this split, so that the study can resume.

    Args:
        benchmark: The benchmark that is being planned.
        recordings: The cohort's recordings, person after person.
        grid: Their common grid.
        fold: The fold of the split.
        seed: The command's `--seed`.

    Returns:
        None if format 1 split these recordings differently.
    """
    if benchmark.preprocessing_version > 1:
        return None
    if len({r.file for r in recordings}) < len(recordings) or any(r.group for r in recordings):
        return None
    listing = [(r.file, r.person, r.digest, r.day, r.split, r.options.to_version_1_dict()) for r in recordings]
    data_id = compute_hash(listing, grid.to_dict(), seed if benchmark.leaky else None)
    return _compute_split_id(replace(benchmark, data_id=data_id), fold, seed)


def _upgrade_study(stored: Mapping[str, Any]) -> Study:
    contest, fold, seed = stored["contest"], stored["fold"], stored["seed"]
    benchmark = BenchmarkKey.from_dict(contest | {"splits": {}, "preprocessing_version": 1})
    contest_id = compute_hash(contest | {"dataset": None})
    prefix = compute_hash(contest_id, fold, stored["model"], stored["label"], seed, stored["cv"], stored["code"])
    key = ExperimentKey(
        benchmark=replace(benchmark, split_ids={fold: _compute_split_id(benchmark, fold, seed)}),
        model=stored["model"],
        model_version="1" if re.fullmatch(FORMAT_1_MODELS, stored["model"]) else stored["code"],
        training_version=1,
        label=stored["label"],
        space=stored["space"],
        seed=seed,
        cv=stored["cv"],
    )
    return Study(
        id=f"{prefix}-{compute_hash(stored['space'])}",
        key=key,
        has_default_space=stored["space_by_default"],
        searched_budget_s=stored["budget_s"],
        selected_on_test_data=stored.get("chosen_here", False),
    )


def _upgrade_test_result(root: Path, directory: Path) -> None:
    import polars as pl

    from gaitbench.store.predictions import read_table, serialize_table

    stored = read_json(directory / "test.json")
    if "study" not in stored:
        return
    study = _upgrade_study(stored.pop("study"))
    study_path = root / "studies" / study.id / "study.json"
    if not study_path.exists():
        write_json(study_path, study.to_dict())
    table = read_table(directory / "predictions.parquet").with_columns(
        recording_id=pl.lit(None, pl.String), group=pl.lit(None, pl.String)
    )
    write_bytes(directory / "predictions.parquet", serialize_table(table))
    write_json(directory / "test.json", stored | {"study_id": study.id})


def _get_fold_free_id(study: Study) -> tuple[str, str]:
    """The same for the studies of one experiment."""
    benchmark = replace(study.key.benchmark, split_ids={})
    return replace(study.key, benchmark=benchmark).id, benchmark.data_id


def _list_experiments(root: Path) -> list[ExperimentKey]:
    """One per stored row, and one for the tested studies of each experiment that another had replaced in its row."""
    studies = {path.parent.name: Study.from_dict(read_json(path)) for path in root.glob("studies/*/study.json")}
    experiments = [ExperimentKey.from_dict(read_json(path)) for path in root.glob("experiments/[!.]*.json")]
    for row in map(read_json, root.glob("leaderboard/*/row.json")):
        row_studies = [studies[study_id] for study_id in row["studies"] if study_id in studies]
        if len(row_studies) == len(row["folds"]) and len(set(map(_get_fold_free_id, row_studies))) == 1:
            experiments.append(join_folds([study.key for study in row_studies]))
    covered = {experiment.select_fold(fold).id for experiment in experiments for fold in experiment.benchmark.folds}
    groups = defaultdict(list)
    for study_id in sorted({read_json(path)["study_id"] for path in root.glob("tests/[0-9]*/test.json")}):
        groups[_get_fold_free_id(studies[study_id])].append(studies[study_id].key)
    return experiments + [join_folds(keys) for keys in groups.values() if not {key.id for key in keys} <= covered]


def migrate_to_format_2(root: Path) -> None:
    """Upgrade the workspace at `root`, whose write lock the caller holds."""
    for path in root.glob("studies/*/study.json"):
        stored = read_json(path)
        if "contest" in stored:
            write_json(path, replace(_upgrade_study(stored), id=path.parent.name).to_dict())
    for path in root.glob("tests/[0-9]*/test.json"):
        _upgrade_test_result(root, path.parent)
    for path in root.glob("audits/[0-9]*.json"):
        stored = read_json(path)
        if "experiment_id" not in stored:
            write_json(path, stored | {"created_at_ns": int(path.stem), "experiment_id": stored["title"]})
    for experiment in _list_experiments(root):
        write_json(root / "experiments" / f"{experiment.id}.json", experiment.to_dict())
    write_json(root / "workspace.json", read_json(root / "workspace.json") | {"format": 2})
