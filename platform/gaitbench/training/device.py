"""Device and precision selection, and the configuration of worker processes."""

import ctypes
import gc
import importlib
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Make cuDNN compute in full fp32. `cudnn.flags(allow_tf32=...)` raises once `fp32_precision` has been set."""
    operators: list[Any] = [torch.backends.cudnn.conv, torch.backends.cudnn.rnn]  # type: ignore[attr-defined]
    previous_precisions = [operator.fp32_precision for operator in operators]
    for operator in operators:
        operator.fp32_precision = "ieee"
    try:
        yield
    finally:
        for operator, precision in zip(operators, previous_precisions, strict=True):
            operator.fp32_precision = precision


def _pad_narrow_input(conv: nn.Conv2d, inputs: tuple[Tensor, ...]) -> Tensor | None:
    """Append zero columns to an input that is narrower than the stride of `conv`, which leaves the output unchanged.

    For that shape, oneDNN's bf16 kernel returns uninitialised memory in the weight gradient.
    """
    if not inputs or inputs[0].shape[-1] >= conv.stride[1] or not torch.is_autocast_enabled("cpu"):
        return None
    has_same_padding = 2 * conv.padding[1] == conv.dilation[1] * (conv.kernel_size[1] - 1)
    return F.pad(inputs[0], (0, conv.stride[1] - inputs[0].shape[-1])) if has_same_padding else None


@dataclass(frozen=True)
class DeviceConfig:
    """The device and the precision of a fit.

    Attributes:
        device: The CPU or one GPU.
        bf16: Whether to use bfloat16 autocast instead of fp32.
    """

    device: torch.device
    bf16: bool

    @classmethod
    def detect(cls) -> "DeviceConfig":
        """Select CUDA if available, and bf16 if the hardware supports it, unless GAITBENCH_PRECISION is fp32."""
        allow_bf16 = os.environ.get("GAITBENCH_PRECISION") != "fp32"
        if torch.cuda.is_available():
            device = torch.device("cuda", torch.cuda.current_device())
            return cls(device, allow_bf16 and torch.cuda.is_bf16_supported(including_emulation=False))
        return cls(torch.device("cpu"), allow_bf16 and torch.cpu._is_avx512_bf16_supported())

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.bf16 else torch.float32

    @property
    def use_cuda_graphs(self) -> bool:
        """Whether training steps run as CUDA graphs, which GAITBENCH_CUDA_GRAPHS=1 enables."""
        return self.device.type == "cuda" and os.environ.get("GAITBENCH_CUDA_GRAPHS") == "1"

    def autocast(self) -> torch.autocast:
        """Return the autocast context for training, which is disabled in fp32."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    @contextmanager
    def inference_precision(self) -> Iterator[None]:
        """Like `autocast`, but without TF32, whose 10-bit mantissa would make GPU outputs differ from a CPU's."""
        is_cuda_fp32 = self.device.type == "cuda" and not self.bf16
        with disable_tf32() if is_cuda_fp32 else self.autocast():
            yield

    def place_network(self, network: nn.Module) -> nn.Module:
        """Move `network` to this device for training, with the `_pad_narrow_input` hook for bf16 on a CPU."""
        if self.device.type == "cpu" and self.bf16:
            for module in network.modules():
                if isinstance(module, nn.Conv2d) and module.stride[1] > 1 and module.padding_mode == "zeros":
                    module.register_forward_pre_hook(_pad_narrow_input)
        return network.to(self.device)

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else f"{platform.machine()} CPU"
        return f"{name}, {'bf16' if self.bf16 else 'fp32'}"


@dataclass(frozen=True)
class CudaFault:
    """The reason why torch cannot train on this machine's GPU."""

    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


def find_cuda_fault() -> CudaFault | None:
    """Return why the visible GPUs are unusable, or None if they are usable. Call it only where there should be one."""
    build = f"torch {torch.__version__}"
    if not (torch.version.cuda or torch.version.hip):
        return CudaFault(f"{build} is built without CUDA.", "Install PyPI's build of torch.")
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()  # It raises the cause, whereas `is_available` only returns False.
    except RuntimeError as error:
        cause = re.split(r"\. Please|\n", str(error))[0].rstrip(".")
        return CudaFault(
            f"{build} cannot use the GPU: {cause}.",
            f"Install an NVIDIA driver for CUDA {torch.version.cuda} (580 or later for CUDA 13), and reboot.",
        )
    supported = [int(match[1]) for name in torch.cuda.get_arch_list() if (match := re.match(r"sm_(\d+)", name))]
    for index in range(torch.cuda.device_count()):
        major, minor = torch.cuda.get_device_capability(index)
        if 10 * major + minor < min(supported, default=0):
            return CudaFault(
                f"{torch.cuda.get_device_name(index)} has compute capability {major}.{minor},"
                f" and {build} needs {min(supported) / 10}.",
                "Use a newer GPU, and leave this one out of CUDA_VISIBLE_DEVICES.",
            )
    return None


@dataclass(frozen=True, kw_only=True)
class GpuMemory:
    """The memory of this process's GPU.

    Attributes:
        total_bytes: The GPU's size.
        peak_bytes: The most that torch has reserved for tensors.
        context_bytes: What is in use outside torch's allocator: CUDA's context and kernels, and other processes.
    """

    total_bytes: int
    peak_bytes: int
    context_bytes: int


def measure_gpu_memory() -> GpuMemory | None:
    """Return the memory use so far, or None if this process has not used a GPU."""
    if not torch.cuda.is_initialized():
        return None
    free_bytes, total_bytes = torch.cuda.mem_get_info()
    return GpuMemory(
        total_bytes=total_bytes,
        peak_bytes=torch.cuda.max_memory_reserved(),
        context_bytes=total_bytes - free_bytes - torch.cuda.memory_reserved(),
    )


def release_gpu_memory() -> bool:
    """Return cached memory to the GPU, which other fits may share. Return False if CUDA no longer works.

    After an error such as an illegal address or a device-side assertion, every CUDA call of the process fails.
    """
    try:
        gc.collect()
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
    except RuntimeError:
        return False
    return True


def configure_worker_process(thread_count: int) -> None:
    """Configure torch, the garbage collector and malloc for training. Only workers call this: it is process-wide.

    Args:
        thread_count: The number of torch's intra-op threads.
    """
    torch.set_num_threads(thread_count)
    gc.disable()  # Collections during the import would repeatedly traverse all imported objects.
    importlib.import_module("torch._dynamo")  # Otherwise the first optimiser imports it, within a fit's time limit.
    gc.freeze()
    gc.enable()
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # By default, glibc unmaps each large tensor when it is freed, which causes page faults in the next step.
        m_trim_threshold, m_mmap_max = -1, -4  # The parameter numbers in malloc.h.
        libc = ctypes.CDLL(None)
        libc.mallopt(m_mmap_max, 0)
        libc.mallopt(m_trim_threshold, 2**31 - 1)


def release_memory() -> None:
    """Return freed memory to the operating system. Otherwise a worker keeps the peak size of its largest fit."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
