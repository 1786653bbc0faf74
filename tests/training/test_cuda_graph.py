"""The check of a graph's first replay, on the CPU, with functions in place of graphs."""

import pytest
import torch
from torch import nn

from gaitbench.training.cuda_graph import CudaGraphStep, StepState


def train_network(make_replay):
    """Return the state after five steps, and whether the replay stayed in use. None trains without CudaGraphStep."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(8, 8, bias=False), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Linear(8, 2))
    state = StepState(network, torch.optim.AdamW(network.parameters()), torch.zeros(()), torch.Generator())

    def step():
        loss = network(torch.randn(16, 8, generator=state.generator)).square().mean()
        loss.backward()
        state.optimizer.step()
        state.optimizer.zero_grad()
        state.loss_sum.add_(loss.detach())

    def run_and_capture(step, state):
        step()
        return make_replay(step, state)

    run_step = CudaGraphStep(step, state, run_and_capture) if make_replay else step
    for index in range(5):
        state.optimizer.param_groups[0]["lr"] = 0.01 * (1 + index)
        run_step()
    return state.copy_tensors(), getattr(run_step, "replay", None) is not None


def make_faulty_replay(corrupt):
    def make_replay(step, state):
        def replay():
            learning_rate = state.optimizer.param_groups[0]["lr"]
            corrupt(state)
            step()
            state.optimizer.param_groups[0]["lr"] = learning_rate

        return replay

    return make_replay


REPLAYS = {
    "faithful": lambda step, _: step,
    "capture fails": lambda *_: None,
    "same batch": make_faulty_replay(lambda state: state.generator.manual_seed(1)),
    "same dropout mask": make_faulty_replay(lambda _: torch.manual_seed(0)),
    "constant learning rate": make_faulty_replay(lambda state: state.optimizer.param_groups[0].update(lr=0.01)),
    "not finite": make_faulty_replay(lambda state: state.network[1].running_mean.fill_(torch.nan)),
}


@pytest.mark.parametrize("name", REPLAYS)
def test_result_is_that_of_eager_steps_and_only_a_faithful_replay_is_kept(name):
    (actual, is_replay_kept), (expected, _) = train_network(REPLAYS[name]), train_network(None)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert is_replay_kept == (name == "faithful")
