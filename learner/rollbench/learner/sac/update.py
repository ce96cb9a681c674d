"""One SAC update: several gradient steps, each on its own minibatch."""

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
from rollbench.learner.compute.update import Update, by_autograd
from rollbench.learner.networks.encoder import LearnerEncoder
from rollbench.learner.sac.fast import FastSAC
from rollbench.learner.sac.networks import Encoders, SACNetworks
from rollbench.learner.sac.options import SACOptions
from rollbench.learner.sac.plain import PlainSAC, SACMinibatch


class SACUpdate(Update):
    """SAC's networks and fixed buffers, and the gradient steps that it takes on one batch."""

    networks: SACNetworks
    diagnostics = (
        "q_value",
        "critic_loss",
        "actor_loss",
        "entropy",
        "temperature",
        "gradient_norm",
    )

    def __init__(
        self,
        spec: PolicySpec,
        options: SACOptions,
        device: torch.device,
        rng: np.random.Generator,
        kernels: Kernels | None,
    ) -> None:
        self._network_inputs = TransitionInputs(spec, options, device)
        self.preprocessor = self._network_inputs.preprocessor
        encoders = None
        if spec.encoder:
            seeds = rng.integers(2**63, size=3).tolist()
            encoders = Encoders(
                *(LearnerEncoder(spec, self.preprocessor, seed, kernels) for seed in seeds)
            )
        self._constants = [tensor for encoder in encoders or () for tensor in encoder.constants]
        self.networks = SACNetworks(spec, device, rng, encoders)
        self.autograd = by_autograd(spec, kernels)
        self._steps = (
            FastSAC(self.networks, options, kernels)
            if kernels and not self.autograd
            else PlainSAC(self.networks, options, kernels.adam if kernels else Adam)
        )
        count, n, size = options.steps_per_update, options.batch_size, self.networks.actions
        layout = transition_layout(spec, options, self.preprocessor)
        self.inputs = Block({**layout, "noise": ((count, 2, n, size), torch.float32)}, device)
        sizes = [spec.size, count * n, len(self.diagnostics)]
        self.outputs = torch.zeros(sum(sizes), device=device)
        self._policy, self._errors, self._diagnostics = self.outputs.split(sizes)
        self._learning_rate = torch.full((), options.learning_rate, device=device)
        self._td_errors = torch.zeros(count, 2, n, device=device)

    def state(self) -> list[Tensor]:
        optimizers = self._steps.actor_optimizer.state() + self._steps.critic_optimizer.state()
        targets = self.networks.target_parameters.flat
        return [*optimizers, targets, *self._constants, *self._network_inputs.state()]

    def write(self, batch: ReplayBatch, into: Block, number: int, rng: np.random.Generator) -> int:
        write_transitions(batch, into, self.preprocessor)
        rng.standard_normal(dtype=np.float32, out=into["noise"].numpy())
        return len(into.bytes)

    @torch.no_grad()
    def run(self, steps: int | None = None) -> None:
        inputs = {name: self.inputs[name] for name in ("obs", *SACMinibatch._fields[1:])}
        inputs["rewards"] = self._network_inputs.observe(self.inputs)
        columns = inputs.values()
        for td_errors, obs, *rest in islice(zip(self._td_errors, *columns, strict=True), steps):
            x = self._network_inputs(obs)
            self._steps.step(SACMinibatch(x, *rest), self._learning_rate, td_errors)
        self._diagnose(td_errors)
        for encoder in self.networks.encoders or ():
            encoder.observe(obs[0])
        torch.mean(self._td_errors.abs_(), 1, out=self._errors.view(len(self._td_errors), -1))
        self.publish()

    def _diagnose(self, td_errors: Tensor) -> None:
        q, log_probs = map(torch.as_tensor, self._steps.latest)
        value, entropy = q.amin(0).mean(), -log_probs.mean()
        temperature = self.networks.log_temperature.exp()
        losses = td_errors.square().mean(), -value - temperature * entropy
        norm = self._steps.critic_optimizer.gradient_norm()
        value = value * self._network_inputs.reward_unit
        torch.stack([value, *losses, entropy, temperature, norm], out=self._diagnostics)
