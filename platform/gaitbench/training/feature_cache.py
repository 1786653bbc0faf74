"""Carries a frozen network's features between fits, so that a command computes each clip's features once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gaitbench.models.imagenet import FeatureCache
from gaitbench.radar.grid import Floats


class FeatureBatch(NamedTuple):
    keys: Sequence[bytes]
    features: Any
    """In a FitResult, an array [keys, features]. In a FitRequest, an executor's handle of it."""


def load_feature_cache(batches: Sequence[FeatureBatch], fetch: Callable[[list[Any]], Sequence[Floats]]) -> FeatureCache:
    """Return the cache that holds a request's `batches`. Of two entries for one clip, the one with more stages wins."""
    arrays = fetch([batch.features for batch in batches])
    pairs = sorted(zip(batches, arrays, strict=True), key=lambda pair: pair[1].shape[1])
    return {key: row for batch, array in pairs for key, row in zip(batch.keys, array, strict=True)}


def collect_new_features(cache: FeatureCache, initial_cache: FeatureCache) -> list[FeatureBatch]:
    """Return the entries of `cache` that a fit has added to `initial_cache`. One fit's entries have one length."""
    entries = {key: row for key, row in cache.items() if initial_cache.get(key) is not row}
    return [FeatureBatch(list(entries), np.stack(list(entries.values())))] if entries else []
