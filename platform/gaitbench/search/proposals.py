"""Chooses a study's next settings among those that can finish in time, from several samplers.

As in PriorBand, the neighbourhoods of the starting settings and of the best trial are mixed with a global sampler.
"""

import math
from collections.abc import Sequence

import numpy as np

from gaitbench.config.distributions import Categorical, NumericRange, Space, get_initial_settings
from gaitbench.search.cost_model import CostModel
from gaitbench.search.sampler import suggest_settings
from gaitbench.store.records import Settings, Trial, rank_completed_trials
from gaitbench.training.fit_record import SamplerName

NEIGHBOR_CHANGE_COUNT = 2
NEIGHBOR_STEP = 0.25
"""The standard deviation of a change of a numeric setting, as a fraction of its range."""
PRIOR_PROBABILITY = 0.25
"""How often a neighbour is that of the starting settings instead of the best trial's."""
MIN_PROMOTION_FACTOR, MAX_PROMOTION_FACTOR = 1.4, 3.0
TIME_MARGIN = 0.85
"""The fraction of the time limit that a promoted or shortened trial is planned to take."""
MAX_GLOBAL_ATTEMPTS, MAX_ATTEMPTS = 3, 20


def _sample_neighbor(space: Space, center: Settings, rng: np.random.Generator) -> Settings:
    names, settings = [name for name, distribution in space.items() if distribution.size > 1], dict(center)
    for name in map(str, rng.permutation(names)[:NEIGHBOR_CHANGE_COUNT]):
        distribution = space[name]
        if isinstance(distribution, Categorical):
            others = [choice for choice in distribution.choices if choice != center[name]]
            settings[name] = others[rng.integers(len(others))]
        else:
            settings[name] = distribution.from_unit(distribution.to_unit(center[name]) + rng.normal(0, NEIGHBOR_STEP))
    return settings


def _promote_trial(space: Space, trial: Trial, tried: Sequence[Settings], time_limit_s: float) -> Settings | None:
    """Return the settings of `trial` with the most epochs that fit the limit, unless more have been tried."""
    distribution, epochs = space.get("epochs"), trial.settings.get("epochs", 0)
    if not isinstance(distribution, NumericRange) or trial.fit.is_truncated or time_limit_s == math.inf:
        return None
    factor = min(MAX_PROMOTION_FACTOR, TIME_MARGIN * time_limit_s / max(trial.fit.duration_s, 1e-3))
    promoted = trial.settings | {"epochs": distribution.clip_value(factor * epochs)}
    is_tried = any(other["epochs"] > epochs and other | {"epochs": epochs} == trial.settings for other in tried)
    return None if is_tried or promoted["epochs"] < MIN_PROMOTION_FACTOR * epochs else promoted


def _shorten_training(space: Space, settings: Settings, factor: float) -> Settings:
    """Return `settings` with their epochs multiplied by a `factor` below 1, as far as `space` allows."""
    distribution = space.get("epochs")
    if factor >= 1 or not isinstance(distribution, NumericRange):
        return settings
    return settings | {"epochs": distribution.clip_value(factor * settings["epochs"])}


def propose_settings(
    space: Space,
    trials: Sequence[Trial],
    running: Sequence[Settings],
    *,
    startup_trial_count: int,
    time_limit_s: float,
    seed: Sequence[int],
) -> tuple[Settings, SamplerName]:
    """Return settings that have not been tried, and the name of their sampler.

    Args:
        space: The study's search space.
        trials: Its finished trials.
        running: The settings of its unfinished trials.
        startup_trial_count: The number of trials before TPE replaces random settings as the global sampler.
        time_limit_s: The trial's time limit.
        seed: Makes the proposal repeatable.
    """
    initial_settings, tried = get_initial_settings(space), [*(trial.settings for trial in trials), *running]
    if initial_settings not in tried:
        return initial_settings, "start"
    leader = next(iter(rank_completed_trials(trials)), None)
    if leader and (promoted := _promote_trial(space, leader, tried, time_limit_s)):
        return promoted, "local"
    cost_model = CostModel.fit(space, trials) if time_limit_s < math.inf else None
    rng, is_global = np.random.default_rng(seed), len(tried) % 2 == 1
    candidates: list[tuple[float, Settings, SamplerName]] = []
    for attempt in range(MAX_ATTEMPTS):
        center = leader.settings if leader and rng.random() > PRIOR_PROBABILITY else initial_settings
        sampler: SamplerName = "local"
        settings = _sample_neighbor(space, center, rng)
        if (is_global and attempt < MAX_GLOBAL_ATTEMPTS) or settings in tried:
            settings, sampler = suggest_settings(space, trials, running, startup_trial_count, [*seed, attempt])
        if cost_model is None:
            return settings, sampler
        shortened = _shorten_training(
            space, settings, TIME_MARGIN * time_limit_s / cost_model.predict_duration_s(settings)
        )
        settings = settings if shortened in tried else shortened
        duration_s = cost_model.predict_duration_s(settings)
        if duration_s <= time_limit_s:
            return settings, sampler
        candidates.append((duration_s, settings, sampler))
    _, settings, sampler = min(candidates, key=lambda candidate: candidate[0])
    return settings, sampler
