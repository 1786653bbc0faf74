"""The reference implementation: the built-in networks with standard PyTorch layers, and a standard training loop."""

import copy
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from gaitbench.models.dsda import DSDA
from gaitbench.models.layers import ConvPool, apply_mish
from gaitbench.models.tcn import KERNEL_SIZE, CausalLayer
from gaitbench.models.winograd import Conv3x3


class ReferenceCausalLayer(nn.Module):
    """A `CausalLayer` computed with `nn.Conv1d`. Its input and output are [batch, frames, channels].

    Args:
        layer: The layer whose weights are used.
    """

    def __init__(self, layer: CausalLayer) -> None:
        super().__init__()
        in_channels, out_channels = layer.taps.in_features // KERNEL_SIZE, layer.taps.out_features
        self.conv = nn.Conv1d(in_channels, out_channels, KERNEL_SIZE, dilation=layer.dilation, bias=False)
        kernel = layer.taps.weight.view(out_channels, KERNEL_SIZE, in_channels)
        self.conv.weight.data = kernel.flip(1).transpose(1, 2).contiguous()
        self.norm, self.activate, self.skip = layer.norm, layer.activate, nn.Identity()
        if isinstance(layer.skip, nn.Linear):
            self.skip = nn.Conv1d(in_channels, out_channels, 1)
            self.skip.weight.data, self.skip.bias.data = layer.skip.weight.unsqueeze(2), layer.skip.bias.data

    def forward(self, x: Tensor) -> Tensor:
        x = x.transpose(1, 2)
        y = self.conv(F.pad(x, ((KERNEL_SIZE - 1) * self.conv.dilation[0], 0)))
        return (self.activate(self.norm(y)) + self.skip(x)).transpose(1, 2)


def _reset_input_strides(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """The strides of a single-channel image can make PyTorch select its channels-last kernels."""
    return inputs[0].reshape(-1).view(inputs[0].shape)


def build_reference_network(optimized_network: nn.Module) -> nn.Module:
    """Return a copy of `optimized_network` with the same weights and every optimisation disabled."""
    network = copy.deepcopy(optimized_network).to(memory_format=torch.contiguous_format)
    if isinstance(network, DSDA):  # Encode every window independently.
        network.overlap, network.encoded_scales = None, network.scales
    for module in list(network.modules()):
        if getattr(module, "activate", None) is apply_mish:
            module.activate = F.mish
        if isinstance(module, ConvPool):
            module.pool_before_activation = False
        if isinstance(module, Conv3x3):
            module.__class__ = nn.Conv2d
        if isinstance(module, nn.Conv2d) and module.in_channels == 1:
            module.weight.data = module.weight.data.flatten().view(module.weight.shape)
            module.register_forward_pre_hook(_reset_input_strides)
    for index, layer in enumerate(getattr(network, "layers", [])):
        network.layers[index] = ReferenceCausalLayer(layer)
    return network


class ReferenceClipDataset(Dataset):
    """A map-style data set of (clip, person index) pairs.

    Args:
        spectrograms: One standardised spectrogram [frames, rows] per person.
        frame_count: The clip length before striding.
        start_indices: The first frame of each clip. Clips that exceed a spectrogram are omitted.
        frame_stride: The step between a clip's frames.
    """

    def __init__(
        self, spectrograms: list[Tensor], frame_count: int, start_indices: Sequence[int], frame_stride: int = 1
    ) -> None:
        self.spectrograms, self.frame_count, self.frame_stride = spectrograms, frame_count, frame_stride
        self.clip_indices = [
            (person_index, start)
            for person_index, spectrogram in enumerate(spectrograms)
            for start in start_indices
            if start + frame_count <= len(spectrogram)
        ]

    def __len__(self) -> int:
        return len(self.clip_indices)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        person_index, start = self.clip_indices[index]
        strided_frames = self.spectrograms[person_index][start :: self.frame_stride]
        return strided_frames[: self.frame_count // self.frame_stride], person_index


def run_training_steps(
    network: nn.Module, dataset: ReferenceClipDataset, *, batch_size: int, device: torch.device, bf16: bool
) -> Iterator[None]:
    """Train with AdamW indefinitely, and yield after each step.

    Args:
        network: The network to train.
        dataset: The training clips.
        batch_size: The number of clips per step.
        device: The device to train on.
        bf16: Whether to use bfloat16 autocast.
    """
    network.to(device).train()
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-3)
    loader = DataLoader(dataset, batch_size, shuffle=True, drop_last=True, pin_memory=device.type == "cuda")
    while True:
        for inputs, labels in loader:
            with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
                loss = F.cross_entropy(network(inputs.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield
