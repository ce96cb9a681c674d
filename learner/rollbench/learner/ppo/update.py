"""One PPO update: advantages from the current weights, then epochs of shuffled minibatches."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollbench.core.data.batches import ReplayBatch, SegmentBatch
from rollbench.core.models.policy import OBS_CLIP, PolicySpec
from rollbench.learner.compute.adam import Adam
from rollbench.learner.compute.block import Block
from rollbench.learner.compute.cpu_kernels import CPUKernels
from rollbench.learner.compute.kernels import Kernels
from rollbench.learner.compute.update import Update, by_autograd
from rollbench.learner.networks.encoder import LearnerEncoder
from rollbench.learner.networks.preprocessing import build_preprocessor
from rollbench.learner.ppo.fast import FastPPO
from rollbench.learner.ppo.networks import PPONetworks
from rollbench.learner.ppo.options import PPOOptions
from rollbench.learner.ppo.plain import STEP_DIAGNOSTICS, PlainPPO, PPORows
from rollbench.learner.ppo.recurrent import RecurrentPPO, sequence_layout, write_sequences
from rollbench.learner.ppo.returns import discounted_sums, vtrace
from rollbench.learner.ppo.value_scale import ValueScale


class PPOUpdate(Update):
    """PPO's networks and fixed buffers, and the epochs of gradient steps on one batch."""

    networks: PPONetworks
    diagnostics = ("explained_variance", "entropy", "gradient_norm", *STEP_DIAGNOSTICS)

    def __init__(
        self,
        spec: PolicySpec,
        options: PPOOptions,
        device: torch.device,
        rng: np.random.Generator,
        kernels: Kernels | None,
    ) -> None:
        self._options = options
        self._cpu = kernels if isinstance(kernels, CPUKernels) else None
        self.preprocessor = build_preprocessor(spec.spaces.observations, options.normalize, device)
        encoder = None
        if spec.encoder:
            encoder = LearnerEncoder(spec, self.preprocessor, int(rng.integers(2**63)), kernels)
        self._constants = encoder.constants if encoder else []
        self.networks = PPONetworks(spec, device, rng, encoder)
        self.networks.log_std.fill_(math.log(options.initial_std))
        self.value_scale = ValueScale(self.networks.value_head, options.normalize)
        self.autograd = by_autograd(spec, kernels)
        n = options.batch_size
        continuous = ((n, spec.spaces.actions.size), torch.float32)
        discrete = ((n, len(self.networks.counts)), torch.int64)
        layout = {
            "next_row": ((n,), torch.int64),  # the index in "obs" of each row's next observation
            "actions": discrete if self.networks.counts else continuous,
            "log_probs": ((n,), torch.float32),
            "rewards": ((n,), torch.float32),
            "terminated": ((n,), torch.bool),
            "last": ((n,), torch.bool),
            "weights": ((n,), torch.float32),
            "orders": ((options.epochs, n), torch.int64),
            "learning_rate": ((), torch.float32),
            **(sequence_layout(spec.memory, n) if spec.memory else {}),
            # The n rows' observations, followed by the final observations of up to n segments.
            "obs": ((2 * n, self.preprocessor.width), self.preprocessor.dtype),
        }
        self.inputs = Block(layout, device)
        adam = kernels.adam if kernels else Adam
        self._steps: FastPPO | PlainPPO
        if spec.memory:
            self._steps = RecurrentPPO(self.networks, options, adam, self.inputs)
        elif kernels and not self.autograd:
            self._steps = FastPPO(self.networks, options, kernels)
        else:
            self._steps = PlainPPO(self.networks, options, adam)
        sizes = [spec.size, n, 1, len(self.diagnostics) - 1]
        self.outputs = torch.zeros(sum(sizes), device=device)
        self._policy, self._errors, self._explained, self._step_diagnostics = self.outputs.split(
            sizes
        )
        self._x = None if encoder else torch.zeros(2 * n, spec.widths[0], device=device)

    def state(self) -> list[Tensor]:
        scales = self.preprocessor.state() + self.value_scale.state()
        return self._steps.optimizer.state() + scales + self._constants

    def write(self, batch: ReplayBatch, into: Block, number: int, rng: np.random.Generator) -> int:
        options, n = self._options, self._options.batch_size
        if not isinstance(batch, SegmentBatch) or len(batch.rollout) != n:
            raise ValueError(f"PPO trains on a SegmentBatch of exactly {n} rows")
        rollout, end = batch.rollout, n + len(batch.rollout.last_obs)
        self.preprocessor.write(rollout.obs, into["obs"][:n])
        self.preprocessor.write(rollout.last_obs, into["obs"][n:end])
        next_row = into["next_row"].numpy()
        next_row[:] = np.arange(1, n + 1)
        next_row[rollout.last] = np.arange(n, end)
        into["actions"].numpy()[:] = rollout.actions.reshape(n, -1)
        into["log_probs"].numpy()[:] = rollout.extras["log_probs"]
        into["rewards"].numpy()[:] = rollout.rewards
        into["terminated"].numpy()[:] = rollout.terminated
        into["last"].numpy()[:] = rollout.last
        into["weights"].numpy()[:] = batch.weights
        # The number of consecutive rows that are shuffled as one unit.
        length = options.sequence_length if options.recurrent else 1
        for order in into["orders"].numpy():
            order[:] = (length * rng.permutation(n // length)[:, None] + np.arange(length)).ravel()
        if options.recurrent:
            write_sequences(rollout, into, length)
        into["learning_rate"].fill_(options.learning_rate_after(number))
        return len(into.bytes) - into["obs"][end:].nbytes

    @torch.no_grad()
    def run(self, steps: int | None = None) -> None:
        options, n = self._options, self._options.batch_size
        count = n // options.minibatch_size
        for number, rows in enumerate(islice(self._minibatches(self._prepare()), steps), start=1):
            diagnostics = self._step_diagnostics if number == count * options.epochs else None
            self._steps.step(rows, self.inputs["learning_rate"], diagnostics)
        # Update the normalisation statistics last, and publish them with the weights. The next
        # update then starts from exactly the actors' policy, so without lag every ratio starts at
        # 1.
        self.preprocessor.observe(self.inputs["obs"][:n])
        if self.networks.encoder:
            self.networks.encoder.observe(self.inputs["obs"][:n:count])
        self.publish()

    def _prepare(self) -> PPORows:
        """Evaluate the whole batch with the current networks, to add advantages and targets."""
        inputs, options, n = self.inputs, self._options, self._options.batch_size
        # A CUDA graph needs fixed shapes, so a GPU also evaluates the unused rows after last_obs.
        end = int(inputs["next_row"].max()) + 1 if self.outputs.is_cpu else 2 * n
        end = max(end, n)  # the warm-up's inputs are all zero
        x, actions = inputs["obs"][:end], inputs["actions"]
        masks = self.preprocessor.masks(x[:n])
        if self._x is not None:
            x = self.preprocessor.encode(x, self._x[:end]).clamp_(-OBS_CLIP, OBS_CLIP)
        self.value_scale.start(inputs["rewards"], options.gamma * ~inputs["terminated"])
        log_probs, values = self._steps.evaluate(x, actions, masks)
        values = values * self.value_scale.unit
        advantages, targets = vtrace(
            inputs["rewards"],
            values[:n],
            values.index_select(0, inputs["next_row"]),
            log_probs - inputs["log_probs"],
            inputs["terminated"],
            inputs["last"],
            options.gamma,
            options.gae_lambda,
            self._cpu.discounted_sums if self._cpu else discounted_sums,
        )
        torch.abs(advantages, out=self._errors)
        self._explained.copy_(1 - (targets - values[:n]).var() / targets.var())
        self.value_scale.observe(targets)
        advantages, targets = advantages / self.value_scale.unit, targets / self.value_scale.unit
        memory = (inputs["states"], inputs["restarts"]) if options.recurrent else ()
        old_log_probs, weights = inputs["log_probs"], inputs["weights"]
        return PPORows(x[:n], actions, old_log_probs, advantages, targets, weights, masks, *memory)

    def _minibatches(self, rows: PPORows) -> Iterator[PPORows]:
        count = self._options.batch_size // self._options.minibatch_size
        take = self._cpu.take if self._cpu else lambda column, order: column.index_select(0, order)
        for order in self.inputs["orders"]:
            shuffled: list[Any] = [
                [None] * count if c is None else take(c, order).view(count, -1, *c.shape[1:])
                for c in rows
            ]
            advantages = PPORows(*shuffled).advantages
            spread, mean = torch.std_mean(advantages, 1, keepdim=True)
            advantages.sub_(mean).div_(spread + 1e-8)
            yield from map(PPORows, *shuffled)
