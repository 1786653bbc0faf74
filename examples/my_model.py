from torch import Tensor, nn


class MyNet(nn.Module):
    """Two convolutions over time, followed by average pooling."""

    any_length = True  # The weights accept clips of any length, which allows shorter training crops.
    space = {
        "units": [64, 32, 128],
        "kernel": [5, 3],
        "learning_rate": {"low": 0.001, "high": 0.02, "log": True},
    }

    def __init__(self, shape, units: int = 64, kernel: int = 5):
        """Every parameter after `shape` is a setting that the search can vary.

        Args:
            shape: Has `people` (classes), `frames` (clip length) and `rows` (velocity bins).
            units: The number of channels in each convolution.
            kernel: The kernel size, in frames.
        """
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv1d(shape.rows, units, kernel, padding="same"),
            nn.BatchNorm1d(units),
            nn.ReLU(),
            nn.Conv1d(units, units, kernel, padding="same", dilation=2),
            nn.BatchNorm1d(units),
            nn.ReLU(),
        )
        self.head = nn.Linear(units, shape.people)

    def forward(self, clips: Tensor) -> Tensor:
        """Map clips [batch, frames, rows] to logits [batch, people]."""
        return self.head(self.body(clips.transpose(1, 2)).mean(2))
