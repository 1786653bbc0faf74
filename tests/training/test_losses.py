"""A model's hooks, the margin losses, Muon and the closed-form output layer."""

import json
import math
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from gaitbench import api
from gaitbench.models.custom import ModelSource
from gaitbench.models.whitened_cosine import LOGITS_PER_COSINE, WhitenedCosine, compute_class_means
from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.radar.grid import Grid
from gaitbench.training.bundle import Bundle, DatasetMetadata, load_bundle, save_bundle
from gaitbench.training.loop import FitConfig, fit_model
from gaitbench.training.losses import apply_margin
from gaitbench.training.model_checks import CHECKS, ModelUnderTest, make_separable_spectrograms, run_model_checks
from gaitbench.training.muon import MAX_BLOCK_ROWS, orthogonalize
from tests.support import ROOT

HOOKED_MODEL = """
import torch
class Net(torch.nn.Linear):
    def __init__(self, shape):
        super().__init__(shape.rows, shape.people)
    def forward(self, clips):
        return super().forward(clips.mean(1))
    def embed(self, clips):
        return clips.mean(1)[:, :5]
    def loss(self, clips, labels):
        return torch.nn.functional.cross_entropy(self(clips), (labels + 1) % 3)
    def fit(self):
        raise AssertionError("This model is not closed-form.")
"""


def test_own_loss_trains_the_model_and_embed_fills_its_gallery():
    config = FitConfig(ModelSource("net.py:Net", HOOKED_MODEL), {"learning_rate": 0.1}, 3, ClipSpec(1, 0.5, 20))
    *_, report = fit_model(config, training_set := make_separable_spectrograms(1))
    assert report.classifier.predict(training_set.spectrograms).argmax(1)[::19].tolist() == [1, 2, 0]
    assert report.classifier.gallery.mean.shape == (5,)
    metadata = DatasetMetadata(("a", "b", "c"), Grid.from_step(16, 0.25, 20), {}, simulated=False, leaky=False)
    save_bundle(Bundle(report.classifier, metadata), "bundle")
    assert load_bundle("bundle", trust_code=True).classifier.uses_embed_hook
    document = json.loads(Path("bundle/bundle.json").read_text())
    del document["embed_hook"]  # Format 1 ignored `embed`, so its galleries hold the last layer's input.
    Path("bundle/bundle.json").write_text(json.dumps(document | {"format": 1}))
    assert not load_bundle("bundle", trust_code=True).classifier.uses_embed_hook


def test_check_reports_the_hooks_of_the_example():
    checks = api.check_model(f"{ROOT}/examples/metric_model.py:MetricModel")
    assert checks["problem"].null_count() == len(CHECKS) and set(checks["hooks"]) == {"loss, embed"}


@pytest.mark.parametrize(
    "settings", [{"loss": "arcface", "optimizer": "muon"}, {"loss": "cosface", "torso_view": True}]
)
def test_general_settings_pass_every_check(settings):
    subject = ModelUnderTest("tcn", {"network_size": "micro", "layers": 2, "epochs": 15} | settings)
    assert run_model_checks(subject) == dict.fromkeys(CHECKS)


@pytest.mark.parametrize(("name", "expected"), [("cosface", 0.3), ("arcface", math.cos(math.pi / 3 + 0.2))])
def test_margin_lowers_only_the_true_cosine(name, expected):
    logits = apply_margin(LOGITS_PER_COSINE * torch.tensor([[0.1, 0.5]]), torch.tensor([1]), name, 0.2)
    assert (logits[0] / LOGITS_PER_COSINE).tolist() == pytest.approx([0.1, expected])


@pytest.mark.parametrize("shape", [(32, 96), (96, 32), (2 * MAX_BLOCK_ROWS, 512)])
def test_orthogonalized_blocks_have_singular_values_near_one(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    result = orthogonalize(matrix) / max(shape) ** 0.5
    singular_values = torch.linalg.svdvals(result[:MAX_BLOCK_ROWS])
    assert singular_values.min() > 0.6 and singular_values.max() < 1.25
    assert F.cosine_similarity(result.flatten(), matrix.flatten(), dim=0) > 0.85


@pytest.mark.parametrize("feature_count", [20, 400])
def test_whitened_cosine_ranks_people_as_full_whitening_does(feature_count):
    torch.manual_seed(0)
    labels, probes = torch.arange(120) % 4, torch.randn(50, feature_count)
    features = torch.randn(120, feature_count) * torch.rand(feature_count) + torch.randn(4, feature_count)[labels]
    layer = WhitenedCosine(feature_count, 4, shrinkage=0.1)
    layer.fit(features.clone(), labels)
    means = compute_class_means(features, labels)
    scatter = (features - means[labels]).T @ (features - means[labels])
    inverse = torch.linalg.inv(scatter + 0.1 * scatter.trace() / min(120, feature_count) * torch.eye(feature_count))
    means -= features.mean(0)
    expected = (probes - features.mean(0)) @ inverse @ means.T / (means @ inverse * means).sum(1).sqrt()
    torch.testing.assert_close(F.normalize(layer(probes)), F.normalize(expected), atol=1e-3, rtol=0)
