"""The CNN that was published with the IDRad data set."""

from torch import Tensor, nn

from gaitbench.models.layers import Activation, ActivationLayer, ConvPool, scale_channels, to_image_batch
from gaitbench.models.registry import ModelSpec, Shape


class CNN2D(nn.Module):
    """Convolution and pooling blocks, followed by two linear layers.

    Args:
        shape: The input size and the number of classes.
        layers: The number of blocks. The first has 8 channels, and each further block doubles that.
        width: The multiplier of every block's channel count.
        activation: The activation function.
        dropout: The dropout probability before the output layer.
    """

    def __init__(
        self, shape: Shape, *, layers: int = 4, width: float = 1.0, activation: Activation = "elu", dropout: float = 0.5
    ) -> None:
        super().__init__()
        in_channels, frame_count, row_count = 1, shape.frames, shape.rows
        self.blocks = nn.Sequential()
        for layer_index in range(layers):
            pool_size = min(2, frame_count), min(2, row_count)
            out_channels = scale_channels(8 * 2**layer_index, width)
            self.blocks.append(ConvPool(in_channels, out_channels, pool_size, activation))
            in_channels, frame_count, row_count = out_channels, frame_count // pool_size[0], row_count // pool_size[1]
        self.classifier = nn.Sequential(
            nn.Linear(in_channels * frame_count * row_count, 128),
            ActivationLayer(activation),
            nn.Dropout(dropout),
            nn.Linear(128, shape.people),
        )

    def forward(self, clips: Tensor) -> Tensor:
        return self.classifier(self.blocks(to_image_batch(clips)).permute(0, 2, 3, 1).flatten(1))


MODELS = [ModelSpec("cnn2d", "IDRad's four-block convolutional baseline", CNN2D, Shape(5, 45, 205))]
