"""PPO for a recurrent policy, using truncated backpropagation through time.

A batch is cut into consecutive chunks of --sequence-length rows, regardless of where episodes end,
and the chunks are shuffled as units. So every shape is fixed, and nothing is padded. Where a
segment begins within a chunk, the hidden state is reset to the one that the actor recorded there.
"""

import numpy as np
import torch
from torch import Tensor

from rollbench.core.data.rollout import BEGINS, Rollout
from rollbench.core.models.recurrent_cell import RecurrentCell
from rollbench.learner.compute.adam import Adam
from rollbench.learner.compute.block import Block, Layout
from rollbench.learner.networks.layers import forward
from rollbench.learner.ppo.networks import POLICY, PPONetworks
from rollbench.learner.ppo.options import PPOOptions
from rollbench.learner.ppo.plain import PlainPPO, PPORows


def sequence_layout(memory: RecurrentCell, n: int) -> Layout:
    return {
        # The hidden state, where "begins" is true.
        "states": ((n, memory.state_size), torch.float32),
        "begins": ((n,), torch.bool),  # true on the first row of a sequence
        "restarts": ((n,), torch.bool),  # true on the first row of a segment or a chunk
        "last_rows": ((n,), torch.int64),  # the row that each entry of last_obs follows
    }


def write_sequences(rollout: Rollout, into: Block, length: int) -> None:
    into["begins"].numpy()[:] = begins = rollout.extras[BEGINS]
    into["states"].numpy()[begins] = rollout.states
    into["restarts"].numpy()[:] = np.roll(rollout.last, 1)
    into["restarts"][::length] = True
    into["last_rows"].numpy()[: len(rollout.last_obs)] = np.flatnonzero(rollout.last)


class RecurrentPPO(PlainPPO):
    def __init__(
        self, networks: PPONetworks, options: PPOOptions, adam: type[Adam], inputs: Block
    ) -> None:
        super().__init__(networks, options, adam)
        assert networks.memory
        self._memory, self._inputs = networks.memory, inputs

    def evaluate(self, x: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the log-probability of each action, and the value of each observation in `x`.

        This also computes and stores the initial hidden state of each chunk that starts in the
        middle of a sequence, because the actor recorded none there.
        """
        n, length, inputs = len(actions), self._memory.sequence_length, self._inputs
        input_term = torch.cat(
            [self._input_term(some) for some in x.split(self._options.minibatch_size)]
        )
        states, begins = inputs["states"], inputs["begins"]
        # Such a sequence began in the previous chunk, so that chunk's final state is the right one.
        ends = self._unrolled(input_term[:n], states, begins)[length - 1 : -1 : length]
        firsts = slice(length, None, length)
        states[firsts] = torch.where(begins[firsts, None], states[firsts], ends)
        after = self._unrolled(input_term[:n], states, inputs["restarts"])
        before_last_obs = after.index_select(0, inputs["last_rows"][: len(x) - n])
        outputs, values = self._heads(
            torch.cat([after, self._step(input_term[n:], before_last_obs)])
        )
        log_probs, _ = self._networks.head.log_probs_and_entropy(outputs[:n], actions, masks)
        return log_probs, values

    def _forward(self, rows: PPORows) -> tuple[Tensor, Tensor]:
        assert rows.states is not None and rows.restarts is not None
        return self._heads(self._unrolled(self._input_term(rows.x), rows.states, rows.restarts))

    def _unrolled(self, input_term: Tensor, states: Tensor, restarts: Tensor) -> Tensor:
        """Unroll the recurrent cell over all chunks, and return the state after each row."""
        length = self._memory.sequence_length
        steps = [
            c.unflatten(0, (-1, length)).unbind(1) for c in (input_term, states, restarts[:, None])
        ]
        state, after = steps[1][0], []
        for term, stored, restart in zip(*steps, strict=True):
            state = self._step(term, torch.where(restart, stored, state))
            after.append(state)
        return torch.stack(after, 1).flatten(0, 1)

    def _input_term(self, x: Tensor) -> Tensor:
        networks = self._networks
        return forward(networks.cell[:1], networks.features(x, POLICY), torch.tanh)

    def _step(self, input_term: Tensor, state: Tensor) -> Tensor:
        layer = self._networks.cell[1]
        following: Tensor = self._memory.step(
            torch, input_term, state, layer.weight[0], layer.bias[0]
        )
        return following

    def _heads(self, states: Tensor) -> tuple[Tensor, Tensor]:
        return self._networks.heads(states[:, : self._memory.width])
