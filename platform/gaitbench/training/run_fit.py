"""What a worker does with a FitRequest."""

import re
import socket
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import Any

import numpy as np
import safetensors.torch
import torch

from gaitbench.radar.grid import Floats
from gaitbench.training import distributed
from gaitbench.training.bundle import Bundle
from gaitbench.training.calibration_fitting import Probe, fit_calibration
from gaitbench.training.classifier import Classifier
from gaitbench.training.clips import SpectrogramSet
from gaitbench.training.cross_fitting import cross_fit_probes
from gaitbench.training.device import DeviceConfig
from gaitbench.training.feature_cache import collect_new_features, load_feature_cache
from gaitbench.training.fit_record import OBJECTIVE, CurvePoint, FitRecord, FitStatus, ValidationScores
from gaitbench.training.fit_request import FitRequest, FitResult, RefitData, SpectrogramSetRef
from gaitbench.training.loop import STAGE_COUNT, DivergenceError, FitConfig, TimeLimitError, ValidationReport, fit_model
from gaitbench.training.match_scores import compute_distances
from gaitbench.training.validation import compute_person_accuracies

CALIBRATION_TIME_FRACTION = 0.3
"""The most of a refit's time limit that calibration may use."""
OUT_OF_MEMORY_PATTERN = "can't allocate memory|out of memory|low on memory"
"""In the messages of PyTorch and Ray."""
LATENCY_SAMPLE_COUNT = 7
FetchArrays = Callable[[list[Any]], Sequence[Floats]]


def _fetch_set(reference: SpectrogramSetRef, fetch: FetchArrays) -> SpectrogramSet:
    return SpectrogramSet(fetch(list(reference.handles)), np.array(reference.labels, np.int64))


def _cross_validate(request: FitRequest, fetch: FetchArrays) -> Iterator[ValidationReport]:
    """Stages are numbered through all splits. A split's last stage covers all splits so far."""
    config = replace(request.config, time_limit_s=request.config.time_limit_s / len(request.validation_splits))
    final_metrics, final_scores = [], []
    for index, (training, validation) in enumerate(request.validation_splits):
        for report in fit_model(config, _fetch_set(training, fetch), _fetch_set(validation, fetch)):
            metrics, scores = report.metrics, report.scores
            if report.stage == STAGE_COUNT and scores:
                final_scores.append(scores)
                scores = ValidationScores(*map(np.concatenate, zip(*final_scores, strict=True)))
                final_metrics.append(metrics)
                metrics = {name: fmean(split_metrics[name] for split_metrics in final_metrics) for name in metrics}
            yield replace(report, stage=index * STAGE_COUNT + report.stage, metrics=metrics, scores=scores)


def _calibrate_refit(request: FitRequest, fetch: FetchArrays) -> tuple[list[Probe], FitConfig]:
    """Return the scores to calibrate on, and the refit's configuration with the time that remains."""
    config, start_time = request.config, time.monotonic()
    calibration_config = replace(config, time_limit_s=config.time_limit_s * CALIBRATION_TIME_FRACTION)
    training, validation = (_fetch_set(reference, fetch) for reference in request.validation_splits[0])
    probes = cross_fit_probes(calibration_config, training, validation)
    remaining_s = config.time_limit_s - (time.monotonic() - start_time)
    return probes, replace(config, time_limit_s=max(remaining_s, config.time_limit_s * (1 - CALIBRATION_TIME_FRACTION)))


def _measure_latency_ms(classifier: Classifier, clip: torch.Tensor) -> float:
    durations_s = []
    if hasattr(classifier.network, "feature_cache"):
        classifier.network.feature_cache = None  # type: ignore[assignment]
    for _ in range(LATENCY_SAMPLE_COUNT):
        start_time = time.perf_counter()
        classifier.network(classifier.make_network_input(clip)).cpu()
        durations_s.append(time.perf_counter() - start_time)
    return 1000 * median(durations_s)


def _compute_attention_example(classifier: Classifier, clip: torch.Tensor, data: RefitData) -> dict[str, Any] | None:
    if not hasattr(classifier.network, "attention_over_frames"):
        return None
    weights = classifier.network.attention_over_frames(classifier.make_network_input(clip))[0]  # type: ignore[operator]
    if not weights.any():
        return None
    db = clip[0] * classifier.preprocessing.std + classifier.preprocessing.mean
    velocity_mps = data.metadata.grid.velocity_mps
    return {
        "db": db.double().round(decimals=1).tolist(),
        "weights": weights.tolist(),
        "velocity_mps": [velocity_mps[0], velocity_mps[-1]],
    }


def _compute_test_distances(classifier: Classifier, spectrograms: Sequence[Floats], embeddings: Floats) -> Floats:
    assert classifier.gallery
    clip_counts = [len(classifier.clip_spec.get_start_frames(len(spectrogram))) for spectrogram in spectrograms]
    by_recording = np.split(embeddings, np.cumsum(clip_counts)[:-1])
    distances = [compute_distances(part, classifier.gallery.centroids.numpy()) for part in by_recording]
    return np.repeat(distances, clip_counts, axis=0)


