"""A recurrent policy's LSTM or GRU cell, for the actors' NumPy and the learner's torch alike."""

from dataclasses import dataclass
from typing import Any, Literal

from rollbench.core.models.distributions import View

Cell = Literal["lstm", "gru"]


@dataclass(frozen=True)
class RecurrentCell:
    """A state is `[n, state_size]`: the output, and for an LSTM then the cell's contents."""

    cell: Cell
    width: int
    sequence_length: int  # the most rows from one state that is sent to the next

    @property
    def gates(self) -> int:
        return self.width * (4 if self.cell == "lstm" else 3)

    @property
    def state_size(self) -> int:
        return self.width * (2 if self.cell == "lstm" else 1)

    def step(self, xp: Any, given: View, state: View, weight: View, bias: View) -> View:
        """The next state. `given` is the input's term of the gates, `[n, gates]`.

        The equations are those of torch's cells. An LSTM's gates are in the order input, forget,
        output and candidate, and a GRU's reset, update and candidate.
        """
        w = self.width
        output = state[:, :w]
        remembered = output @ weight + bias
        if self.cell == "gru":
            opened = _sigmoid(xp, given[:, : 2 * w] + remembered[:, : 2 * w])
            candidate = xp.tanh(given[:, 2 * w :] + opened[:, :w] * remembered[:, 2 * w :])
            return candidate + opened[:, w:] * (output - candidate)
        total = given + remembered
        opened, candidate = _sigmoid(xp, total[:, : 3 * w]), xp.tanh(total[:, 3 * w :])
        contents = opened[:, w : 2 * w] * state[:, w:] + opened[:, :w] * candidate
        return xp.concatenate([opened[:, 2 * w :] * xp.tanh(contents), contents], axis=1)


def _sigmoid(xp: Any, x: View) -> View:
    return xp.sigmoid(x) if hasattr(xp, "sigmoid") else 0.5 + 0.5 * xp.tanh(0.5 * x)
