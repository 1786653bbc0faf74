"""Every person has the same weight in a fit, whatever their amount of data."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from gaitbench.models.pca_svm import PcaSvm
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.training import losses, metrics
from gaitbench.training.classifier import Classifier
from gaitbench.training.clips import ClipDataset, Preprocessing, SpectrogramSet
from gaitbench.training.device import DeviceConfig
from gaitbench.training.gallery import MAX_COMPONENTS, Gallery
from gaitbench.training.hyperparameters import TrainingHyperparameters
from gaitbench.training.loop import FitConfig, fit_model, get_training_version
from gaitbench.training.sampling import BalancedSampler
from gaitbench.training.validation import validate_classifier

CLIP_SPEC = ClipSpec(1, 0.5, 10)
CPU = DeviceConfig(torch.device("cpu"), bf16=False)
IDENTITY = Preprocessing(velocity_bins=8, frame_stride=1, mean=0, std=1)
UNBALANCED_COUNTS = (150, 3, 3, 3, 3, 3)


def make_noise_set(recording_counts, seed=0):
    labels = np.repeat(np.arange(len(recording_counts)), recording_counts)
    return SpectrogramSet(list(np.random.default_rng(seed).normal(size=(len(labels), 20, 8)).astype("f")), labels)


def test_balanced_data_gives_the_batches_and_the_subsample_of_version_1():
    dataset = ClipDataset(make_noise_set((4, 4, 4)), CLIP_SPEC, IDENTITY, CPU)
    sampler = BalancedSampler(dataset.start_indices, dataset.labels)
    expected = dataset.start_indices[torch.randint(36, (100,), generator=torch.Generator().manual_seed(0))]
    assert sampler.sample_randomly(100, torch.Generator().manual_seed(0)).equal(expected)
    assert sampler.sample_evenly(8).equal(dataset.start_indices[::5])
    assert (get_training_version(is_balanced=True), get_training_version(is_balanced=False)) == (1, 2)


def test_sampler_reaches_every_clip_when_labels_are_unsorted_or_absent():
    labels = torch.tensor([4, 0, 4, 4, 2, 4, 0, 4, 4])
    start_indices = BalancedSampler(torch.arange(9), labels).sample_evenly(100)
    assert start_indices.bincount().tolist() == [1, 3, 1, 1, 6, 1, 3, 1, 1]


def test_gallery_subsample_keeps_all_clips_of_people_with_few():
    dataset = ClipDataset(make_noise_set(UNBALANCED_COUNTS), CLIP_SPEC, IDENTITY, CPU)
    assert dataset.labels[dataset.subsample_start_indices(60)].bincount().tolist() == [150, 9, 9, 9, 9, 9]


def test_training_batches_contain_every_person_equally_often(monkeypatch):
    batch_labels, cross_entropy = [], losses.F.cross_entropy

    def record_labels(logits, labels, **kwargs):
        batch_labels.append(labels)
        return cross_entropy(logits, labels, **kwargs)

    monkeypatch.setattr(losses.F, "cross_entropy", record_labels)
    settings = {"units": 4, "layers": 1, "epochs": 6, "batch_size": 500}
    list(fit_model(FitConfig("gaitnet", settings, 6, CLIP_SPEC), make_noise_set(UNBALANCED_COUNTS)))
    labels = torch.cat(batch_labels)
    assert (labels.bincount() / len(labels)).tolist() == pytest.approx([1 / 6] * 6, abs=0.025)


def test_closed_form_fit_receives_the_same_clip_count_for_every_person(monkeypatch):
    clip_counts, fit = [], PcaSvm.fit

    def record_counts(network, clips, labels):
        clip_counts.extend(labels.bincount().tolist())
        fit(network, clips, labels)

    monkeypatch.setattr(PcaSvm, "fit", record_counts)
    list(fit_model(FitConfig("pca-svm", {}, 3, CLIP_SPEC), make_noise_set((20, 1, 3))))
    assert clip_counts == [24, 24, 24]


def test_standardization_weights_people_equally():
    spectrograms = [np.full((8, 4), level_db, np.float32) for level_db in (0, 0, 0, 10)]
    preprocessing = Preprocessing.fit(SpectrogramSet(spectrograms, np.array([0, 0, 0, 1])), TrainingHyperparameters())
    assert (preprocessing.mean, preprocessing.std) == pytest.approx((5, 5))


@pytest.mark.parametrize("feature_count", [6, MAX_COMPONENTS + 1])
def test_repeating_one_persons_clips_does_not_change_the_gallery(feature_count):
    embeddings = torch.randn(600, feature_count, generator=torch.Generator().manual_seed(0))
    labels, repeated_indices = torch.arange(600) // 200, torch.cat([torch.arange(600), torch.arange(200).repeat(4)])
    similarities = []
    for indices in (torch.arange(600), repeated_indices):
        torch.manual_seed(0)
        similarities.append(Gallery.fit(embeddings[indices], labels[indices]).compute_similarities(embeddings))
    torch.testing.assert_close(*similarities, atol=0.01, rtol=0)


@pytest.mark.parametrize("is_final", [False, True])
def test_always_predicting_the_person_with_most_data_validates_at_chance(is_final):
    probabilities = torch.tensor([0.5, 0.1, 0.1, 0.1, 0.1, 0.1])
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(80, 6))
    network[1].load_state_dict({"weight": torch.zeros(6, 80), "bias": probabilities.log()})
    classifier = Classifier.create_untrained(
        model="gaitnet", settings={}, person_count=6, clip_spec=CLIP_SPEC, preprocessing=IDENTITY
    )
    dataset = classifier.make_dataset(make_noise_set(UNBALANCED_COUNTS), CPU)
    results, _ = validate_classifier(replace(classifier, network=network), dataset, CPU, is_final=is_final)
    expected = {"valid_loss": -probabilities.log().mean().item(), "valid_clip_accuracy": 1 / 6}
    if is_final:
        expected |= {"valid_recording_accuracy": 1 / 6, "valid_clip_f1": 2 / 7 / 6}
    assert results == pytest.approx(expected, abs=0.005)


def test_balanced_f1_equals_the_sample_weighted_f1_of_scikit_learn():
    labels = np.repeat([0, 1, 3], [40, 5, 9])
    predictions = np.random.default_rng(0).integers(4, size=len(labels))
    expected = f1_score(labels, predictions, average="macro", sample_weight=1 / np.bincount(labels)[labels])
    assert metrics.compute_balanced_f1(labels, predictions, 5) == pytest.approx(expected)
