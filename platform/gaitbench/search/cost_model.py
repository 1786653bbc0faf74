"""Predicts how long a configuration takes to train in full, from the trials of its study."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gaitbench.config.distributions import Categorical, Space
from gaitbench.radar.grid import Floats
from gaitbench.store.records import Settings, Trial

PRIOR_EXPONENTS = {"epochs": 1, "frame_stride": -1, "crop_s": 1, "layers": 0.7, "units": 1.5, "width": 1.5}
"""The cost is assumed proportional to each of these settings to this power, until trials show otherwise."""
RIDGE_PENALTY = 0.05


def get_full_duration_s(trial: Trial) -> float | None:
    """Return the time that `trial` would have taken for all its epochs, or None if it did not train."""
    fit = trial.fit
    has_trained = fit.status in ("completed", "stopped") and fit.completed_fraction > 0 and fit.duration_s > 0
    return fit.duration_s / fit.completed_fraction if has_trained else None


def _encode_settings(space: Space, settings: Settings) -> tuple[Floats, float]:
    """Return the regression's features, and the logarithm of the prior's cost."""
    features, prior = [], 0.0
    for name, distribution in space.items():
        value = settings[name]
        if name in PRIOR_EXPONENTS and isinstance(value, int | float) and value > 0:
            prior += PRIOR_EXPONENTS[name] * math.log(value)
        if isinstance(distribution, Categorical):
            features += [float(value == choice) for choice in distribution.choices]
        else:
            features.append(distribution.to_unit(value))
    return np.array(features), prior


@dataclass(frozen=True, kw_only=True)
class CostModel:
    """A ridge regression of the logarithm of the cost, around the prior."""

    space: Space
    coefficients: Floats
    intercept: float

    @classmethod
    def fit(cls, space: Space, trials: Sequence[Trial]) -> CostModel | None:
        """Return the model of a study with `space`, or None if none of its `trials` has trained."""
        samples = [(*_encode_settings(space, t.settings), s) for t in trials if (s := get_full_duration_s(t))]
        if not samples:
            return None
        features, priors, durations_s = map(np.array, zip(*samples, strict=True))
        targets, centered = np.log(durations_s) - priors, features - features.mean(0)
        normal_matrix = centered.T @ centered + RIDGE_PENALTY * np.eye(features.shape[1])
        coefficients = np.linalg.solve(normal_matrix, centered.T @ targets)
        return cls(space=space, coefficients=coefficients, intercept=float(np.mean(targets - features @ coefficients)))

    def predict_duration_s(self, settings: Settings) -> float:
        features, prior = _encode_settings(self.space, settings)
        return math.exp(self.intercept + prior + features @ self.coefficients)
