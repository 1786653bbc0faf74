"""The recurrent baseline of the DSDA paper, which does not specify its architecture."""

from torch import Tensor, nn

from gaitbench.models.registry import ModelSpec, Shape


class LSTM(nn.Module):
    """An LSTM over frames, whose outputs are averaged over time.

    Args:
        shape: The input size and the number of classes.
        layers: The number of stacked LSTM layers.
        units: The hidden size per direction.
        bidirectional: Whether each layer also runs backwards in time.
        dropout: The dropout probability before the output layer.
    """

    def __init__(
        self, shape: Shape, *, layers: int = 2, units: int = 128, bidirectional: bool = False, dropout: float = 0.2
    ) -> None:
        super().__init__()
        self.lstm = nn.LSTM(shape.rows, units, layers, batch_first=True, bidirectional=bidirectional)
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(units * (1 + bidirectional), shape.people))

    def forward(self, clips: Tensor) -> Tensor:
        return self.classifier(self.lstm(clips)[0].mean(1))


MODELS = [ModelSpec("lstm", "LSTM over frames, averaged over time", LSTM, Shape(5, 150, 205), any_length=True)]
