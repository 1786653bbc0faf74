"""A training step as one CUDA graph. For a small network, launching the kernels takes longer than running them."""

import logging
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

MAX_QUEUED_STEPS = 4
"""The number of steps by which the host may lead the GPU. It is bounded because time limits use the host's clock."""
RELATIVE_TOLERANCE = 0.05
"""Of the norm of a step's update. Some kernels add in no fixed order, so two eager steps differ too."""
Step = Callable[[], None]


@dataclass(frozen=True)
class StepState:
    """Everything that a training step changes.

    Attributes:
        network: Holds the buffers.
        optimizer: Holds the parameters and its own state.
        loss_sum: The tensor to which the step adds its loss.
        generator: The generator of batches and augmentation. Dropout uses the device's default generator.
    """

    network: nn.Module
    optimizer: torch.optim.Optimizer
    loss_sum: Tensor
    generator: torch.Generator

    def list_generators(self) -> list[torch.Generator]:
        if self.loss_sum.is_cuda:
            return [self.generator, torch.cuda.default_generators[self.loss_sum.device.index]]
        return [self.generator, torch.default_generator]

    def list_tensor_groups(self) -> list[list[Tensor]]:
        """Return the tensors by kind, since the updates of different kinds have different scales."""
        states: dict[str, list[Tensor]] = {}
        for state in self.optimizer.state.values():
            for name, value in state.items():
                if isinstance(value, Tensor):
                    states.setdefault(name, []).append(value)
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        return [parameters, list(self.network.buffers()), [self.loss_sum], *states.values()]

    def copy_tensors(self) -> list[list[Tensor]]:
        return [[tensor.detach().clone() for tensor in group] for group in self.list_tensor_groups()]

    @torch.no_grad()
    def restore_tensors(self, copies: Sequence[Sequence[Tensor]]) -> None:
        """Write `copies` in place, since a graph refers to the tensors by address."""
        for group, group_copies in zip(self.list_tensor_groups(), copies, strict=True):
            for tensor, copy in zip(group, group_copies, strict=True):
                tensor.copy_(copy)


def _measure_distance(first: Sequence[Tensor], second: Sequence[Tensor]) -> float:
    return float(sum((a.float() - b.float()).square().sum().cpu() for a, b in zip(first, second, strict=True))) ** 0.5


def compare_steps(replay: Step, step: Step, state: StepState) -> bool:
    """Return whether `replay` and `step` make the same update. Only the update of `step` remains in `state`."""
    initial = state.copy_tensors()
    generator_states = [generator.get_state() for generator in state.list_generators()]
    replay()
    replayed = state.copy_tensors()
    state.restore_tensors(initial)
    for generator, generator_state in zip(state.list_generators(), generator_states, strict=True):
        generator.set_state(generator_state)
    step()
    return all(
        _measure_distance(actual, expected) <= RELATIVE_TOLERANCE * _measure_distance(before, expected)
        for before, actual, expected in zip(initial, replayed, state.copy_tensors(), strict=True)
    )


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Return one stream per device, because cuBLAS retains a workspace for every stream that it has used."""
    return torch.cuda.Stream(device)


def _run_and_capture(step: Step, state: StepState) -> Step | None:
    """Run `step` once, and return a function that replays it, or None if it cannot be captured."""
    graph, stream = torch.cuda.CUDAGraph(), _get_capture_stream(state.loss_sum.device)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()  # Initialises the optimiser state before the capture, or every replay would reset it.
    torch.cuda.current_stream().wait_stream(stream)
    generator_states = [generator.clone_state() for generator in state.list_generators()]
    if torch.__version__ < "2.16":  # From 2.16, the capture registers the generator, and this call is deprecated.
        graph.register_generator_state(state.generator)
    try:
        with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream):
            step()
    except RuntimeError:
        state.optimizer.zero_grad()  # A capture allocates the gradients, but does not compute them.
        for generator, generator_state in zip(state.list_generators(), generator_states, strict=True):
            generator.graphsafe_set_state(generator_state)  # The old state may still be marked as capturing.
        return None
    completion_events = deque(torch.cuda.Event() for _ in range(MAX_QUEUED_STEPS))

    def replay() -> None:
        completion_events[0].synchronize()
        graph.replay()
        completion_events[0].record()
        completion_events.rotate(-1)

    return replay


class CudaGraphStep:
    """A callable that runs one training step, as a graph if that gives the result of the eager step.

    The first call runs and captures `step`. The second compares a replay with `step`. Later calls replay the graph if
    both succeeded, and run `step` otherwise.

    Args:
        step: One training step. A replay executes no Python code, so every value that varies must be in a tensor.
        state: What `step` changes.
        run_and_capture: Runs `step`, and returns its replay or None.
    """

    def __init__(
        self,
        step: Step,
        state: StepState,
        run_and_capture: Callable[[Step, StepState], Step | None] = _run_and_capture,
    ) -> None:
        self._step, self._state, self._run_and_capture = step, state, run_and_capture
        self._call_count = 0
        self.replay: Step | None = None

    def __call__(self) -> None:
        self._call_count += 1
        if self.replay and self._call_count > 2:
            self.replay()
            return
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*capturable=True")
            if self._call_count == 1:
                self.replay = self._run_and_capture(self._step, self._state)
            elif self.replay is None:
                self._step()
            elif not compare_steps(self.replay, self._step, self._state):
                self.replay = None
        if self._call_count == 2 and self.replay is None:
            logging.getLogger("gaitbench").warning(
                "The step has no CUDA graph with the same result, so it runs eagerly."
            )
