"""The training loop, which trials, refits and `gaitbench train` all run."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaitbench.models.custom import ModelReference
from gaitbench.models.imagenet import FeatureCache
from gaitbench.models.registry import get_builtin_models, get_model
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.training import distributed
from gaitbench.training.augment import augment_clips
from gaitbench.training.classifier import Classifier
from gaitbench.training.clips import ClipDataset, Preprocessing, SpectrogramSet
from gaitbench.training.cuda_graph import CudaGraphStep, StepState
from gaitbench.training.device import DeviceConfig
from gaitbench.training.fit_record import ValidationScores
from gaitbench.training.gallery import Gallery
from gaitbench.training.hyperparameters import TrainingHyperparameters, set_learning_rate
from gaitbench.training.losses import TrainingLoss
from gaitbench.training.sampling import BalancedSampler
from gaitbench.training.validation import validate_classifier

# Increment this when a change in this package alters the result of a fit with the same data, settings and seed by more
# than rounding error: sampling, preprocessing, augmentation, the loss, an optimiser, the schedule, the gallery or a
# validation metric. Stored trials are comparable only within one version. A model's changes use `ModelSpec.version`.
# Update `get_training_version` too. Version 2 gave every person the same weight.
TRAINING_VERSION = 2

STAGE_COUNT = 8
CLOSED_FORM_CLIP_COUNT = 6000
"""The approximate maximum number of clips that a closed-form model is fitted to."""
GALLERY_CLIP_COUNT = 4000
"""The approximate maximum number of clips that a gallery is fitted to."""
RELATIVE_INFERENCE_COST = 0.4
"""The time to score a clip divided by the time to train on it, at the same precision."""


def get_training_version(is_balanced: bool) -> int:
    """Return the last `TRAINING_VERSION` in which the result of a fit changed.

    Args:
        is_balanced: Whether, within each training and validation set, all people have the same spectrogram lengths.
    """
    return 1 if is_balanced else TRAINING_VERSION


class DivergenceError(Exception):
    """The loss or the network's outputs are not finite."""


class TimeLimitError(Exception):
    """Evaluation would take more than half of the fit's time limit."""


@dataclass(frozen=True)
class FitConfig:
    """The configuration of one fit.

    Attributes:
        model: The model to train.
        settings: The model's settings and the training hyperparameters, by name.
        person_count: The number of classes.
        clip_spec: The clip length and hop.
        seed: The seed for initialisation, batch sampling, augmentation and dropout.
        time_limit_s: If the epochs would take longer, the learning rate schedule is compressed to end by this time.
        abort_if_too_slow: Whether to raise `TimeLimitError` when evaluation would take most of `time_limit_s`.
        test_clip_count: The number of clips that the caller will score after the fit, within `time_limit_s`.
        pretrained_weights: The weights that a pretrained model starts from.
        feature_cache: A frozen network reads its features from this dictionary, and adds those that are missing.
    """

    model: ModelReference
    settings: Mapping[str, Any]
    person_count: int
    clip_spec: ClipSpec
    seed: int = 0
    time_limit_s: float = math.inf
    abort_if_too_slow: bool = False
    test_clip_count: int = 0
    pretrained_weights: Mapping[str, Tensor] | None = None
    feature_cache: FeatureCache | None = None


@dataclass(frozen=True)
class ValidationReport:
    """The state of a fit at the end of a stage, which is one of `STAGE_COUNT` equal intervals of the schedule.

    Attributes:
        stage: The stage, from 1. A short fit can skip any stage except the last.
        classifier: The classifier, whose network later stages update in place.
        completed_fraction: The number of completed steps divided by the number that the settings specify.
        metrics: The training and validation metrics, by name.
        scores: The scores of the validation clips, if there are any. Before the last stage, those of a subsample.
    """

    stage: int
    classifier: Classifier
    completed_fraction: float
    metrics: dict[str, float]
    scores: ValidationScores | None


def _create_classifier(config: FitConfig, training_set: SpectrogramSet) -> Classifier:
    preprocessing = Preprocessing.fit(training_set, TrainingHyperparameters.from_settings(config.settings))
    torch.manual_seed(config.seed)
    classifier = Classifier.create_untrained(
        model=config.model,
        settings=config.settings,
        person_count=config.person_count,
        clip_spec=config.clip_spec,
        preprocessing=preprocessing,
    )
    if get_model(config.model).pretrained:
        if config.pretrained_weights is None:
            raise ValueError(f"{config.model} requires pretrained_weights")
        network: Any = classifier.network
        network.load_pretrained(config.pretrained_weights)
        network.feature_cache = config.feature_cache if network.closed_form else None
    return classifier


