"""Users' networks that behave differently on a GPU."""

from torch import nn


class Reader(nn.Module):
    """Reads the rows of a matrix with an LSTM, whose weights it flattens, as many networks do."""

    def __init__(self, shape):
        super().__init__()
        self.lstm = nn.LSTM(shape[1], 8, batch_first=True)

    def forward(self, obs):
        self.lstm.flatten_parameters()
        return self.lstm(obs)[0][:, -1]


class Branching(nn.Linear):
    """Branches on its input's values, and so cannot be captured as a CUDA graph."""

    def __init__(self, shape):
        super().__init__(shape[0], 8)

    def forward(self, obs):
        return super().forward(obs if obs.isfinite().all() else obs.nan_to_num())
