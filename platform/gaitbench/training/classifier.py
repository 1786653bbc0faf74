"""A network with its preprocessing and gallery, which maps spectrograms to scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gaitbench.models.custom import ModelReference
from gaitbench.models.registry import Shape, get_builtin_models, get_model, has_hook
from gaitbench.models.torso import append_torso_view
from gaitbench.models.whitened_cosine import LOGITS_PER_COSINE
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import Floats
from gaitbench.training import distributed
from gaitbench.training.clips import ClipDataset, Preprocessing, SpectrogramSet
from gaitbench.training.device import DeviceConfig
from gaitbench.training.gallery import Gallery
from gaitbench.training.hyperparameters import TrainingHyperparameters
from gaitbench.training.losses import convert_to_cosine

MAX_BATCH_ELEMENTS = {"cpu": 2**18, "cuda": 2**24}
"""The number of input elements per inference batch, by device type."""


class ClipScores(NamedTuple):
    """A classifier's outputs.

    Attributes:
        log_probabilities: [clips, people].
        similarities: [clips, people]. Without a gallery, it has no columns.
        embeddings: Whitened by the gallery, [clips, components]. Without a gallery, it has no columns.
    """

    log_probabilities: Floats
    similarities: Floats
    embeddings: Floats


@dataclass(frozen=True, kw_only=True)
class Classifier:
    """A network and the configuration that is required to apply it to spectrograms.

    Attributes:
        model: The model from which `network` was built.
        settings: The trial's settings.
        person_count: The number of the network's output classes, which excludes people enrolled later.
        clip_spec: The clip length and hop.
        preprocessing: The transform from a spectrogram to the network's input.
        network: Maps clips [batch, frames, rows] to logits [batch, person_count].
        gallery: The enrolled people, if a gallery has been fitted.
        by_gallery: Whether probabilities are computed from gallery similarities instead of the network's logits.
        uses_embed_hook: Whether the embeddings come from the network's `embed` method.
    """

    model: ModelReference
    settings: Mapping[str, Any]
    person_count: int
    clip_spec: ClipSpec
    preprocessing: Preprocessing
    network: nn.Module
    gallery: Gallery | None = None
    by_gallery: bool = False
    uses_embed_hook: bool = False

    @classmethod
    def create_untrained(
        cls,
        *,
        model: ModelReference,
        settings: Mapping[str, Any],
        person_count: int,
        clip_spec: ClipSpec,
        preprocessing: Preprocessing,
    ) -> "Classifier":
        """Return a classifier with a newly initialised network. The arguments are the attributes of the same names."""
        hyperparameters = TrainingHyperparameters.from_settings(settings)
        row_count = preprocessing.velocity_bins * (2 if hyperparameters.torso_view else 1)
        shape = Shape(person_count, clip_spec.frame_count // preprocessing.frame_stride, row_count)
        network = get_model(model).build(shape, settings)
        if model in get_builtin_models():  # A custom model may call `view`, which fails on channels-last tensors.
            network.to(memory_format=torch.channels_last)
        if get_model(model).pretrained and network.closed_form:
            # It standardises each clip itself, so that its cached features do not depend on the training set.
            preprocessing = replace(preprocessing, standardize=False)
        classifier = cls(
            model=model,
            settings=settings,
            person_count=person_count,
            clip_spec=clip_spec,
            preprocessing=preprocessing,
            network=network,
            uses_embed_hook=has_hook(type(network), "embed"),
        )
        if hyperparameters.loss in ("arcface", "cosface") and not has_hook(type(network), "loss"):
            if classifier.output_layer is None:
                raise ValueError(f"the loss {hyperparameters.loss} requires an nn.Linear with one output per person")
            convert_to_cosine(classifier.output_layer)
        return classifier

    @cached_property
    def hyperparameters(self) -> TrainingHyperparameters:
        return TrainingHyperparameters.from_settings(self.settings)

    @property
    def output_layer(self) -> nn.Linear | None:
        """The network's last `nn.Linear` with `person_count` outputs."""
        layers = (module for module in reversed(list(self.network.modules())) if isinstance(module, nn.Linear))
        return next((layer for layer in layers if layer.out_features == self.person_count), None)

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.network.parameters())

    def make_dataset(self, spectrogram_set: SpectrogramSet, device_config: DeviceConfig) -> ClipDataset:
        """Preprocess `spectrogram_set`, and copy it to the device of `device_config`."""
        return ClipDataset(spectrogram_set, self.clip_spec, self.preprocessing, device_config)

    def make_network_input(self, clips: Tensor) -> Tensor:
        """Apply the setting `torso_view` to preprocessed `clips` [batch, frames, rows]."""
        return append_torso_view(clips) if self.hyperparameters.torso_view else clips

    def forward_with_embeddings(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits [batch, people] and embeddings [batch, features].

        The embeddings are the result of the network's `embed`, or else the input of `output_layer`, or else the logits.

        Args:
            clips: Preprocessed clips [batch, frames, rows].
        """
        clips, output_layer = self.make_network_input(clips), self.output_layer
        if self.uses_embed_hook:
            return self.network(clips).float(), self.network.embed(clips).float()  # type: ignore[operator]
        if output_layer is None:
            logits = self.network(clips).float()
            return logits, logits
        layer_inputs: list[Tensor] = []
        with output_layer.register_forward_pre_hook(lambda _, inputs: layer_inputs.append(inputs[0])):
            logits = self.network(clips).float()
        if layer_inputs and layer_inputs[-1].shape[:-1] == logits.shape[:-1]:
            return logits, layer_inputs[-1].float()
        return logits, logits

    def compute_scores(self, logits: Tensor, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Return log-probabilities and similarities [clips, people]. Without a gallery, the latter has no columns.

        Args:
            logits: The first result of `forward_with_embeddings`.
            embeddings: Its second result.
        """
        similarities = self.gallery.compute_similarities(embeddings) if self.gallery else logits[:, :0]
        return (LOGITS_PER_COSINE * similarities if self.by_gallery else logits).log_softmax(1), similarities

    @torch.no_grad()
    def run_inference(
        self, dataset: ClipDataset, start_indices: Tensor, device_config: DeviceConfig
    ) -> tuple[Tensor, Tensor]:
        """Return the logits and embeddings of clips, on the CPU.

        In a process group, each worker evaluates one shard of the clips, and every worker receives all results.

        Args:
            dataset: The preprocessed spectrograms.
            start_indices: The index in `dataset` of each clip's first frame.
            device_config: The device of `dataset`, and the precision to compute in.
        """
        self.network.eval()
        distributed.broadcast_buffers(self.network)
        elements_per_clip = dataset.clip_frame_count // dataset.frame_stride * dataset.frames.shape[1]
        batch_size = max(1, MAX_BATCH_ELEMENTS[device_config.device.type] // elements_per_clip)
        batches = distributed.shard_tensor(start_indices).split(batch_size)
        with device_config.inference_precision():
            outputs = [self.forward_with_embeddings(dataset.gather_clips(batch)) for batch in batches if len(batch)]
        local_shard = [torch.cat(tensors).cpu() for tensors in zip(*outputs, strict=True)]
        shards = [shard for shard in distributed.all_gather_object(local_shard) if shard]
        logits, embeddings = (torch.cat(tensors) for tensors in zip(*shards, strict=True))
        return logits, embeddings

    def _run_fp32_inference(self, spectrogram_set: SpectrogramSet) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits, embeddings and labels of all clips of `spectrogram_set`."""
        device_config = replace(DeviceConfig.detect(), bf16=False)
        if device_config.device.type != "cpu":
            self.network.to(device_config.device)
        dataset = self.make_dataset(spectrogram_set, device_config)
        logits, embeddings = self.run_inference(dataset, dataset.start_indices, device_config)
        return logits, embeddings, dataset.labels[dataset.start_indices].cpu()

    def score_clips(self, spectrograms: Sequence[Floats]) -> ClipScores:
        """Score every clip in fp32, in the order of the spectrograms and then of time.

        Args:
            spectrograms: Arrays [frames, rows] in dB.
        """
        placeholder_labels = np.zeros(len(spectrograms), np.int64)
        logits, embeddings, _ = self._run_fp32_inference(SpectrogramSet(spectrograms, placeholder_labels))
        log_probabilities, similarities = self.compute_scores(logits, embeddings)
        whitened = self.gallery.whiten_embeddings(embeddings) if self.gallery else embeddings[:, :0]
        return ClipScores(log_probabilities.numpy(), similarities.numpy(), whitened.numpy())

    def predict(self, spectrograms: Sequence[Floats]) -> Floats:
        """Return the uncalibrated probabilities [clips, people] that a test result stores.

        Args:
            spectrograms: Arrays [frames, rows] in dB.
        """
        return np.exp(self.score_clips(spectrograms).log_probabilities)

    def enroll_people(self, spectrogram_set: SpectrogramSet, replace_gallery: bool = False) -> "Classifier":
        """Return a copy that scores by gallery, with new people appended to the gallery.

        Args:
            spectrogram_set: The new people's spectrograms, with consecutive labels from 0.
            replace_gallery: Whether to remove the gallery's existing people first.
        """
        assert self.gallery
        _, embeddings, labels = self._run_fp32_inference(spectrogram_set)
        gallery = replace(self.gallery, centroids=self.gallery.centroids[:0]) if replace_gallery else self.gallery
        return replace(self, gallery=gallery.add_people(embeddings, labels), by_gallery=True)