def fit_model(
    config: FitConfig, training_set: SpectrogramSet, validation_set: SpectrogramSet | None = None
) -> Iterator[ValidationReport]:
    """Train a model, and yield a report after each stage. To stop early, stop iterating.

    Args:
        config: The model, its settings and the time limit.
        training_set: The data to fit the preprocessing, the network and the gallery to.
        validation_set: The data for the validation metrics, or None for a refit.

    Raises:
        DivergenceError: The loss or the embeddings are not finite.
        TimeLimitError: `config.abort_if_too_slow` is set and evaluation would take most of the time limit.
    """
    deadline = time.monotonic() + config.time_limit_s
    model_spec, classifier = get_model(config.model), _create_classifier(config, training_set)
    hyperparameters, device_config = classifier.hyperparameters, DeviceConfig.detect()
    is_closed_form = getattr(classifier.network, "closed_form", False)
    if is_closed_form:
        device_config = replace(device_config, bf16=False)
    device, world_size = device_config.device, distributed.get_world_size()
    network = device_config.place_network(classifier.network)
    dataset = classifier.make_dataset(training_set, device_config)
    validation_dataset = classifier.make_dataset(validation_set, device_config) if validation_set else None
    by_gallery = hyperparameters.scoring == "gallery"
    needs_gallery = by_gallery or not validation_set  # A refit needs one for impostor rejection and enrolment.
    gallery_indices = (
        dataset.subsample_start_indices(GALLERY_CLIP_COUNT) if needs_gallery else dataset.start_indices[:0]
    )

    if is_closed_form:
        # A model's `fit` takes no sample weights, so the clips of people with less data are repeated.
        subsample = dataset.subsample_start_indices(CLOSED_FORM_CLIP_COUNT)
        fit_indices = BalancedSampler(subsample, dataset.labels).sample_mean_count()
        with device_config.inference_precision():
            clips = classifier.make_network_input(dataset.gather_clips(fit_indices))
            network.fit(clips, dataset.labels[fit_indices])  # type: ignore[operator]
        classifier = _attach_gallery(classifier, dataset, gallery_indices, device_config, by_gallery=by_gallery)
        validation_metrics, scores = validate_classifier(classifier, validation_dataset, device_config, is_final=True)
        if not all(map(math.isfinite, validation_metrics.values())):
            raise DivergenceError("the validation loss is not finite")
        yield ValidationReport(STAGE_COUNT, classifier, 1.0, validation_metrics, scores)
        return

    crop_frame_count = config.clip_spec.frame_count
    if hyperparameters.crop_s and model_spec.any_length:
        requested_frame_count = round(hyperparameters.crop_s * config.clip_spec.frame_rate_hz)
        crop_frame_count = max(dataset.frame_stride, min(requested_frame_count, int(dataset.lengths.min())))
    crop_sampler = BalancedSampler(dataset.get_crop_start_indices(crop_frame_count), dataset.labels)
    batch_size = max(hyperparameters.batch_size, 2 * world_size)
    final_clip_count = len(gallery_indices) + (len(validation_dataset.start_indices) if validation_dataset else 0)
    # Test clips are scored in fp32, which costs about as much as training on them.
    evaluation_cost_clips = RELATIVE_INFERENCE_COST * final_clip_count + config.test_clip_count
    epoch_size = hyperparameters.get_epoch_size(len(dataset.start_indices))
    schedule = _ScheduleProgress(
        total_steps=math.ceil(hyperparameters.epochs * epoch_size / batch_size),
        deadline=deadline,
        evaluation_cost_steps=evaluation_cost_clips * config.clip_spec.frame_count / crop_frame_count / batch_size,
        abort_if_too_slow=config.abort_if_too_slow,
    )
    # A custom model may branch on its input or use Python's random numbers, and a graph would capture one outcome.
    use_cuda_graph = device_config.use_cuda_graphs and world_size == 1 and config.model in get_builtin_models()
    output_weight = classifier.output_layer.weight if classifier.output_layer else None
    optimizer = hyperparameters.make_optimizer(network.parameters(), device if use_cuda_graph else None, output_weight)
    compute_loss = distributed.wrap_ddp(TrainingLoss(network, hyperparameters))
    loss_sum = torch.zeros((), device=device)
    generator = torch.Generator(device).manual_seed(config.seed)  # All workers sample the same batches.
    torch.manual_seed(config.seed + distributed.get_rank())  # Each worker samples different dropout masks.

    def train_step() -> None:
        start_indices = crop_sampler.sample_randomly(batch_size, generator)
        clips = augment_clips(dataset.gather_clips(start_indices, crop_frame_count), hyperparameters, generator)
        labels = distributed.shard_tensor(dataset.labels[start_indices])
        with device_config.autocast():
            loss = compute_loss(classifier.make_network_input(distributed.shard_tensor(clips)), labels)
        loss = loss * (len(labels) * world_size / batch_size)  # The workers' shards may differ in size.
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss_sum.add_(loss.detach())

    step_state = StepState(network, optimizer, loss_sum, generator)
    run_step = CudaGraphStep(train_step, step_state) if use_cuda_graph else train_step
    while schedule.stage < STAGE_COUNT:
        network.train()
        loss_sum.zero_()
        start_stage, start_step = schedule.stage, schedule.step
        while schedule.stage == start_stage:
            set_learning_rate(optimizer, hyperparameters.get_learning_rate(schedule.fraction, schedule.step))
            run_step()
            schedule.advance_step()
        is_final = schedule.stage == STAGE_COUNT
        if is_final:
            classifier = _attach_gallery(classifier, dataset, gallery_indices, device_config, by_gallery=by_gallery)
        validation_metrics, scores = validate_classifier(
            classifier, validation_dataset, device_config, is_final=is_final
        )
        stage_metrics = {
            "epoch": schedule.step * batch_size / epoch_size,
            "train_loss": float(np.mean(distributed.all_gather_object(loss_sum.item()))) / (schedule.step - start_step),
            **validation_metrics,
        }
        if not all(map(math.isfinite, stage_metrics.values())):
            raise DivergenceError(f"the loss is not finite after {schedule.step} steps; try a lower learning_rate")
        yield ValidationReport(schedule.stage, classifier, schedule.step / schedule.total_steps, stage_metrics, scores)


