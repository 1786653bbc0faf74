"""The model contract. The test suite checks the built-in models, and `gaitbench models --check` a custom one."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gaitbench.models.custom import ModelReference
from gaitbench.models.registry import Shape, get_model, has_hook
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import Grid
from gaitbench.training.bundle import Bundle, DatasetMetadata, load_bundle, save_bundle
from gaitbench.training.classifier import Classifier
from gaitbench.training.clips import SpectrogramSet
from gaitbench.training.loop import FitConfig, fit_model

INPUT_SHAPES = (Shape(2, 8, 8), Shape(5, 45, 205), Shape(100, 115, 47))
PERSON_NAMES, FRAME_COUNT, ROW_COUNT = ("a", "b", "c"), 20, 16
CHECK_SETTINGS = {"epochs": 60, "batch_size": 16, "learning_rate": 0.002}
MIN_ACCURACY = 0.9


class ModelCheckError(Exception):
    """A model violates the contract."""


def make_separable_spectrograms(seed: int) -> SpectrogramSet:
    """Return one spectrogram per person: a fixed mean for each row, plus Gaussian noise drawn with `seed`."""
    row_means = 3 * np.random.default_rng(0).normal(size=(len(PERSON_NAMES), 1, ROW_COUNT))
    noise = 2 * np.random.default_rng(seed).normal(size=(len(PERSON_NAMES), 10 * FRAME_COUNT, ROW_COUNT))
    return SpectrogramSet(list((row_means + noise).astype(np.float32)), np.arange(len(PERSON_NAMES)))


@dataclass
class ModelUnderTest:
    """The input of every check.

    Attributes:
        model: The model to check.
        settings: Its settings, which override `CHECK_SETTINGS`.
        pretrained_weights: The weights that a pretrained model starts from.
    """

    model: ModelReference
    settings: Mapping[str, Any]
    pretrained_weights: Mapping[str, torch.Tensor] | None = None

    @cached_property
    @torch.enable_grad()
    def trained_classifier(self) -> Classifier:
        """The model after training on separable data. It is cached because three checks use it."""
        settings = CHECK_SETTINGS | dict(self.settings)
        config = FitConfig(self.model, settings, len(PERSON_NAMES), ClipSpec(1, 0.5, FRAME_COUNT))
        *_, final_report = fit_model(
            replace(config, pretrained_weights=self.pretrained_weights), make_separable_spectrograms(1)
        )
        return final_report.classifier


def _check_input_shapes(subject: ModelUnderTest) -> None:
    model_spec = get_model(subject.model)
    for shape in INPUT_SHAPES:
        network, clips = model_spec.build(shape, subject.settings), torch.randn(2, shape.frames, shape.rows)
        if getattr(network, "closed_form", False):
            labels = torch.arange(shape.people + 2) % shape.people
            network.fit(torch.randn(len(labels), shape.frames, shape.rows), labels)  # type: ignore[operator]
        else:
            has_own_loss = has_hook(model_spec.network, "loss")
            loss = network.loss(clips, torch.arange(2)) if has_own_loss else network(clips).square()  # type: ignore[operator]
            loss.sum().backward()
            for name, parameter in network.named_parameters():
                if parameter.requires_grad and parameter.grad is None:
                    raise ModelCheckError(f"parameter {name} has no gradient, which distributed training requires")
        for inputs in (clips, clips[:, :-1]) if model_spec.any_length else (clips,):
            logits = network.eval()(inputs)
            if logits.shape != (2, shape.people) or not logits.isfinite().all():
                raise ModelCheckError(
                    f"clips of shape {list(inputs.shape)} must give finite logits of shape [2, {shape.people}]; "
                    f"the output has shape {list(logits.shape)}"
                )
        if has_hook(model_spec.network, "embed") and (size := network.embed(clips).shape)[:-1] != (2,):  # type: ignore[operator]
            raise ModelCheckError(f"embed must return [batch, features]; for 2 clips it returns {list(size)}")


def _check_accuracy(subject: ModelUnderTest) -> None:
    test_set = make_separable_spectrograms(2)
    predictions = subject.trained_classifier.predict(test_set.spectrograms).argmax(1).reshape(len(PERSON_NAMES), -1)
    accuracy = (predictions == test_set.labels[:, None]).mean()
    if accuracy < MIN_ACCURACY:
        raise ModelCheckError(f"clip accuracy on three separable classes is {accuracy:.0%}, below {MIN_ACCURACY:.0%}")


@torch.no_grad()
def _check_batch_independence(subject: ModelUnderTest) -> None:
    network = subject.trained_classifier.network.eval().cpu()
    clips = subject.trained_classifier.make_network_input(torch.randn(7, FRAME_COUNT, ROW_COUNT))
    if not torch.allclose(network(clips), torch.cat([network(clip[None]) for clip in clips]), rtol=1e-4, atol=1e-4):
        raise ModelCheckError("after eval(), a clip's logits are nondeterministic or depend on the rest of its batch")


def _check_serialization(subject: ModelUnderTest) -> None:
    grid = Grid.from_step(ROW_COUNT, 0.25, FRAME_COUNT)
    metadata = DatasetMetadata(people=PERSON_NAMES, grid=grid, read_options={}, simulated=False, leaky=False)
    with tempfile.TemporaryDirectory() as temp_directory:
        bundle_directory = Path(temp_directory, "bundle")
        save_bundle(Bundle(subject.trained_classifier, metadata), bundle_directory)
        loaded_bundle = load_bundle(bundle_directory, trust_code=True)
    spectrograms = make_separable_spectrograms(2).spectrograms
    expected_scores = subject.trained_classifier.score_clips(spectrograms)
    actual_scores = loaded_bundle.classifier.score_clips(spectrograms)
    has_equal_scores = np.allclose(expected_scores[:2], actual_scores[:2], atol=1e-4)  # Those of shape [clips, people].
    if loaded_bundle.metadata != metadata or not has_equal_scores:
        raise ModelCheckError("the outputs differ after saving and loading; keep all state in parameters or buffers")


CHECKS: dict[str, Callable[[ModelUnderTest], None]] = {
    "takes any input size": _check_input_shapes,
    "learns a small task": _check_accuracy,
    "answers the same in any batch": _check_batch_independence,
    "survives saving and loading": _check_serialization,
}
"""The keys are the public values of the `check` column of `api.check_model`."""


def run_model_checks(subject: ModelUnderTest) -> dict[str, str | None]:
    """Run every check on `subject`, and return each one's error message, or None if it passed."""
    errors: dict[str, str | None] = dict.fromkeys(CHECKS)
    for name, check in CHECKS.items():
        try:
            check(subject)
        except ModelCheckError as error:
            errors[name] = str(error)
        except Exception as error:  # A custom model can raise any exception.
            errors[name] = f"{type(error).__name__}: {error}"
    return errors
