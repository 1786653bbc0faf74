"""ResNet and VGG with ImageNet weights, from timm."""

import hashlib
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gaitbench.models.layers import adaptive_pool, to_image_batch
from gaitbench.models.registry import ModelSpec, PretrainedSource, Shape
from gaitbench.models.whitened_cosine import WhitenedCosine
from gaitbench.radar.grid import Floats

STAGE_COUNT = 4
MAX_BANDS = 24
MIN_IMAGE_SIZE = 32
"""Smaller clips are padded, because VGG's last stage would have no pixels."""
BATCH_ELEMENTS = {"cpu": 2**18, "cuda": 2**23}
FeatureCache = dict[bytes, Floats]
"""The pooled outputs of a frozen network's first stages, by the hash of the clip."""


def create_backbone(architecture: str, stage_count: int, weights_path: str | None = None) -> nn.Module:
    """Return timm's network for one input channel, which outputs the feature maps of its first stages.

    Args:
        architecture: The name of a timm model.
        stage_count: The number of stages. Stage n has a stride of 2 to the power n + 1.
        weights_path: A file of timm's weights for the full network. Nothing is downloaded.
    """
    import timm  # A lazy import, because it takes seconds and no other model requires it.

    is_vgg = architecture.startswith("vgg")
    first_index = 2 if is_vgg else 1
    return timm.create_model(
        architecture,
        pretrained=weights_path is not None,
        pretrained_cfg_overlay={"file": weights_path},
        in_chans=1,
        features_only=True,
        out_indices=range(first_index, first_index + stage_count),
        # timm discards the dense layers only after it has initialised their 120 million weights.
        mlp_ratio=0.01 if is_vgg and weights_path is None else None,
    )


class ImageNetModel(nn.Module):
    """A pretrained network's feature maps, averaged over time and within bands of velocity.

    Args:
        shape: The input size and the number of classes.
        architecture: The name of a timm model.
        last_stage: The deepest stage that is computed, from 1 to 4.
        stages: The number of stages that are pooled, ending with `last_stage`.
        bands: The maximum number of velocity bands per stage. 1 is global average pooling.
        fine_tune: Whether to train all weights by gradient descent. Otherwise the network is frozen, and its features
            are scored by the whitened cosine.
        shrinkage: The regularisation of that whitening.
    """

    def __init__(
        self,
        shape: Shape,
        *,
        architecture: str,
        last_stage: int = 3,
        stages: int = 3,
        bands: int = 12,
        fine_tune: bool = False,
        shrinkage: float = 0.1,
    ) -> None:
        super().__init__()
        self.closed_form, self.pooled_stage_count, self.max_bands = not fine_tune, stages, bands
        self.feature_cache: FeatureCache | None = None
        self.backbone = create_backbone(architecture, last_stage).requires_grad_(fine_tune)
        self.stage_shapes = [
            (stage["num_chs"], max(1, min(MAX_BANDS, shape.rows // stage["reduction"])))
            for stage in self.backbone.feature_info.get_dicts()  # type: ignore[union-attr, operator]
        ]
        feature_count = sum(channels * min(rows, bands) for channels, rows in self.stage_shapes[-stages:])
        self.head: nn.Module = WhitenedCosine(feature_count, shape.people, shrinkage)
        if fine_tune:
            self.head = nn.Sequential(nn.BatchNorm1d(feature_count), nn.Linear(feature_count, shape.people))

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        """Copy `weights`, the state of `create_backbone` with all stages."""
        self.backbone.load_state_dict({name: weights[name] for name in self.backbone.state_dict()})

    def _run_backbone(self, clips: Tensor) -> Tensor:
        """Return each stage's mean over time, flattened from `stage_shapes` and concatenated."""
        frame_padding, row_padding = (max(0, MIN_IMAGE_SIZE - size) for size in clips.shape[1:])
        deviations = clips - clips.mean((1, 2), keepdim=True)
        standardized = deviations * (deviations.square().mean((1, 2), keepdim=True) + 1e-6).rsqrt()
        images = to_image_batch(F.pad(standardized, (0, row_padding, 0, frame_padding)))
        stage_outputs = zip(self.backbone(images), self.stage_shapes, strict=True)
        pooled = [adaptive_pool(x.float().mean(2, keepdim=True), (1, rows), "mean") for x, (_, rows) in stage_outputs]
        return torch.cat([x.flatten(1) for x in pooled], 1)

    def _run_backbone_with_cache(self, clips: Tensor) -> Tensor:
        cache, size = self.feature_cache, sum(channels * rows for channels, rows in self.stage_shapes)
        if cache is None:
            return self._run_backbone(clips)
        keys = [hashlib.sha256(f"{clip.shape}".encode() + clip.tobytes()).digest() for clip in clips.cpu().numpy()]
        missing = {key: index for index, key in enumerate(keys) if len(cache.get(key, ())) < size}
        if missing:
            cache.update(zip(missing, self._run_backbone(clips[list(missing.values())]).cpu().numpy(), strict=True))
        return torch.from_numpy(np.stack([cache[key][:size] for key in keys])).to(clips.device)

    def _extract_features(self, clips: Tensor) -> Tensor:
        outputs = self._run_backbone_with_cache(clips).split(
            [channels * rows for channels, rows in self.stage_shapes], 1
        )
        features = []
        for x, (channels, rows) in list(zip(outputs, self.stage_shapes, strict=True))[-self.pooled_stage_count :]:
            bands = adaptive_pool(x.unflatten(1, (channels, 1, rows)), (1, min(rows, self.max_bands)), "mean")
            features.append(F.normalize((bands.flatten(1) + 1e-4).sqrt()))  # The offset bounds the gradient.
        return torch.cat(features, 1)

    @torch.no_grad()
    def fit(self, clips: Tensor, labels: Tensor) -> None:
        """Fit the output layer of a frozen network.

        Args:
            clips: The training clips [clips, frames, rows].
            labels: Each clip's person index.
        """
        self.eval()
        batches = clips.split(max(1, BATCH_ELEMENTS[clips.device.type] // clips[0].numel()))
        self.head.fit(torch.cat([self._extract_features(batch) for batch in batches]), labels)  # type: ignore[operator]

    def forward(self, clips: Tensor) -> Tensor:
        return self.head(self._extract_features(clips))


MODELS = [
    ModelSpec(
        f"{architecture}-imagenet",
        f"{title} pretrained on ImageNet, frozen or fine-tuned",
        ImageNetModel,
        Shape(100, 115, 96),
        fixed_kwargs={"architecture": architecture},
        pretrained=PretrainedSource(repository=f"timm/{architecture}.{tag}", sha256=sha256),
    )
    for architecture, title, tag, sha256 in [
        ("resnet18", "ResNet-18", "a1_in1k", "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"),
        ("resnet50", "ResNet-50", "a1_in1k", "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"),
        ("vgg16", "VGG16", "tv_in1k", "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"),
    ]
]