@dataclass(kw_only=True)
class _ScheduleProgress:
    """The position in the schedule: the larger of the completed fractions of the steps and of the available time.

    Attributes:
        total_steps: The number of steps that the settings specify.
        deadline: The `time.monotonic()` value by which training and evaluation must end.
        evaluation_cost_steps: The duration of the evaluation after the last step, in training steps.
        abort_if_too_slow: Whether to raise `TimeLimitError` when that evaluation would take most of the time.
        step: The number of completed steps.
        fraction: The position, from 0 to 1.
        start_time: The time at which the first step ended.
    """

    total_steps: int
    deadline: float
    evaluation_cost_steps: float
    abort_if_too_slow: bool
    step: int = 0
    fraction: float = 0.0
    start_time: float = 0.0

    @property
    def stage(self) -> int:
        """The number of completed stages."""
        return int(self.fraction * STAGE_COUNT)

    def advance_step(self) -> None:
        self.step += 1
        fraction, now = self.step / self.total_steps, time.monotonic()
        if self.step == 1:  # The first step includes warm-up costs, so it is excluded from the timing.
            self.start_time = now
        elif self.deadline < math.inf:
            fraction = max(fraction, self._compute_time_fraction(now))
        self.fraction = min(1.0, max(self.fraction, fraction))

    def _compute_time_fraction(self, now: float) -> float:
        elapsed_s, available_s = now - self.start_time, self.deadline - self.start_time
        evaluation_s = self.evaluation_cost_steps * elapsed_s / (self.step - 1)
        should_abort = self.abort_if_too_slow and evaluation_s > available_s / 2 and elapsed_s > available_s / 10
        time_fraction = elapsed_s / max(available_s - evaluation_s, available_s / 3, 1e-3)
        # All workers use the values of rank 0, so that they run the same number of steps.
        time_fraction, should_abort = distributed.all_gather_object((time_fraction, should_abort))[0]
        if should_abort:
            raise TimeLimitError(
                f"validation alone would take {evaluation_s:.0f} s of the trial's {max(available_s, 0):.0f} s"
            )
        return time_fraction


def _attach_gallery(
    classifier: Classifier,
    dataset: ClipDataset,
    start_indices: Tensor,
    device_config: DeviceConfig,
    *,
    by_gallery: bool,
) -> Classifier:
    """Return `classifier` with a gallery fitted to the clips at `start_indices`, or unchanged if there are none."""
    if len(start_indices) == 0:
        return classifier
    _, embeddings = classifier.run_inference(dataset, start_indices, device_config)
    if not embeddings.isfinite().all():
        raise DivergenceError("the embeddings are not finite; try a lower learning_rate")
    gallery = Gallery.fit(embeddings, dataset.labels[start_indices].cpu())
    return replace(classifier, gallery=gallery, by_gallery=by_gallery)
