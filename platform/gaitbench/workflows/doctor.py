"""`gaitbench doctor`: checks that a search could run, on every node, and stores nothing."""

import socket
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gaitbench.config.defaults import DEFAULT_MODELS
from gaitbench.config.distributions import get_initial_settings
from gaitbench.config.entries import ModelEntry, resolve_space
from gaitbench.config.options import RunOptions
from gaitbench.models.registry import get_model
from gaitbench.progress import Progress
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.reporting.tracking_uri import choose_tracking_uri, hide_password
from gaitbench.runtime.cluster import Cluster
from gaitbench.runtime.node_checks import Check, check_cluster, check_collective, check_nodes
from gaitbench.runtime.worker import ObjectStoreExecutor
from gaitbench.store.workspace import Workspace
from gaitbench.training.fit_request import FitRequest, SpectrogramSetRef
from gaitbench.training.loop import FitConfig

CLIP_SPEC = ClipSpec(3, 0.5, 20)
SPECTROGRAM_SHAPE = (70, 64)
PERSON_COUNT = 2
ONE_STEP_SETTINGS = {"epochs": 1, "batch_size": 4}
"""Each person's spectrogram holds two clips."""


def _build_requests(cluster: Cluster) -> list[FitRequest]:
    """Return, for each default model, one training step and a validation of its initial settings on noise."""
    noise = np.random.default_rng(0).normal(size=(PERSON_COUNT, *SPECTROGRAM_SHAPE)).astype(np.float32)
    data = SpectrogramSetRef(handles=list(map(ObjectStoreExecutor().put_array, noise)), labels=range(PERSON_COUNT))
    requests = []
    for model in DEFAULT_MODELS:
        if get_model(model).pretrained:  # Its weights would have to be downloaded.
            continue
        settings = get_initial_settings(resolve_space(ModelEntry(model=model), cluster.has_gpu)) | ONE_STEP_SETTINGS
        config = FitConfig(model=model, settings=settings, person_count=PERSON_COUNT, clip_spec=CLIP_SPEC)
        requests.append(
            FitRequest(kind="trial", study_id=model, number=1, config=config, validation_splits=[(data, data)])
        )
    return requests


def _run_check(name: str, subject: str, probe: Callable[[], object], remedy: str) -> Check:
    try:
        probe()
    except Exception as error:  # Each destination's client has its own exceptions.
        detail = hide_password(" ".join(str(error).split()))[:300]
        return Check(node=socket.gethostname(), check=name, passed=False, detail=detail, remedy=remedy)
    return Check(node=socket.gethostname(), check=name, passed=True, detail=hide_password(subject))


def _write_temporary_file(directory: Path) -> None:
    """Write to `directory`, or if it does not exist yet, to where it would be created."""
    existing_path = next(path for path in (directory, *directory.parents) if path.exists())
    with tempfile.TemporaryFile(dir=existing_path, buffering=0) as file:
        file.write(b"0")


def _query_tracking_server(uri: str) -> None:
    from gaitbench.reporting.mlflow_experiment import MlflowClient  # type: ignore[attr-defined]  # It sets the timeouts.

    MlflowClient(uri).search_experiments(max_results=1)


def _check_destinations(options: RunOptions, tracking_uri: str | None) -> list[Check]:
    workspace = Workspace(Path(options.workspace).expanduser().resolve())
    remedy = "Free some disk space, or pass a --workspace that you may write to."
    checks = [_run_check("workspace", str(workspace.root), lambda: _write_temporary_file(workspace.root), remedy)]
    if uri := options.storage:
        from gaitbench.store.remote import RemoteStorage

        remedy = "Check that the directory is mounted or the bucket exists, and that this machine may write to it."
        checks.append(_run_check("storage", uri, lambda: RemoteStorage(uri, workspace).check_writable(), remedy))
    if tracking_uri:
        remedy = "Check that the server runs, and MLFLOW_TRACKING_TOKEN or MLFLOW_TRACKING_USERNAME and its password."
        checks.append(_run_check("tracking server", tracking_uri, lambda: _query_tracking_server(tracking_uri), remedy))
    return checks


def run_checks(options: RunOptions, progress: Progress) -> list[Check]:
    """Check the cluster, each of its nodes and GPUs, and the destinations of the results that `options` name."""
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        cluster = Cluster(options.address, stack, progress)
        checks = [check_cluster(cluster)]  # It changes HOME while Ray starts, which would hide S3's credentials.
        destinations = pool.submit(_check_destinations, options, choose_tracking_uri(options.tracking_uri, progress))
        if checks[0].passed:
            requests = _build_requests(cluster)
            progress.update("Checking", 0, 2, "each node")
            checks += check_nodes(cluster, requests)
            if all(check.passed for check in checks):  # Otherwise the collective would fail for the same cause.
                progress.update("Checking", 1, 2, "a collective")
                checks += check_collective(cluster, requests[0])
        return checks + destinations.result()
