"""One baseline trial: the reference network, a DataLoader, and validation after every epoch.

It uses gaitbench's preprocessing, augmentation and optimisers, so that the settings are equivalent in both.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, RandomSampler

from benchmarks.plain import ReferenceClipDataset, build_reference_network
from gaitbench.models.registry import Shape, get_model
from gaitbench.training.augment import augment_clips
from gaitbench.training.clips import Preprocessing, SpectrogramSet
from gaitbench.training.gallery import Gallery
from gaitbench.training.hyperparameters import TrainingHyperparameters

MODEL = "tcn"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@torch.no_grad()
def _compute_embeddings(network: nn.Module, dataset: ReferenceClipDataset) -> tuple[Tensor, Tensor]:
    """Return the embeddings and the labels of all clips in `dataset`."""
    loader = DataLoader(dataset, batch_size=64)
    batches = [(network.apply_attention(inputs.to(DEVICE))[0].cpu(), labels) for inputs, labels in loader]
    return tuple(map(torch.cat, zip(*batches, strict=True)))


def train_epochs(settings: dict[str, Any], data_path: Path) -> Iterator[float]:
    """Train, and yield the validation clip accuracy after each epoch. A diverged trial yields 0 and ends.

    Args:
        settings: The model's settings and the training hyperparameters.
        data_path: A `torch.save` file with the keys "train" and "valid" (one spectrogram per person), "frames" (the
            clip length), "starts" (each clip's first frame) and "frame_rate_hz".
    """
    torch.set_num_threads(1)
    data, hyperparameters = torch.load(data_path), TrainingHyperparameters.from_settings(settings)
    person_count, frame_stride = len(data["train"]), hyperparameters.frame_stride
    training_set = SpectrogramSet([spectrogram.numpy() for spectrogram in data["train"]], range(person_count))
    preprocessing = Preprocessing.fit(training_set, hyperparameters)
    training_spectrograms = [preprocessing.transform(spectrogram) for spectrogram in data["train"]]
    validation_spectrograms = [preprocessing.transform(spectrogram) for spectrogram in data["valid"]]
    training_clips = ReferenceClipDataset(training_spectrograms, data["frames"], data["starts"], frame_stride)
    validation_clips = ReferenceClipDataset(validation_spectrograms, data["frames"], data["starts"], frame_stride)
    crop_frame_count = round(hyperparameters.crop_s * data["frame_rate_hz"])
    crop_start_indices = range(max(map(len, training_spectrograms)))
    crops = ReferenceClipDataset(training_spectrograms, crop_frame_count, crop_start_indices, frame_stride)
    sampler = RandomSampler(crops, replacement=True, num_samples=len(training_clips))
    loader = DataLoader(crops, hyperparameters.batch_size, sampler=sampler, drop_last=True)
    shape = Shape(person_count, data["frames"] // frame_stride, preprocessing.velocity_bins)
    network = build_reference_network(get_model(MODEL).build(shape, settings)).to(DEVICE)
    optimizer = hyperparameters.make_optimizer(network.parameters())
    epoch_count, generator = round(hyperparameters.epochs), torch.Generator(DEVICE)
    total_steps = epoch_count * len(loader)
    for epoch in range(epoch_count):
        network.train()
        for step, (inputs, labels) in enumerate(loader, epoch * len(loader)):
            logits = network(augment_clips(inputs.to(DEVICE), hyperparameters, generator))
            optimizer.zero_grad()
            F.cross_entropy(logits, labels.to(DEVICE), label_smoothing=hyperparameters.label_smoothing).backward()
            optimizer.param_groups[0]["lr"] = hyperparameters.get_learning_rate(step / total_steps, step)
            optimizer.step()
        embeddings, labels = _compute_embeddings(network.eval(), validation_clips)
        if not embeddings.isfinite().all():
            yield 0.0
            return
        if hyperparameters.scoring == "gallery":
            scores = Gallery.fit(*_compute_embeddings(network, training_clips)).compute_similarities(embeddings)
        else:
            scores = network.classifier(embeddings.to(DEVICE)).cpu()
        yield (scores.argmax(1) == labels).float().mean().item()
