"""The scheduler's decisions, with a fake clock and simulated fits."""

import heapq
import itertools
from dataclasses import replace

import pytest

from gaitbench.radar.clip_spec import ClipSpec
from gaitbench.search.budget import SHUTDOWN_S, Budget
from gaitbench.search.scheduler import MAX_INITIAL_FAILURES, Scheduler
from gaitbench.search.study_state import StudyHistory
from gaitbench.store.records import Study
from gaitbench.training.fit_record import CurvePoint, FitRecord
from gaitbench.training.fit_request import FitResult
from gaitbench.training.loop import FitConfig
from tests.support import make_experiment

SPACE = {"learning_rate": {"low": 0.001, "high": 0.1, "log": True, "start": 0.01}}


def make_history(study_id="a", space=SPACE):
    study = Study(id=study_id, key=make_experiment(space=space), has_default_space=False)
    config = FitConfig(model="tcn", settings={}, person_count=2, clip_spec=ClipSpec(1, 0.5, 20), seed=7)
    return StudyHistory(study=study, fit_config=config)


def make_result(score=0.5, duration_s=1.0, status="completed", completed_fraction=1.0):
    metrics = {"valid_clip_accuracy": score, "valid_loss": 1}
    curve = tuple(CurvePoint(stage=stage, elapsed_s=0, metrics=metrics) for stage in range(1, 9))
    return FitResult(
        record=FitRecord(
            status=status, started_at=0, duration_s=duration_s, curve=curve, completed_fraction=completed_fraction
        )
    )


def make_scheduler(histories, slot_count=1, **budget):
    return Scheduler(histories, Budget(**budget), slot_count, clock=lambda: 0.0)


def simulate_search(histories, budget, slot_count, get_duration_s):
    """Return each request with its duration, and the time at which the last one ended."""
    now_s, running, finished = 0.0, [], []
    scheduler = Scheduler(histories, budget, slot_count, clock=lambda: now_s)
    while True:
        for request in iter(scheduler.ask, None):
            heapq.heappush(running, (now_s + get_duration_s(request), request.id, request))
        if not running:
            return finished, now_s
        assert len(running) <= slot_count
        now_s, _, request = heapq.heappop(running)
        finished.append((request, get_duration_s(request)))
        scheduler.tell(request, make_result(duration_s=get_duration_s(request)))


def make_cost_function(trial_s_by_study):
    """A refit has twice its trial's data, and a calibration."""

    def get_duration_s(request):
        full_duration_s = trial_s_by_study[request.study_id] * (1 if request.kind == "trial" else 2.8)
        return min(full_duration_s, request.config.time_limit_s)

    return get_duration_s


def test_fast_and_slow_models_get_equal_time_and_neither_refit_is_truncated():
    costs_s = {"slow": 12, "fast": 2}
    finished, _ = simulate_search(list(map(make_history, costs_s)), Budget(total_s=235), 1, make_cost_function(costs_s))
    slow, fast = ([s for request, s in finished if request.study_id == name] for name in costs_s)
    assert [sum(slow), sum(fast)] == pytest.approx([100, 100], abs=12)
    assert len(fast) > 4 * len(slow) and [slow[-1], fast[-1]] == pytest.approx([2.8 * 12, 2.8 * 2])


@pytest.mark.parametrize(
    "case", [(1, 2, 150, 4, 0.8), (8, 2, 900, 20, 0.88), (30, 8, 900, 20, 0.88), (2, 32, 1800, 40, 0.9)]
)
def test_fits_end_within_the_budget_and_keep_the_slots_busy(case, monkeypatch):
    (study_count, slot_count, budget_s, trial_s, min_utilisation), numbers = case, itertools.count()
    monkeypatch.setattr("gaitbench.search.scheduler.propose_settings", lambda *_, **__: ({"n": next(numbers)}, "tpe"))
    monkeypatch.setattr("gaitbench.search.scheduler.compute_pruning_thresholds", lambda *_: {})
    costs_s = dict.fromkeys(map(str, range(study_count)), trial_s)
    histories, budget = list(map(make_history, costs_s)), Budget(total_s=budget_s)
    finished, end_s = simulate_search(histories, budget, slot_count, make_cost_function(costs_s))
    assert end_s <= budget_s - SHUTDOWN_S
    assert sum(duration_s for _, duration_s in finished) / (slot_count * budget_s) >= min_utilisation
    assert [(r.kind, s) for r, s in finished[-study_count:]] == [("refit", 2.8 * trial_s)] * study_count


@pytest.mark.parametrize(("study_count", "slot_count"), [(1, 2), (3, 2), (8, 2), (2, 32)])
def test_fits_that_use_their_whole_limit_end_within_the_budget(study_count, slot_count):
    histories = [make_history(str(index)) for index in range(study_count)]
    _, end_s = simulate_search(histories, Budget(total_s=900), slot_count, lambda r: r.config.time_limit_s)
    assert 750 <= end_s <= 900


def test_concurrent_trials_are_counted_equally():
    requests = list(iter(make_scheduler([make_history("a"), make_history("b")], 99, trials_per_study=5).ask, None))
    assert [[r.number for r in requests if r.study_id == name] for name in "ab"] == [[1, 2, 3, 4, 5]] * 2


def test_trials_are_pruned_at_the_median_and_only_a_completed_one_is_refit():
    scheduler = make_scheduler([make_history()], trials_per_study=4, repeat_count=2)
    results = [make_result(0.2), make_result(0.9, status="stopped"), make_result(0.4), make_result(0.1)]
    thresholds = []
    for result in results:
        request = scheduler.ask()
        thresholds.append(request.pruning_thresholds)
        scheduler.tell(request, result)
    assert thresholds[0] == {} and thresholds[3] == {2: 0.4, 4: 0.4}
    for repeat in range(2):
        request = scheduler.ask()
        assert (request.kind, request.number, request.repeat, request.config.seed) == ("refit", 3, repeat, 7 + repeat)
        scheduler.tell(request, make_result())
    assert scheduler.ask() is None


def test_study_whose_trials_all_fail_is_abandoned_and_retried_by_the_next_command():
    scheduler = make_scheduler([make_history()], trials_per_study=1000)
    for request in iter(scheduler.ask, None):
        scheduler.tell(request, make_result(status="diverged"))
    trials = scheduler.get_status("a").trials
    assert len(trials) == MAX_INITIAL_FAILURES
    request = make_scheduler([replace(make_history(), trials=trials)], trials_per_study=1).ask()
    assert (request.number, request.proposed_by) == (MAX_INITIAL_FAILURES + 1, "start")


@pytest.mark.parametrize(("total_s", "expected_kind"), [(50, "refit"), (100, "refit"), (200, "trial"), (None, "trial")])
def test_truncated_configuration_is_rerun_only_with_more_time(total_s, expected_kind):
    history = make_history(space={"layers": [2]})
    first = make_scheduler([history], total_s=100)
    first.tell(first.ask(), make_result(0.9, completed_fraction=0.3))
    second = make_scheduler([replace(history, trials=first.get_status("a").trials)], total_s=total_s)
    request = second.ask()
    assert request.kind == expected_kind
    if expected_kind == "trial":
        second.tell(request, make_result(0.5))
        assert second.get_status("a").best_trial.number == 2
