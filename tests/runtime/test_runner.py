"""FitRunner's decisions, with a scripted executor and a simulated clock."""

import math
from dataclasses import replace

import pytest

from gaitbench.errors import UserError
from gaitbench.runtime.executor import InProcessExecutor
from gaitbench.runtime.runner import MAX_RETRIES, FitRunner, get_timeout_s
from tests.runtime.fakes import make_request, make_result, wait_for_all


class ScriptedExecutor(InProcessExecutor):
    """`get_outcome` returns a request's outcome, or None while it runs. Each `wait` takes a simulated second."""

    def __init__(self, get_outcome):
        super().__init__()
        self.get_outcome, self.now_s, self.running, self.killed_ids, self.submitted = get_outcome, 0, {}, set(), []

    def submit(self, request):
        self.submitted.append((request.number, sorted(other.number for other in self.running.values())))
        self.running[request.id] = request

    def wait(self, timeout_s):
        self.now_s += 1
        outcomes = {
            request_id: RuntimeError("killed") if request_id in self.killed_ids else self.get_outcome(request)
            for request_id, request in self.running.items()
        }
        return [(self.running.pop(request_id).id, outcome) for request_id, outcome in outcomes.items() if outcome]

    def list_started(self):
        return list(self.running)

    def kill(self, request_id):
        self.killed_ids.add(request_id)


def create_runner(get_outcome, **options):
    executor = ScriptedExecutor(get_outcome)
    return executor, FitRunner(executor, lambda: executor.now_s, **options)


def test_retries_are_limited():
    executor, runner = create_runner(lambda _: RuntimeError("the node is low on memory"))
    runner.submit(make_request(executor, 1))
    assert wait_for_all(runner)[1].status == "out-of-memory" and len(executor.submitted) == 1 + MAX_RETRIES


@pytest.mark.parametrize("budget_s", [30, 150, 900, 8 * 3600])
def test_fit_that_is_due_to_end_with_the_budget_is_killed_before_twice_the_budget(budget_s):
    config = make_request(InProcessExecutor(), 1).config
    for time_limit_s in (1, budget_s / 5, budget_s):
        overrun_s = get_timeout_s(replace(config, time_limit_s=time_limit_s), budget_s) - time_limit_s
        assert 10 <= overrun_s <= budget_s / 2
    assert get_timeout_s(replace(config, model="vgg16", time_limit_s=1), budget_s) > 600
    assert get_timeout_s(replace(config, time_limit_s=math.inf), None) == math.inf


def test_model_that_always_hangs_costs_one_timeout_and_other_models_continue():
    executor, runner = create_runner(lambda r: None if "fault" in r.config.settings else make_result(), budget_s=60)
    records = {}
    for number, (name, hangs) in enumerate([("a", True), ("a", True), ("b", False), ("b", True), ("b", False)]):
        runner.submit(make_request(executor, number, name=name, time_limit_s=5, **({"fault": 1} if hangs else {})))
        records |= wait_for_all(runner)
    assert [(record.status, record.duration_s) for record in records.values()] == [
        ("too-slow", 22),
        ("too-slow", 0),
        ("completed", 0),
        ("too-slow", 22),
        ("completed", 0),
    ]
    assert "Either the model hangs" in records[0].error and "not started" in records[1].error


def test_refit_that_runs_out_of_memory_runs_again_alone():
    def get_outcome(request):
        if request.number == 2:
            return make_result() if executor.now_s > 5 else None
        return make_result("out-of-memory" if request.number == 3 or len(executor.running) > 1 else "completed")

    executor, runner = create_runner(get_outcome)
    for number in (1, 2, 3):
        runner.submit(make_request(executor, number, kind="refit"))
    statuses = {number: record.status for number, record in wait_for_all(runner).items()}
    assert statuses == {1: "completed", 2: "completed", 3: "out-of-memory"}
    assert executor.submitted[3:] == [(1, []), (3, [])]


def test_finished_result_is_returned_before_a_fatal_error_is_raised():
    executor, runner = create_runner(lambda request: UserError("old driver") if request.number == 1 else make_result())
    for number in (1, 2):
        runner.submit(make_request(executor, number))
    assert [request.number for request, _ in runner.wait()] == [2]
    with pytest.raises(UserError, match="old driver"):
        runner.wait()
