"""An LSTM or GRU cell that runs on NumPy arrays in actors and on torch tensors in the learner."""

from dataclasses import dataclass
from typing import Any, Literal

from rollbench.core.models.distributions import View

Cell = Literal["lstm", "gru"]


@dataclass(frozen=True)
class RecurrentCell:
    """The type and size of a policy's LSTM or GRU cell.

    A hidden state is `[n, state_size]`: the output h, followed for an LSTM by the cell state c.
    """

    cell: Cell
    width: int
    sequence_length: int  # the most steps between two hidden states that an actor sends

    @property
    def gates(self) -> int:
        return self.width * (4 if self.cell == "lstm" else 3)

    @property
    def state_size(self) -> int:
        return self.width * (2 if self.cell == "lstm" else 1)

    def step(self, xp: Any, input_term: View, state: View, weight: View, bias: View) -> View:
        """Advance the cell by one step, and return the next hidden state.

        `input_term` is the input's contribution to the gates, W·x + b, of shape `[n, gates]`. The
        equations are those of torch's cells. An LSTM's gates are ordered input, forget, output,
        candidate. A GRU's are ordered reset, update, candidate.
        """
        w = self.width
        output = state[:, :w]
        recurrent_term = output @ weight + bias
        if self.cell == "gru":
            gates = _sigmoid(xp, input_term[:, : 2 * w] + recurrent_term[:, : 2 * w])
            candidate = xp.tanh(input_term[:, 2 * w :] + gates[:, :w] * recurrent_term[:, 2 * w :])
            return candidate + gates[:, w:] * (output - candidate)
        total = input_term + recurrent_term
        gates, candidate = _sigmoid(xp, total[:, : 3 * w]), xp.tanh(total[:, 3 * w :])
        cell_state = gates[:, w : 2 * w] * state[:, w:] + gates[:, :w] * candidate
        return xp.concatenate([gates[:, 2 * w :] * xp.tanh(cell_state), cell_state], axis=1)


def _sigmoid(xp: Any, x: View) -> View:
    return xp.sigmoid(x) if hasattr(xp, "sigmoid") else 0.5 + 0.5 * xp.tanh(0.5 * x)
