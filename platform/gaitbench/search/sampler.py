"""Suggests a study's next settings from its stored trials, so that a search can resume and extend at any point."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gaitbench.config.distributions import Categorical, Distribution, Space, get_initial_settings
from gaitbench.store.records import Settings, Trial
from gaitbench.training.fit_record import SamplerName

MAX_TPE_ATTEMPTS, MAX_RANDOM_ATTEMPTS = 4, 20_000
"""To find settings that have not been tried."""


def _build_prior(name: str, distribution: Distribution) -> Any:
    from hyperopt import hp

    if isinstance(distribution, Categorical):
        return hp.choice(name, range(len(distribution.choices)))
    margin = 0.5 if distribution.is_integer else 0  # So that rounding gives the ends their full weight.
    low, high = distribution.low - margin, distribution.high + margin
    bounds = (math.log(low), math.log(high)) if distribution.log else (low, high)
    if distribution.is_integer:
        return (hp.qloguniform if distribution.log else hp.quniform)(name, *bounds, 1)
    return (hp.loguniform if distribution.log else hp.uniform)(name, *bounds)


def _decode_value(distribution: Distribution, value: Any) -> Any:
    return distribution.choices[value] if isinstance(distribution, Categorical) else distribution.clip_value(value)


def _build_history(space: Space, trials: Sequence[Trial]) -> Any:
    import hyperopt

    miscs, results = [], []
    for index, trial in enumerate(trials):
        values = {
            name: [
                prior.choices.index(trial.settings[name]) if isinstance(prior, Categorical) else trial.settings[name]
            ]
            for name, prior in space.items()
        }
        miscs.append({"tid": index, "cmd": None, "idxs": {name: [index] for name in space}, "vals": values})
        # TPE uses only the order of the losses. A score is compared with those of the stage at which its trial ended.
        last_stage = trial.fit.curve[-1].stage if trial.fit.status in ("completed", "stopped") else 0
        results.append({"status": hyperopt.STATUS_OK, "loss": -2 * last_stage - trial.score})
    history = hyperopt.Trials()
    history.insert_trial_docs(history.new_trial_docs(range(len(trials)), [None] * len(trials), results, miscs))
    history.refresh()
    return history


def suggest_settings(
    space: Space, trials: Sequence[Trial], running: Sequence[Settings], random_trial_count: int, seed: Sequence[int]
) -> tuple[Settings, SamplerName]:
    """Return settings that have not been tried: random ones at first, and then those of HyperOpt's TPE.

    Args:
        space: The study's search space.
        trials: Its finished trials.
        running: The settings of its unfinished trials.
        random_trial_count: The number of trials before TPE takes over.
        seed: Makes the suggestion repeatable.
    """
    import hyperopt  # Slow to import, and the first trials start without it.

    initial_settings, tried = get_initial_settings(space), [*(trial.settings for trial in trials), *running]
    free_space = {name: distribution for name, distribution in space.items() if distribution.size > 1}
    domain = hyperopt.Domain(None, {name: _build_prior(name, prior) for name, prior in free_space.items()})
    uses_tpe = len(tried) >= random_trial_count and len(trials) >= 2
    history, rng = _build_history(free_space, trials if uses_tpe else []), np.random.default_rng(seed)
    for attempt in range(MAX_RANDOM_ATTEMPTS):
        sampler: SamplerName = "tpe" if uses_tpe and attempt < MAX_TPE_ATTEMPTS else "random"
        arguments = [len(trials)], domain, history, int(rng.integers(2**31))
        [document] = (
            hyperopt.tpe.suggest(*arguments, n_startup_jobs=0)
            if sampler == "tpe"
            else hyperopt.rand.suggest(*arguments)
        )
        values = document["misc"]["vals"]
        settings = initial_settings | {
            name: _decode_value(prior, values[name][0]) for name, prior in free_space.items()
        }
        if settings not in tried:
            break
    return settings, sampler
