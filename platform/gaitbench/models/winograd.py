"""Winograd convolution for fp32 on a CPU, with a half to a quarter of the multiplications of direct convolution.

The method is from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks": evaluate each input tile and
the kernel as polynomials, multiply the values, and interpolate. PyTorch implements it only for GPUs, and its rounding
error is too large in bf16.
"""

import math
from functools import lru_cache, reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

EVALUATION_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
"""The finite points at which polynomials are evaluated. The point at infinity is always added."""
MAX_POINTS_BY_AXIS_COUNT = {1: 8, 2: 6}
"""Per axis. More points allow larger tiles, but increase the rounding error and the cost of the transforms."""
MAX_CHUNK_PIXELS = 8192
"""The batch is processed in chunks of about this size, so that intermediate tensors fit in the CPU cache."""
MAX_AXIS_LENGTH = 512
"""The memory of an axis's transforms is quadratic in its length."""
SPARSE_MULTIPLY_COST, KERNEL_ELEMENT_COST = 4, 30
"""The cost of one sparse multiplication and of one transformed kernel element, in dense multiplications."""

Axes = tuple[tuple[int, tuple[int, ...]], ...]
"""For each axis, its length and the delays of the kernel's taps. The sorted delays must be evenly spaced."""


class _AxisTransforms(NamedTuple):
    """The transform matrices for one axis.

    Attributes:
        input: [points, tiles, length].
        output: [points, tiles, length].
        kernel: [points, taps].
    """

    input: NDArray[np.float64]
    output: NDArray[np.float64]
    kernel: Tensor


