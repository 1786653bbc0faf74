"""ResNet-18 and ResNet-50."""

from torch import Tensor, nn

from gaitbench.models.layers import ACTIVATIONS, Activation, ActivationLayer, scale_channels, to_image_batch
from gaitbench.models.registry import ModelSpec, Shape
from gaitbench.models.winograd import Conv3x3


def _build_conv_norm(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> nn.Sequential:
    conv: nn.Conv2d
    if (kernel_size, stride) == (3, 1):
        conv = Conv3x3(in_channels, out_channels, bias=False)
    else:
        conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out")
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels))


class ResidualBlock(nn.Module):
    """A basic or bottleneck residual block.

    Args:
        in_channels: The number of input channels.
        mid_channels: The number of channels of the 3×3 convolutions.
        stride: The stride of the first 3×3 convolution.
        bottleneck: Whether to use 1×1, 3×3 and 1×1 convolutions, with 4 × `mid_channels` output channels.
        activation: The activation function.
    """

    def __init__(
        self, in_channels: int, mid_channels: int, *, stride: int, bottleneck: bool, activation: Activation
    ) -> None:
        super().__init__()
        self.out_channels = 4 * mid_channels if bottleneck else mid_channels
        if bottleneck:
            self.body = nn.Sequential(
                _build_conv_norm(in_channels, mid_channels, 1),
                ActivationLayer(activation),
                _build_conv_norm(mid_channels, mid_channels, 3, stride),
                ActivationLayer(activation),
                _build_conv_norm(mid_channels, self.out_channels, 1),
            )
            # A zero scale initialises the block to the identity (Goyal et al., 2017), which speeds up convergence.
            nn.init.zeros_(self.body[-1][1].weight)  # type: ignore[index]
        else:
            self.body = nn.Sequential(
                _build_conv_norm(in_channels, mid_channels, 3, stride),
                ActivationLayer(activation),
                _build_conv_norm(mid_channels, mid_channels, 3),
            )
        preserves_shape = stride == 1 and in_channels == self.out_channels
        self.skip = nn.Identity() if preserves_shape else _build_conv_norm(in_channels, self.out_channels, 1, stride)
        self.activate = ACTIVATIONS[activation]

    def forward(self, x: Tensor) -> Tensor:
        return self.activate(self.body(x) + self.skip(x))


class ResNet(nn.Module):
    """The network of "Deep Residual Learning for Image Recognition".

    Args:
        shape: The input size and the number of classes.
        depths: The number of residual blocks in each stage.
        bottleneck: Whether to use bottleneck blocks.
        width: The multiplier of every layer's channel count.
        activation: The activation function.
        dropout: The dropout probability before the output layer.
        channels: The number of input channels, each a copy of the clip.
    """

    def __init__(
        self,
        shape: Shape,
        *,
        depths: tuple[int, ...],
        bottleneck: bool,
        width: float = 1.0,
        activation: Activation = "relu",
        dropout: float = 0.0,
        channels: int = 1,
    ) -> None:
        super().__init__()
        self.image_channels = channels
        in_channels = scale_channels(64, width)
        self.features = nn.Sequential(
            _build_conv_norm(channels, in_channels, 7, 2), ActivationLayer(activation), nn.MaxPool2d(3, 2, 1)
        )
        for stage_index, block_count in enumerate(depths):
            mid_channels = scale_channels(64 * 2**stage_index, width)
            for block_index in range(block_count):
                stride = 2 if stage_index > 0 and block_index == 0 else 1
                block = ResidualBlock(
                    in_channels, mid_channels, stride=stride, bottleneck=bottleneck, activation=activation
                )
                self.features.append(block)
                in_channels = block.out_channels
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(in_channels, shape.people))

    def forward(self, clips: Tensor) -> Tensor:
        return self.classifier(self.features(to_image_batch(clips, self.image_channels)).mean((2, 3)))


MODELS = [
    ModelSpec(
        f"resnet{layer_count}",
        f"Residual network with {layer_count} layers",
        ResNet,
        Shape(1000, 224, 224),
        fixed_kwargs={"depths": depths, "bottleneck": layer_count == 50},
        any_length=True,
        reference_settings={"channels": 3},
        version=version,
    )
    for layer_count, depths, version in [(18, (2, 2, 2, 2), "1"), (50, (3, 4, 6, 3), "2")]
]