@torch.no_grad()
def _evaluate_on_test_set(
    record: FitRecord, classifier: Classifier, probes: list[Probe], data: RefitData, fetch: FetchArrays
) -> FitResult:
    spectrograms = fetch(list(data.test_handles))
    if data.enrollment:
        classifier = classifier.enroll_people(_fetch_set(data.enrollment, fetch), replace_gallery=True)
    test_scores = classifier.score_clips(spectrograms)
    if not all(np.isfinite(scores).all() for scores in test_scores):
        raise DivergenceError("the refit's outputs are not finite; try a lower learning_rate")
    device = replace(DeviceConfig.detect(), bf16=False)
    clips = classifier.make_dataset(SpectrogramSet(spectrograms[:1], np.zeros(1, np.int64)), device)
    middle_clip = clips.gather_clips(clips.start_indices[len(clips.start_indices) // 2][None])
    calibration, no_embeddings = fit_calibration(probes, "distance") if probes else [], np.empty((0, 0), np.float32)
    return FitResult(
        record=record,
        probes=[replace(probe, embeddings=no_embeddings, centroids=no_embeddings) for probe in probes],
        test_scores=test_scores._replace(embeddings=test_scores.embeddings[:, :0]),  # The driver stores none.
        test_distances=_compute_test_distances(classifier, spectrograms, test_scores.embeddings)
        if data.enrollment
        else None,
        bundle_files=Bundle(classifier, data.metadata, calibration).serialize(),
        attention_example=_compute_attention_example(classifier, middle_clip, data),
        latency_ms=_measure_latency_ms(classifier, middle_clip),
    )


def classify_error(error: Exception) -> tuple[FitStatus, str]:
    """Return the status and the message of a fit that raised `error`."""
    if isinstance(error, DivergenceError):
        return "diverged", str(error)
    if isinstance(error, TimeLimitError):
        return "too-slow", str(error)
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or re.search(OUT_OF_MEMORY_PATTERN, str(error)):
        return "out-of-memory", f"{str(error)[:300]}; try a smaller batch_size or network"
    return "failed", "".join(traceback.format_exception(error))


def _train_and_evaluate(request: FitRequest, fetch: FetchArrays) -> FitResult:
    hosts = ", ".join(dict.fromkeys(distributed.all_gather_object(socket.gethostname())))
    device = str(DeviceConfig.detect())
    record = FitRecord(status="completed", started_at=time.time(), duration_s=0.0, device=device, host=hosts)
    start_time, data = time.monotonic(), request.refit_data
    try:
        if data:
            probes, config = _calibrate_refit(request, fetch) if request.validation_splits else ([], request.config)
            start_time = time.monotonic()  # A refit's duration excludes its calibration.
            reports = fit_model(config, _fetch_set(data.training, fetch))
        else:
            reports = _cross_validate(request, fetch)
        for report in reports:
            point = CurvePoint(stage=report.stage, elapsed_s=time.monotonic() - start_time, metrics=report.metrics)
            record = replace(
                record,
                curve=(*record.curve, point),
                duration_s=point.elapsed_s,
                completed_fraction=report.completed_fraction,
                parameter_count=report.classifier.parameter_count,
            )
            threshold = request.pruning_thresholds.get(point.stage)
            if threshold is not None and point.metrics[OBJECTIVE] < threshold:
                return FitResult(record=replace(record, status="stopped"))
        if data:
            return _evaluate_on_test_set(record, report.classifier, probes, data, fetch)
        assert report.scores
        record = replace(record, person_accuracies=compute_person_accuracies(report.scores))
        return FitResult(record=record, validation_scores=report.scores)
    except Exception as error:
        if distributed.get_world_size() > 1 and not isinstance(error, DivergenceError | TimeLimitError):
            raise  # The other workers may be blocked in a collective, so the executor has to restart them all.
        status, message = classify_error(error)
        return FitResult(record=replace(record, status=status, error=message, duration_s=time.monotonic() - start_time))


def run_fit(request: FitRequest, fetch: FetchArrays) -> FitResult:
    """Train as `request` says. A failure in training is a result, and is not raised.

    Args:
        request: A trial or a refit, with its data.
        fetch: Returns the arrays for a list of the request's handles.
    """
    if request.weights_handle is None:
        return _train_and_evaluate(request, fetch)
    weights = safetensors.torch.load(fetch([request.weights_handle])[0].tobytes())
    initial_cache = load_feature_cache(request.cached_features, fetch)
    cache = dict(initial_cache)
    config = replace(request.config, pretrained_weights=weights, feature_cache=cache)
    result = _train_and_evaluate(replace(request, config=config), fetch)
    return replace(result, new_features=collect_new_features(cache, initial_cache))
