"""The directory that holds every result. MLflow and remote storage are copies of it."""

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gaitbench.errors import UserError
from gaitbench.file_io import read_json, read_versioned, write_atomically, write_bytes, write_json
from gaitbench.hashing import compute_hash
from gaitbench.store.keys import ExperimentKey
from gaitbench.store.migrations import migrate_to_format_2
from gaitbench.store.records import AuditRecord, Study, TestResult, Trial

FORMAT = 2
METADATA_FILE = "workspace.json"
RECORD_DIRECTORIES = ("inputs", "studies", "experiments", "audits", "tests", "leaderboard")
"""Each refers only to those before it. Only format 1 wrote `leaderboard`."""
MIGRATION_LOCK_TIMEOUT_S = 3


class WorkspaceLockedError(UserError):
    pass


def _resolve_root(path: str | Path) -> Path:
    # A submitted job starts in a copy of its --working-dir, which Ray deletes afterwards.
    base = Path.home() if "working_dir_files" in Path.cwd().parts else Path.cwd()
    root = (base / Path(path).expanduser()).resolve()
    if root.is_file():
        raise UserError(f"--workspace {path} is a file. Name a directory.")
    return root


def _create_snapshot(root: Path) -> Path:
    """Link the records of a workspace that cannot be written into a directory that can, in the user's cache."""
    from platformdirs import user_cache_path

    snapshot = user_cache_path("gaitbench") / "snapshots" / compute_hash(str(root))
    for name in RECORD_DIRECTORIES:
        shutil.rmtree(snapshot / name, ignore_errors=True)
        for source in (root / name).rglob("*.*"):
            if source.is_file():
                link = snapshot / source.relative_to(root)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source)
    write_bytes(snapshot / METADATA_FILE, (root / METADATA_FILE).read_bytes())
    return snapshot


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """Open the workspace at `path`, which need not exist yet, and migrate it if its format is older."""
        workspace = cls(_resolve_root(path))
        if workspace._is_outdated():
            with workspace.acquire_write_lock(MIGRATION_LOCK_TIMEOUT_S):
                if workspace._is_outdated():
                    migrate_to_format_2(workspace.root)
        return workspace

    @classmethod
    def open_existing(cls, path: str | Path) -> Self:
        """Open a workspace to view its results. One that cannot be written is viewed through a snapshot."""
        root = _resolve_root(path)
        if not (root / METADATA_FILE).exists():
            raise UserError(f"There are no results in {path}. Run `gaitbench search` first, or set --workspace.")
        try:
            return cls.open(root if os.access(root, os.W_OK) else _create_snapshot(root))
        except WorkspaceLockedError:  # An earlier release is writing to it.
            return cls.open(_create_snapshot(root))

    def _is_outdated(self) -> bool:
        path = self.root / METADATA_FILE
        return path.exists() and read_versioned(path, FORMAT)["format"] < FORMAT

    @contextmanager
    def acquire_write_lock(self, timeout_s: float = 0) -> Iterator[None]:
        """Create the workspace if necessary, and lock it. The lock is released when the process ends."""
        from filelock import FileLock, Timeout

        self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / ".lock")
        try:
            lock.acquire(timeout=timeout_s)
        except Timeout:
            message = f"Another command is running in {self.root}. Wait for it, or set --workspace."
            raise WorkspaceLockedError(message) from None
        try:
            if not (self.root / METADATA_FILE).exists():
                write_json(self.root / METADATA_FILE, {"format": FORMAT, "id": uuid.uuid4().hex})
            yield
        finally:
            lock.release()

    @property
    def id(self) -> str:
        """Distinguishes this workspace's runs from others' on a shared MLflow server."""
        return str(read_json(self.root / METADATA_FILE)["id"])

    @property
    def cache_directory(self) -> Path:
        return self.root / "cache"

    @property
    def mlflow_database_path(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def mlflow_artifact_directory(self) -> Path:
        return self.root / "mlflow-artifacts"

    @property
    def report_path(self) -> Path:
        return self.root / "report.html"

    @property
    def contact_sheet_path(self) -> Path:
        return self.root / "contact-sheet.png"

    def get_score_cache_path(self, key: str, suffix: str) -> Path:
        """Return the path of a derived file, which may be deleted at any time."""
        return self.cache_directory / "scores" / f"{key}{suffix}"

    def _read_records(self, pattern: str) -> list[Any]:
        return [read_json(path) for path in sorted(self.root.glob(pattern))]

    def get_input_path(self, name: str) -> Path:
        return self.root / "inputs" / f"{name}.json"

    def read_input(self, name: str) -> Any:
        """Return the record that `save_input` stored under `name`, or None if there is none."""
        path = self.get_input_path(name)
        return read_json(path) if path.exists() else None

    def save_input(self, name: str, content: Mapping[str, Any]) -> None:
        """Store one of the records that `store.inputs` defines."""
        write_json(self.get_input_path(name), content)

    def list_experiments(self) -> list[ExperimentKey]:
        return list(map(ExperimentKey.from_dict, self._read_records("experiments/[!.]*.json")))

    def save_experiment(self, experiment: ExperimentKey) -> None:
        write_json(self.root / "experiments" / f"{experiment.id}.json", experiment.to_dict())

    def list_studies(self) -> list[Study]:
        return list(map(Study.from_dict, self._read_records("studies/*/study.json")))

    def save_study(self, study: Study) -> None:
        write_json(self.root / "studies" / study.id / "study.json", study.to_dict())

    def get_validation_scores_path(self, study: Study, trial_number: int) -> Path:
        return self.root / "studies" / study.id / f"validation-{trial_number:06}.npz"

    def count_trials(self, study: Study) -> int:
        return len(list(self.root.glob(f"studies/{study.id}/trial-*.json")))

    def list_trials(self, study: Study) -> list[Trial]:
        return list(map(Trial.from_dict, self._read_records(f"studies/{study.id}/trial-*.json")))

    def save_trial(self, study: Study, trial: Trial) -> None:
        write_json(self.root / "studies" / study.id / f"trial-{trial.number:06}.json", trial.to_dict())

    def list_audits(self) -> list[AuditRecord]:
        """Return the audits, oldest first."""
        return list(map(AuditRecord.from_dict, self._read_records("audits/[0-9]*.json")))

    def save_audit(self, audit: AuditRecord, predictions: Mapping[str, bytes]) -> None:
        """Store `audit`, and the Parquet content in `predictions` under each check's name."""
        for check_name, content in predictions.items():
            write_bytes(self.root / "audits" / f"{audit.created_at_ns}-{check_name.replace(' ', '-')}.parquet", content)
        write_json(self.root / "audits" / f"{audit.created_at_ns}.json", audit.to_dict())

    def _get_test_directory(self, number: int) -> Path:
        return self.root / "tests" / f"{number:06}"

    def get_bundle_directory(self, result: TestResult) -> Path:
        return self._get_test_directory(result.number) / "bundle"

    def get_predictions_path(self, result: TestResult) -> Path:
        return self._get_test_directory(result.number) / "predictions.parquet"

    def get_calibration_scores_path(self, result: TestResult) -> Path:
        return self._get_test_directory(result.number) / "calibration.npz"

    def read_bundle_metadata(self, result: TestResult) -> dict[str, Any]:
        return read_json(self.get_bundle_directory(result) / "bundle.json")

    def read_attention_example(self, result: TestResult) -> dict[str, Any] | None:
        """Return `db`, `weights` and `velocity_mps` of one test clip, if the model has attention over frames."""
        path = self._get_test_directory(result.number) / "attention.json"
        return read_json(path) if path.exists() else None

    def list_test_results(self) -> list[TestResult]:
        """Return the test results, oldest first."""
        return list(map(TestResult.from_dict, self._read_records("tests/[0-9]*/test.json")))

    def get_next_test_number(self) -> int:
        return 1 + max((int(path.name) for path in self.root.glob("tests/" + 6 * "[0-9]")), default=0)

    def save_test_result(
        self,
        result: TestResult,
        predictions: bytes,
        bundle_files: Mapping[str, bytes],
        attention_example: Mapping[str, Any] | None,
        calibration_scores: bytes = b"",
    ) -> None:
        """Store `result` with its Parquet predictions and its bundle, all or nothing."""
        with write_atomically(self._get_test_directory(result.number)) as directory:
            write_json(directory / "test.json", result.to_dict())
            write_json(directory / "settings.json", result.settings)
            write_bytes(directory / "predictions.parquet", predictions)
            for name, content in bundle_files.items():
                write_bytes(directory / "bundle" / name, content)
            if calibration_scores:
                write_bytes(directory / "calibration.npz", calibration_scores)
            if attention_example:
                write_json(directory / "attention.json", attention_example)
