"""Waiting for nodes, with a simulated clock and status reports in the format of Ray's autoscaler."""

import json
import time
from contextlib import nullcontext
from dataclasses import asdict
from types import SimpleNamespace

import pytest
from ray.autoscaler._private.autoscaler import AutoscalerSummary
from ray.autoscaler._private.node_provider_availability_tracker import NodeProviderAvailabilityTracker
from ray.autoscaler.node_launch_exception import NodeLaunchException

from gaitbench.errors import UserError
from gaitbench.runtime import nodes, ray_patches

CONFIG = SimpleNamespace(slot_count=8)
QUOTA_MESSAGE = "You have requested more vCPU capacity than your current vCPU limit of 0 allows."


def make_report(pending_status=None, error_code=None):
    tracker = NodeProviderAvailabilityTracker()
    error = error_code and NodeLaunchException(error_code, QUOTA_MESSAGE, None)
    tracker.update_node_availability("gpu", time.time(), error)
    pending_nodes = [("10.84.0.9", "gpu", pending_status)] if pending_status else []
    return json.loads(json.dumps(asdict(AutoscalerSummary({}, None, pending_nodes, {}, [], tracker.summary()))))


@pytest.fixture
def simulate(monkeypatch):
    """Return a function that creates a NodeWaiter and its messages, from functions of the simulated time."""

    def create_waiter(count_slots, get_report):
        clock, messages = SimpleNamespace(now_s=0.0), []
        clock.monotonic, clock.sleep = lambda: clock.now_s, lambda _: setattr(clock, "now_s", clock.now_s + 5)
        monkeypatch.setattr(nodes, "time", clock)
        monkeypatch.setattr(nodes, "count_live_slots", lambda _: count_slots(clock.now_s))
        monkeypatch.setattr(nodes, "_reserve_slots", lambda *_: nullcontext(lambda: count_slots(clock.now_s)))
        monkeypatch.setattr(ray_patches, "read_autoscaler_report", lambda: get_report(clock.now_s))
        progress = SimpleNamespace(note=messages.append, update=lambda *fields: messages.append(fields[-1]))
        return nodes.NodeWaiter(progress), messages

    return create_waiter


def test_all_workers_are_awaited(simulate):
    waiter, messages = simulate(lambda s: (s >= 600) + 7 * (s >= 700), lambda _: make_report("setting-up"))
    assert (waiter.wait_for_slots(CONFIG), waiter.waited_s) == (8, 700)
    assert messages[-1] == "1 of 8 slots are free: 10.84.0.9 is setting-up"


def test_partial_quota_starts_with_the_nodes_that_came(simulate):
    waiter, messages = simulate(
        lambda s: 2 * (s >= 400), lambda s: make_report("setting-up" if s < 400 else None, "VcpuLimitExceeded")
    )
    assert (waiter.wait_for_slots(CONFIG), waiter.waited_s) == (2, 420)
    assert messages[-1] == f"Starting although only 2 of 8 slots are free: VcpuLimitExceeded: {QUOTA_MESSAGE}"


@pytest.mark.parametrize("method", ["wait_for_slots", "wait_for_replacement"])
@pytest.mark.parametrize(
    ("report", "reason", "expected_s"),
    [
        (make_report(error_code="VcpuLimitExceeded"), "VcpuLimitExceeded: .* vCPU limit of 0", 65),
        (make_report(error_code="InsufficientInstanceCapacity"), "InsufficientInstanceCapacity", 1805),
        (make_report("waiting-for-ssh"), "10.84.0.9 is waiting-for-ssh", 305),
        ({}, "no node is starting", 305),
    ],
)
def test_missing_nodes_end_with_the_autoscalers_reason(simulate, method, report, reason, expected_s):
    waiter, messages = simulate(lambda _: 0, lambda _: report)
    with pytest.raises(UserError, match=reason):
        getattr(waiter, method)(CONFIG)
    assert waiter.waited_s == expected_s and reason.split(":")[0] in messages[1]


def test_installing_node_is_awaited_and_unreachable_node_is_not(simulate):
    waiter, _ = simulate(lambda _: 1, lambda s: make_report("setting-up" if s < 100 else "waiting-for-ssh"))
    waiter.wait_for_installation()
    assert waiter.waited_s == 100
