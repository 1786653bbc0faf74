from torch import Tensor, nn
from torch.nn import functional as F


class MetricModel(nn.Module):
    """A small network that is trained with the centre loss."""

    any_length = True
    space = {"center_weight": [0.1, 0.01, 0.5], "scoring": "gallery"}

    def __init__(self, shape, center_weight: float = 0.1):
        super().__init__()
        self.center_weight = center_weight
        self.body = nn.Sequential(nn.Conv1d(shape.rows, 64, 5, padding="same"), nn.BatchNorm1d(64), nn.ReLU())
        self.head = nn.Linear(64, shape.people)
        self.centers = nn.Embedding(shape.people, 64)

    def embed(self, clips: Tensor) -> Tensor:
        return self.body(clips.transpose(1, 2)).mean(2)

    def forward(self, clips: Tensor) -> Tensor:
        return self.head(self.embed(clips))

    def loss(self, clips: Tensor, labels: Tensor) -> Tensor:
        embeddings = self.embed(clips)
        center_loss = F.mse_loss(embeddings.float(), self.centers(labels))
        return F.cross_entropy(self.head(embeddings), labels) + self.center_weight * center_loss
