"""One DQN update: several gradient steps, each on its own minibatch."""

from itertools import islice

import numpy as np
import torch
from torch import Tensor

from rollbench.core.data.batches import ReplayBatch
from rollbench.core.models.policy import PolicySpec
from rollbench.learner.compute.adam import Adam
from rollbench.learner.compute.block import Block
from rollbench.learner.compute.kernels import Kernels
from rollbench.learner.compute.transitions import (
    TransitionInputs,
    transition_layout,
    write_transitions,
)
from rollbench.learner.compute.update import Update, by_autograd, write_scalars
from rollbench.learner.dqn.fast import FastDQN
from rollbench.learner.dqn.networks import DQNNetworks
from rollbench.learner.dqn.options import DQNOptions
from rollbench.learner.dqn.plain import DQNMinibatch, PlainDQN
from rollbench.learner.networks.encoder import LearnerEncoder


class DQNUpdate(Update):
    """DQN's networks and fixed buffers, and the gradient steps that it takes on one batch."""

    networks: DQNNetworks
    diagnostics = ("q_value", "critic_loss", "gradient_norm")

    def __init__(
        self,
        spec: PolicySpec,
        options: DQNOptions,
        device: torch.device,
        rng: np.random.Generator,
        kernels: Kernels | None,
    ) -> None:
        self._options = options
        self._network_inputs = TransitionInputs(spec, options, device)
        self.preprocessor = self._network_inputs.preprocessor
        seeds = rng.integers(2**63, size=2).tolist() if spec.encoder else []
        encoders = [LearnerEncoder(spec, self.preprocessor, seed, kernels) for seed in seeds]
        self.networks = networks = DQNNetworks(spec, device, rng, encoders)
        self.autograd = by_autograd(spec, kernels)
        self._steps = (
            FastDQN(networks, options, kernels)
            if kernels and not self.autograd
            else PlainDQN(networks, options, kernels.adam if kernels else Adam)
        )
        count, n = options.steps_per_update, options.batch_size
        layout = transition_layout(spec, options, self.preprocessor)
        # "copies" is 1 for each gradient step after which the target network is synchronised. It is
        # an input so that it can vary between replays of a CUDA graph.
        self.inputs = Block({**layout, "copies": ((count,), torch.float32)}, device)
        sizes = [spec.size, count * n, len(self.diagnostics)]
        self.outputs = torch.zeros(sum(sizes), device=device)
        self._policy, self._errors, self._diagnostics = self.outputs.split(sizes)
        self._learning_rate = torch.full((), options.learning_rate, device=device)

    def state(self) -> list[Tensor]:
        constants = [tensor for each in self.networks.encoders for tensor in each.constants]
        networks = [*self._steps.optimizer.state(), self.networks.target_parameters.flat]
        return [*networks, *constants, *self._network_inputs.state()]

    def write(self, batch: ReplayBatch, into: Block, number: int, rng: np.random.Generator) -> int:
        write_transitions(batch, into, self.preprocessor)
        count = self._options.steps_per_update
        steps = number * count + np.arange(1, count + 1)
        into["copies"].numpy()[:] = steps % self._options.target_period == 0
        return len(into.bytes)

    @torch.no_grad()
    def run(self, steps: int | None = None) -> None:
        networks, preprocessor = self.networks, self.preprocessor
        inputs = {name: self.inputs[name] for name in self.inputs.layout}
        inputs["rewards"] = self._network_inputs.observe(self.inputs)
        errors = self._errors.view(self.inputs["rewards"].shape)
        columns = zip(errors, *inputs.values(), strict=True)
        for td_errors, obs, actions, rewards, discounts, weights, copy in islice(columns, steps):
            x = self._network_inputs(obs)
            rows = DQNMinibatch(x, actions, rewards, discounts, weights, preprocessor.masks(obs[1]))
            self._steps.step(rows, self._learning_rate, td_errors)
            # Reading the flag on a GPU would synchronise, so always lerp there.
            if not copy.is_cpu or copy:
                networks.target_parameters.flat.lerp_(networks.parameters.flat, copy)
        self._diagnose(td_errors)
        for encoder in networks.encoders:
            encoder.observe(obs[0])
        errors.abs_()
        self.publish()

    def _diagnose(self, td_errors: Tensor) -> None:
        values = td_errors + torch.as_tensor(self._steps.targets)
        norm = self._steps.optimizer.gradient_norm()
        unit = self._network_inputs.reward_unit
        write_scalars([values.mean() * unit, td_errors.square().mean(), norm], self._diagnostics)
