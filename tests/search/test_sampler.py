from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gaitbench.config.distributions import Categorical, NumericRange, get_initial_settings
from gaitbench.search.proposals import propose_settings
from gaitbench.search.sampler import suggest_settings
from gaitbench.store.records import Trial, select_best_trial
from gaitbench.training.fit_record import CurvePoint, FitRecord

SPACE = {
    "learning_rate": NumericRange(low=1e-5, high=1.0, log=True, initial_value=0.003),
    "layers": NumericRange(low=1, high=9, log=False, initial_value=5),
    "activation": Categorical(("relu", "mish")),
}


def test_tpe_improves_on_random_trials_and_repeats_no_settings():
    trials = []
    for number in range(60):
        settings, sampler = suggest_settings(SPACE, trials, [], 20, [number])
        score = -abs(np.log10(settings["learning_rate"]) + 4) - abs(settings["layers"] - 8) / 4
        curve = (CurvePoint(stage=8, elapsed_s=1, metrics={"valid_clip_accuracy": score}),)
        fit = FitRecord(status="completed", started_at=0, duration_s=1, curve=curve)
        trials.append(Trial(number=number, settings=settings, proposed_by=sampler, fit=fit))
    assert [trial.proposed_by for trial in trials] == ["random"] * 20 + ["tpe"] * 40
    assert np.median([t.score for t in trials[20:]]) > np.median([t.score for t in trials[:20]]) + 0.5
    assert len({str(trial.settings) for trial in trials}) == 60


def test_ends_of_an_integer_range_have_full_weight():
    space = SPACE | {"layers": NumericRange(low=1, high=3, log=False, initial_value=2)}
    suggestions = (suggest_settings(space, [], [get_initial_settings(space)], 9, [seed])[0] for seed in range(600))
    counts = Counter(settings["layers"] for settings in suggestions)
    assert all(type(value) is int for value in counts)
    assert sorted(counts) == [1, 2, 3] and min(counts.values()) > 170


def make_trial(number, settings, score=0.5, duration_s=1.0, **fields):
    curve = (CurvePoint(stage=8, elapsed_s=1, metrics={"valid_clip_accuracy": score, "valid_loss": 1}),)
    fit = FitRecord(
        status="completed", started_at=0, duration_s=duration_s, curve=curve, completed_fraction=1, **fields
    )
    return Trial(number=number, settings=settings, proposed_by="start" if number == 1 else "tpe", fit=fit)


def test_proposals_mix_the_samplers_and_learn_which_settings_are_too_slow():
    trials = []
    for number in range(1, 41):
        settings, sampler = propose_settings(SPACE, trials, [], startup_trial_count=6, time_limit_s=2, seed=[number])
        score, duration_s = (0.1, 10) if settings["activation"] == "mish" else (settings["layers"] / 10, 1)
        trials.append(replace(make_trial(number, settings, score, duration_s), proposed_by=sampler))
    assert {trial.proposed_by for trial in trials} == {"start", "local", "random", "tpe"}
    assert len({str(trial.settings) for trial in trials}) == 40
    assert 1 <= sum(trial.fit.duration_s > 2 for trial in trials) <= 3


def test_best_trial_is_promoted_once_to_the_epochs_that_its_limit_allows():
    space = SPACE | {"epochs": NumericRange(low=1.0, high=100.0, log=True, initial_value=10.0)}
    start = make_trial(1, get_initial_settings(space), duration_s=8.5)
    settings, _ = propose_settings(space, [start], [], startup_trial_count=3, time_limit_s=20, seed=[0])
    assert settings == start.settings | {"epochs": 20}
    following, _ = propose_settings(space, [start], [settings], startup_trial_count=3, time_limit_s=30, seed=[0])
    assert following | {"epochs": 10} != start.settings


@pytest.mark.parametrize(("accuracies", "expected_number"), [((0.9, 0.2, 0.6), 1), ((0.55, 0.6, 0.55), 2)])
def test_starting_settings_stay_unless_the_gain_is_consistent_over_people(accuracies, expected_number):
    start = make_trial(1, {"layers": 1}, 0.5, person_accuracies=(0.5, 0.5, 0.5))
    challenger = make_trial(2, {"layers": 2}, np.mean(accuracies), person_accuracies=accuracies)
    assert select_best_trial([start, challenger]).number == expected_number
