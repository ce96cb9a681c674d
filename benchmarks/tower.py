"""A user's `--network` for a board game: a residual tower in the style of AlphaZero's."""

from torch import nn


class _Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, x):
        return (x + self.second(self.first(x).relu())).relu()


def tower(shape, channels=128, blocks=7):
    """Build the tower, which by default has 2.1 million parameters for Connect Four."""
    planes, height, width = shape
    return nn.Sequential(
        nn.Conv2d(planes, channels, 3, padding=1),
        nn.ReLU(),
        *(_Block(channels) for _ in range(blocks)),
        nn.Conv2d(channels, 4, 1),
        nn.Flatten(),
        nn.Linear(4 * height * width, 256),
        nn.ReLU(),
    )


def small_tower(shape):
    return tower(shape, channels=8, blocks=1)
