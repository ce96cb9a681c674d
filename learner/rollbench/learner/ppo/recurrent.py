"""PPO for a policy with memory, by truncated backpropagation through time.

A batch's rows are cut, as they lie, into chunks of --sequence-length, which are what is shuffled.
So every shape is fixed, and nothing is padded. Within a chunk, the state restarts wherever a
segment begins, from the one that the actor had there.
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
from rollbench.learner.ppo.plain import PlainPPO, Rows


def sequence_layout(memory: RecurrentCell, n: int) -> Layout:
    return {
        "states": ((n, memory.state_size), torch.float32),  # before each row that begins
        "begins": ((n,), torch.bool),  # a sequence
        "restarts": ((n,), torch.bool),  # a segment or a chunk
        "last_rows": ((n,), torch.int64),  # the one that each of last_obs follows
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
        """Also fills in the state of each chunk that starts in the middle of a sequence."""
        n, length, inputs = len(actions), self._memory.sequence_length, self._inputs
        given = torch.cat([self._given(some) for some in x.split(self._options.minibatch_size)])
        states, begins = inputs["states"], inputs["begins"]
        # That sequence began in the chunk before, which therefore ends in the right state.
        ends = self._unrolled(given[:n], states, begins)[length - 1 : -1 : length]
        firsts = slice(length, None, length)
        states[firsts] = torch.where(begins[firsts, None], states[firsts], ends)
        after = self._unrolled(given[:n], states, inputs["restarts"])
        before_last_obs = after.index_select(0, inputs["last_rows"][: len(x) - n])
        outputs, values = self._heads(torch.cat([after, self._step(given[n:], before_last_obs)]))
        log_probs, _ = self._networks.head.log_probs_and_entropy(outputs[:n], actions, masks)
        return log_probs, values

    def _forward(self, rows: Rows) -> tuple[Tensor, Tensor]:
        assert rows.states is not None and rows.restarts is not None
        return self._heads(self._unrolled(self._given(rows.x), rows.states, rows.restarts))

    def _unrolled(self, given: Tensor, states: Tensor, restarts: Tensor) -> Tensor:
        """The state after each row, for all chunks at once."""
        length = self._memory.sequence_length
        steps = [c.unflatten(0, (-1, length)).unbind(1) for c in (given, states, restarts[:, None])]
        state, after = steps[1][0], []
        for term, stored, restart in zip(*steps, strict=True):
            state = self._step(term, torch.where(restart, stored, state))
            after.append(state)
        return torch.stack(after, 1).flatten(0, 1)

    def _given(self, x: Tensor) -> Tensor:
        networks = self._networks
        return forward(networks.cell[:1], networks.features(x, POLICY), torch.tanh)

    def _step(self, given: Tensor, state: Tensor) -> Tensor:
        layer = self._networks.cell[1]
        following: Tensor = self._memory.step(torch, given, state, layer.weight[0], layer.bias[0])
        return following

    def _heads(self, states: Tensor) -> tuple[Tensor, Tensor]:
        return self._networks.heads(states[:, : self._memory.width])