def _build_axis_transforms(length: int, delays: tuple[int, ...], max_points: int) -> _AxisTransforms:
    tap_count, indices = len(delays), np.arange(length)
    dilation = (max(delays) - min(delays)) // (tap_count - 1)
    starts_by_size = {size: indices[indices // dilation % size == 0] for size in range(1, max_points + 2 - tap_count)}
    tile_size = min(starts_by_size, key=lambda size: len(starts_by_size[size]) * (size + tap_count - 1))
    point_count = tile_size + tap_count - 1

    def build_vandermonde(term_count: int) -> NDArray[np.float64]:
        finite_rows = np.vander(EVALUATION_POINTS[: point_count - 1], term_count, increasing=True)
        return np.vstack([finite_rows, np.eye(term_count)[-1]])

    def expand_to_tiles(matrix: NDArray[np.float64], delay: int) -> NDArray[np.float64]:
        tile_indices = starts_by_size[tile_size][:, None] + dilation * np.arange(matrix.shape[1]) - delay
        return np.einsum("pi,til->ptl", matrix, tile_indices[..., None] == indices)

    interpolation = np.linalg.inv(build_vandermonde(point_count)).T
    tap_order = [(max(delays) - delay) // dilation for delay in delays]
    return _AxisTransforms(
        input=expand_to_tiles(interpolation * (abs(interpolation) > 1e-9), max(delays)),
        output=expand_to_tiles(build_vandermonde(tile_size), 0),
        kernel=torch.tensor(build_vandermonde(tap_count).take(tap_order, axis=1)),
    )


@lru_cache(64)
def _get_transforms(axes: Axes) -> list[_AxisTransforms]:
    return [_build_axis_transforms(*axis, MAX_POINTS_BY_AXIS_COUNT[len(axes)]) for axis in axes]


@lru_cache(1024)
def _estimate_cost_reduction(axes: Axes, batch_size: int, in_channels: int, out_channels: int) -> float:
    """Return the cost of direct convolution minus that of `convolve`, in dense multiplications."""
    transforms = _get_transforms(axes)
    point_count = math.prod(transform.input.shape[0] for transform in transforms)
    tile_count = math.prod(transform.input.shape[1] for transform in transforms)
    direct_count = math.prod(length * len(delays) for length, delays in axes)
    reduction_per_filter = batch_size * (direct_count - point_count * tile_count) - KERNEL_ELEMENT_COST * point_count
    sparse_count = in_channels * math.prod(np.count_nonzero(transform.input) for transform in transforms)
    sparse_count += out_channels * math.prod(np.count_nonzero(transform.output) for transform in transforms)
    return float(reduction_per_filter * in_channels * out_channels - SPARSE_MULTIPLY_COST * batch_size * sparse_count)


def is_winograd_faster(x: Tensor, out_channels: int, axes: Axes) -> bool:
    """Return whether `convolve` supports this convolution and has a lower estimated cost than direct convolution.

    Args:
        x: The input [batch, *lengths, in_channels].
        out_channels: The number of output channels.
        axes: The length and the tap delays of each convolved axis.
    """
    if x.device.type != "cpu" or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling():
        return False
    if max(x.shape[1:-1]) > MAX_AXIS_LENGTH:
        return False
    return _estimate_cost_reduction(axes, len(x), x.shape[-1], out_channels) > 0


class _SparseMatrix:
    """A CSR matrix whose product uses `embedding_bag`, which is faster than `torch.sparse`."""

    def __init__(self, scipy_matrix: Any, dtype: torch.dtype) -> None:
        csr = scipy_matrix.tocsr()
        self.column_indices, self.row_offsets = torch.tensor(csr.indices), torch.tensor(csr.indptr[:-1])
        self.values = torch.tensor(csr.data, dtype=dtype)

    def __matmul__(self, x: Tensor) -> Tensor:
        dense = x.detach().flatten(0, -2)
        return F.embedding_bag(self.column_indices, dense, self.row_offsets, mode="sum", per_sample_weights=self.values)


@lru_cache(64)
def _get_batch_matrices(
    axes: Axes, batch_size: int, kind: Literal["input", "output"], dtype: torch.dtype
) -> tuple[_SparseMatrix, _SparseMatrix]:
    """Return the matrix that maps a batch's pixels to [points × batch × tiles], and its transpose."""
    from scipy import sparse

    axis_matrices = [getattr(transform, kind) for transform in _get_transforms(axes)]
    factors = [sparse.eye_array(batch_size)]
    factors += [sparse.csr_array(matrix.reshape(-1, matrix.shape[2])) for matrix in axis_matrices]
    row_order = np.arange(math.prod(factor.shape[0] for factor in factors))
    row_order = row_order.reshape(batch_size, *(size for matrix in axis_matrices for size in matrix.shape[:2]))
    row_order = row_order.transpose(*range(1, row_order.ndim, 2), *range(0, row_order.ndim, 2))
    batch_matrix = reduce(lambda left, right: sparse.kron(left, right, "csr"), factors)[row_order.ravel()]
    return _SparseMatrix(batch_matrix, dtype), _SparseMatrix(batch_matrix.T, dtype)


class _WinogradConv(torch.autograd.Function):
    """Convolves [batch, *lengths, in_channels] with a transformed kernel [points, out_channels, in_channels]."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, axes: Axes) -> Tensor:
        input_matrix, _ = _get_batch_matrices(axes, len(x), "input", x.dtype)
        _, output_transpose = _get_batch_matrices(axes, len(x), "output", x.dtype)
        tiles = (input_matrix @ x).view(len(kernel), -1, x.shape[-1])
        ctx.axes = axes
        ctx.save_for_backward(tiles, kernel)
        return (output_transpose @ torch.bmm(tiles, kernel.mT)).view(*x.shape[:-1], -1)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor, None]:
        tiles, kernel = ctx.saved_tensors
        output_matrix, _ = _get_batch_matrices(ctx.axes, len(grad_output), "output", grad_output.dtype)
        grad_products = (output_matrix @ grad_output.contiguous()).view(*tiles.shape[:2], -1)
        grad_input = None
        if ctx.needs_input_grad[0]:
            _, input_transpose = _get_batch_matrices(ctx.axes, len(grad_output), "input", grad_output.dtype)
            grad_input = (input_transpose @ torch.bmm(grad_products, kernel)).view(*grad_output.shape[:-1], -1)
        return grad_input, torch.bmm(grad_products.mT, tiles), None


def convolve(x: Tensor, weight: Tensor, axes: Axes) -> Tensor:
    """Convolve with zero padding, and return [batch, *lengths, out_channels].

    Args:
        x: The input [batch, *lengths, in_channels].
        weight: The kernel [out_channels, *taps, in_channels].
        axes: The length and the tap delays of each convolved axis.
    """
    kernel_matrix = reduce(torch.kron, (transform.kernel for transform in _get_transforms(axes))).to(x.dtype)
    kernel = kernel_matrix @ weight.movedim(0, -2).reshape(kernel_matrix.shape[1], -1)
    kernel = kernel.view(-1, len(weight), x.shape[-1])
    chunk_count = min(len(x), math.ceil(x[..., 0].numel() / MAX_CHUNK_PIXELS))
    if chunk_count == 1:
        return _WinogradConv.apply(x, kernel, axes)
    return torch.cat([_WinogradConv.apply(chunk, kernel, axes) for chunk in x.chunk(chunk_count)])


class Conv3x3(nn.Conv2d):
    """A 3×3 convolution with padding 1, which uses the Winograd algorithm when that is faster.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        bias: Whether to add a learnable bias.
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, bias=bias)

    def forward(self, images: Tensor) -> Tensor:
        x, axes = images.permute(0, 2, 3, 1), tuple((length, (1, 0, -1)) for length in images.shape[2:])
        if not is_winograd_faster(x, self.out_channels, axes):
            return super().forward(images)
        y = convolve(x, self.weight.permute(0, 2, 3, 1), axes)
        return (y if self.bias is None else y + self.bias).permute(0, 3, 1, 2)
