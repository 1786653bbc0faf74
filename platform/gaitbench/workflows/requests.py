"""Gives each request the spectrograms that it may see."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gaitbench.config.search_space import WINDOW_SIZE
from gaitbench.data.cache import DEFAULT_WINDOW_SIZE
from gaitbench.data.protocols import Segment
from gaitbench.data.recording import Recording
from gaitbench.models.registry import get_model
from gaitbench.progress import LOGGING_PROGRESS, Progress
from gaitbench.runtime.executor import Executor
from gaitbench.store.predictions import ClipInfo
from gaitbench.training.bundle import DatasetMetadata
from gaitbench.training.feature_cache import FeatureBatch
from gaitbench.training.fit_request import FitRequest, FitResult, RefitData, SpectrogramSetRef
from gaitbench.workflows.planning import StudyPlan
from gaitbench.workflows.pretrained import load_pretrained_weights

MAX_CACHED_FEATURE_BYTES = 2**30


def list_test_clips(plan: StudyPlan) -> list[ClipInfo]:
    """Return the test clips in the order in which a refit scores them."""
    return [
        ClipInfo(
            recording_name=plan.recordings[segment.recording_id].file,
            recording_id=segment.recording_id,
            start_s=float((segment.start + start) / plan.clip_spec.frame_rate_hz),
            person=segment.person,
            group=plan.recordings[segment.recording_id].group,
        )
        for segment in plan.split.test
        for start in plan.clip_spec.get_start_frames(segment.stop - segment.start)
    ]


def _find_common_read_options(recordings: Iterable[Recording]) -> dict[str, dict[str, Any]]:
    """Return, by file suffix, the read options on which all recordings of that format agree."""
    common: dict[str, dict[str, Any]] = {}
    for recording in recordings:
        suffix, options = Path(recording.file).suffix.lower(), recording.options.to_dict()
        common[suffix] = {
            name: value for name, value in common.get(suffix, options).items() if options.get(name) == value
        }
    return common


class RequestBuilder:
    """Each segment is handed to an executor once, whichever models, folds and cohorts use it.

    Args:
        progress: Receives a note if pretrained weights have to be downloaded.
    """

    def __init__(self, progress: Progress = LOGGING_PROGRESS) -> None:
        self._progress = progress
        self._handles: dict[tuple[object, ...], Any] = {}
        self._features_by_model: dict[object, list[FeatureBatch]] = defaultdict(list)
        self._feature_byte_count = 0

    def cache_features(self, request: FitRequest, result: FitResult, executor: Executor) -> None:
        """Keep the frozen features that a fit has computed, for the later requests of its model."""
        batches = self._features_by_model[request.config.model]
        for batch in result.new_features:
            is_new = all(batch.keys != known.keys for known in batches[len(request.cached_features) :])
            if is_new and self._feature_byte_count + batch.features.nbytes <= MAX_CACHED_FEATURE_BYTES:
                self._feature_byte_count += batch.features.nbytes
                batches.append(batch._replace(features=executor.put_array(batch.features)))

    def _attach_pretrained_state(self, request: FitRequest, executor: Executor) -> FitRequest:
        model = get_model(request.config.model)
        if not model.pretrained:
            return request
        key = (model.pretrained,)
        if key not in self._handles:
            content: Any = np.frombuffer(load_pretrained_weights(model, self._progress), np.uint8)
            self._handles[key] = executor.put_array(content)
        features = tuple(self._features_by_model[request.config.model])
        return replace(request, weights_handle=self._handles[key], cached_features=features)

    def _put_segments(
        self, plan: StudyPlan, segments: list[Segment], window_size: int, executor: Executor
    ) -> SpectrogramSetRef:
        handles, grid_id = [], hash(plan.spectrograms.grid)
        for segment in segments:
            key = segment.recording_id, segment.start, segment.stop, window_size, grid_id, plan.is_motion_removed
            if key not in self._handles:
                spectrogram = plan.spectrograms.load(plan.recordings[segment.recording_id], window_size)
                frames = spectrogram[segment.start : segment.stop]
                if plan.is_motion_removed:
                    frames = frames.mean(0, keepdims=True).repeat(len(frames), axis=0)
                self._handles[key] = executor.put_array(frames)
            handles.append(self._handles[key])
        # Under open-set, the trained people and the tested people each have labels from 0.
        groups = plan.split.tested_people, plan.split.trained_people
        labels = {person: label for people in groups for label, person in enumerate(people)}
        return SpectrogramSetRef(handles=handles, labels=[labels[segment.person] for segment in segments])

    def attach_data(self, request: FitRequest, plan: StudyPlan, executor: Executor) -> FitRequest:
        """Return `request` with its data. A trial gets the validation splits alone."""
        request = self._attach_pretrained_state(request, executor)
        split, benchmark = plan.split, plan.experiment.benchmark
        window_size = request.config.settings.get(WINDOW_SIZE, DEFAULT_WINDOW_SIZE)

        def put_segments(segments: list[Segment]) -> SpectrogramSetRef:
            return self._put_segments(plan, segments, window_size, executor)

        validations = split.validations if request.kind == "trial" else split.validations[:1]
        request = replace(
            request, validation_splits=[(put_segments(v.train), put_segments(v.valid)) for v in validations]
        )
        if request.kind == "trial":
            return request
        metadata = DatasetMetadata(
            people=tuple(split.tested_people),
            grid=plan.spectrograms.grid,
            read_options=_find_common_read_options(plan.recordings.values()),
            simulated=benchmark.simulated,
            leaky=benchmark.leaky,
            training_fingerprints=plan.training_fingerprints,
        )
        data = RefitData(
            training=put_segments(split.refit),
            test_handles=put_segments(split.test).handles,
            enrollment=put_segments(split.enrollment) if split.enrollment else None,
            metadata=metadata,
        )
        return replace(
            request, config=replace(request.config, test_clip_count=len(list_test_clips(plan))), refit_data=data
        )
