"""One PPO update: returns from the present weights, then epochs of shuffled minibatches."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from rollbench.core.batches import Batch, SegmentBatch
from rollbench.core.policy import OBS_CLIP, PolicySpec
from rollbench.learner.engine.adam import Adam
from rollbench.learner.engine.block import Block
from rollbench.learner.engine.kernels import Kernels
from rollbench.learner.engine.update import by_autograd
from rollbench.learner.networks.encoder import Encoder
from rollbench.learner.networks.preprocessing import build_preprocessor
from rollbench.learner.ppo.fast import FastPPO
from rollbench.learner.ppo.networks import PPONetworks
from rollbench.learner.ppo.options import PPOOptions
from rollbench.learner.ppo.plain import PlainPPO, Rows
from rollbench.learner.ppo.returns import vtrace
from rollbench.learner.ppo.value_scale import ValueScale


class PPOUpdate:
    """Fixed buffers for a batch of segments, and the update that trains on them."""

    def __init__(
        self,
        spec: PolicySpec,
        options: PPOOptions,
        device: torch.device,
        rng: np.random.Generator,
        kernels: Kernels | None,
    ) -> None:
        self._options = options
        self.preprocessor = build_preprocessor(spec.spaces.observations, options.normalize, device)
        encoder = None
        if spec.encoder:
            encoder = Encoder(spec, self.preprocessor, int(rng.integers(2**63)), kernels)
        self._constants = encoder.constants if encoder else []
        self.networks = PPONetworks(spec, device, rng, encoder)
        self.value_scale = ValueScale(self.networks.value_head, options.normalize)
        self.autograd = by_autograd(spec, kernels)
        self._steps = (
            FastPPO(self.networks, options, kernels)
            if kernels and not self.autograd
            else PlainPPO(self.networks, options, kernels.adam if kernels else Adam)
        )
        n = options.batch_size
        continuous = ((n, spec.spaces.actions.size), torch.float32)
        discrete = ((n, len(self.networks.counts)), torch.int64)
        layout = {
            "next_row": ((n,), torch.int64),  # where in "obs" each row's successor is
            "actions": discrete if self.networks.counts else continuous,
            "log_probs": ((n,), torch.float32),
            "rewards": ((n,), torch.float32),
            "terminated": ((n,), torch.bool),
            "last": ((n,), torch.bool),
            "weights": ((n,), torch.float32),
            "orders": ((options.epochs, n), torch.int64),
            "learning_rate": ((), torch.float32),
            # The rows' observations, then up to n of last_obs.
            "obs": ((2 * n, self.preprocessor.width), self.preprocessor.dtype),
        }
        self.inputs = Block(layout, device)
        self.outputs = torch.zeros(spec.size + n, device=device)
        self._policy, self._errors = self.outputs.split([spec.size, n])
        self._x = None if encoder else torch.zeros(2 * n, spec.widths[0], device=device)

    def state(self) -> list[Tensor]:
        scales = self.preprocessor.state() + self.value_scale.state()
        return self._steps.optimizer.state() + scales + self._constants

    def write(self, batch: Batch, into: Block, number: int, rng: np.random.Generator) -> int:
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
        for order in into["orders"].numpy():
            order[:] = rng.permutation(n)
        into["learning_rate"].fill_(options.learning_rate_after(number))
        return len(into.bytes) - into["obs"][end:].nbytes

    @torch.no_grad()
    def run(self, steps: int | None = None) -> None:
        for minibatch in islice(self._minibatches(self._prepare()), steps):
            self._steps.step(minibatch, self.inputs["learning_rate"])
        # The statistics move last and are published with the weights. So the next update starts
        # from the very policy that actors were given, and without lag every ratio starts at 1.
        self.preprocessor.observe(self.inputs["obs"][: self._options.batch_size])
        self.publish()

    @torch.no_grad()
    def publish(self) -> None:
        parts = [self.preprocessor.shift, self.preprocessor.scale, *self.networks.published()]
        torch.cat(parts, out=self._policy)

    def _prepare(self) -> Rows:
        inputs, options, n = self.inputs, self._options, self._options.batch_size
        # A graph's shapes are fixed, so a GPU also evaluates the stale rows after last_obs.
        end = int(inputs["next_row"].max()) + 1 if self.outputs.is_cpu else 2 * n
        end = max(end, n)  # the warm-up's inputs are all zero
        x, actions = inputs["obs"][:end], inputs["actions"]
        masks = self.preprocessor.masks(x[:n])
        if self._x is not None:
            x = self.preprocessor.encode(x, self._x[:end]).clamp_(-OBS_CLIP, OBS_CLIP)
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
        )
        torch.abs(advantages, out=self._errors)
        self.value_scale.observe(targets)
        advantages, targets = advantages / self.value_scale.unit, targets / self.value_scale.unit
        return Rows(
            x[:n], actions, inputs["log_probs"], advantages, targets, inputs["weights"], masks
        )

    def _minibatches(self, rows: Rows) -> Iterator[Rows]:
        count = self._options.batch_size // self._options.minibatch_size
        columns = [column for column in rows if column is not None]
        for order in self.inputs["orders"]:
            shuffled = [c.index_select(0, order).unflatten(0, (count, -1)) for c in columns]
            advantages = Rows(*shuffled).advantages
            spread, mean = torch.std_mean(advantages, 1, keepdim=True)
            advantages.sub_(mean).div_(spread + 1e-8)
            yield from map(Rows, *shuffled)
