"""The Muon optimiser (Jordan et al., 2024), with the update scale of Liu et al. (2025), which matches AdamW's.

`torch.optim.Muon` takes no convolution kernels, and computes in bf16, which most CPUs have to emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_STEPS = 4
ADAMW_UPDATE_RMS = 0.2
MAX_BLOCK_ROWS = 128
"""Larger matrices are orthogonalised in blocks of rows, so that the cost is linear in the parameter count."""
MIN_MATRIX_SIZE = 16


def is_matrix(parameter: Tensor) -> bool:
    """Return whether `parameter` is a weight matrix or a convolution kernel that is large enough to orthogonalise."""
    return parameter.ndim >= 2 and min(len(parameter), parameter[0].numel()) >= MIN_MATRIX_SIZE


def orthogonalize(matrix: Tensor) -> Tensor:
    """Return `matrix` with singular values near 1, scaled to elements with an RMS near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    block_count = -(-len(matrix) // MAX_BLOCK_ROWS)
    x = matrix.unflatten(0, (1 if len(matrix) % block_count else block_count, -1))
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.flatten(0, 1).to(matrix.dtype) * matrix.shape[1] ** 0.5


class Muon(torch.optim.AdamW):
    """Orthogonalised Nesterov momentum for the hidden weight matrices, and AdamW for the other parameters.

    Args:
        matrices: The parameters that Muon updates, which are among `params`.
        **adamw_kwargs: The arguments of AdamW, whose learning rate and weight decay apply to all parameters.
    """

    def __init__(self, matrices: Iterable[Tensor], **adamw_kwargs: Any) -> None:
        super().__init__(**adamw_kwargs)
        self._matrices = list(matrices)
        self.register_step_pre_hook(Muon._update_matrices)

    @torch.no_grad()
    def _update_matrices(self, *_: Any) -> None:
        """Update each matrix, and remove its gradient, so that AdamW skips it."""
        group = self.param_groups[0]
        for matrix in self._matrices:
            if matrix.grad is None:
                continue
            state = self.state[matrix]
            if not state:
                state["momentum_buffer"] = torch.zeros_like(matrix)
            direction = matrix.grad.lerp_(state["momentum_buffer"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            update = orthogonalize(direction.flatten(1)).mul_(ADAMW_UPDATE_RMS * group["lr"])
            matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(matrix.shape))
            matrix.grad = None
