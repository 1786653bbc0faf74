"""VGG16 and VGG19."""

from torch import Tensor, nn

from gaitbench.models.layers import Activation, ActivationLayer, adaptive_pool, scale_channels, to_image_batch
from gaitbench.models.registry import ModelSpec, Shape
from gaitbench.models.winograd import Conv3x3

STAGE_CHANNELS = (64, 128, 256, 512, 512)
MAX_FEATURE_MAP_SIZE = 7


class VGG(nn.Module):
    """The network of "Very Deep Convolutional Networks for Large-Scale Image Recognition".

    Args:
        shape: The input size and the number of classes.
        depths: The number of convolutions in each of the five stages.
        width: The multiplier of every hidden layer's size.
        batch_norm: Whether batch norm follows each convolution.
        activation: The activation function.
        dropout: The dropout probability after each hidden linear layer.
        channels: The number of input channels, each a copy of the clip.
    """

    def __init__(
        self,
        shape: Shape,
        *,
        depths: tuple[int, ...],
        width: float = 1.0,
        batch_norm: bool = True,
        activation: Activation = "relu",
        dropout: float = 0.5,
        channels: int = 1,
    ) -> None:
        super().__init__()
        self.image_channels = channels
        self.features = nn.Sequential()
        in_channels, frame_count, row_count = channels, shape.frames, shape.rows
        for conv_count, base_channels in zip(depths, STAGE_CHANNELS, strict=True):
            out_channels = scale_channels(base_channels, width)
            for _ in range(conv_count):
                conv = Conv3x3(in_channels, out_channels)
                nn.init.kaiming_normal_(conv.weight, mode="fan_out")
                norm = nn.BatchNorm2d(out_channels) if batch_norm else nn.Identity()
                self.features.extend([conv, norm, ActivationLayer(activation)])
                in_channels = out_channels
            pool_size = min(2, frame_count), min(2, row_count)
            self.features.append(nn.MaxPool2d(pool_size))
            frame_count, row_count = frame_count // pool_size[0], row_count // pool_size[1]
        # Upsampling a smaller feature map to 7 × 7 would only duplicate the inputs of the first linear layer.
        self.pooled_size = min(MAX_FEATURE_MAP_SIZE, frame_count), min(MAX_FEATURE_MAP_SIZE, row_count)
        hidden_size = scale_channels(4096, width)
        self.classifier = nn.Sequential()
        for in_features in (in_channels * self.pooled_size[0] * self.pooled_size[1], hidden_size):
            linear = nn.Linear(in_features, hidden_size)
            self.classifier.extend([linear, ActivationLayer(activation), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(hidden_size, shape.people))

    def forward(self, clips: Tensor) -> Tensor:
        x = adaptive_pool(self.features(to_image_batch(clips, self.image_channels)), self.pooled_size, "mean")
        return self.classifier(x.flatten(1))


MODELS = [
    ModelSpec(
        f"vgg{layer_count}",
        f"VGG with {layer_count} layers",
        VGG,
        Shape(1000, 224, 224),
        fixed_kwargs={"depths": depths},
        reference_settings={"channels": 3, "batch_norm": False},
    )
    for layer_count, depths in [(16, (2, 2, 3, 3, 3)), (19, (2, 2, 4, 4, 4))]
]
