"""Times the learner's updates and its networks' forward passes, on the learner's device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rollbench.bench.micro.work import Calls
from rollbench.config.job import Job
from rollbench.config.micro_settings import MicroSettings
from rollbench.core.data.batches import ReplayBatch
from rollbench.core.models.policy import PolicySpec
from rollbench.core.process.watchdog import Watchdog
from rollbench.learner.compute.device import resolve_device
from rollbench.learner.networks.layers import forward
from rollbench.learner.ppo.networks import PPONetworks
from rollbench.learner.sac.networks import SACNetworks
from rollbench.results.micro import CaseRepeat
from rollbench.runtime.serial import in_this_process

TINY_LEARNING_RATE = 1e-7
"""A learning rate at which thousands of updates on one batch neither overfit it nor diverge."""


class Updates(Calls):
    """Times learner updates: copying a batch in, training on it, and reading the weights out."""

    def __init__(self, job: Job, batch: ReplayBatch | None = None) -> None:
        """Build the job's learner. If no batch is given, collect one from the job's env."""
        super().__init__()
        if batch is None:
            with in_this_process(job, Watchdog(job.step_timeout)) as (run, source):
                self.learner, self._batch = run.learner, source.take()[0].batch
        else:
            self.learner, self._batch = job.build_learner(), batch
        # Remember the learner's thread count, because other cases change torch's global setting.
        self._threads = torch.get_num_threads()
        self._rows = 0
        self.facts.device = self.learner.report().device

    def window(self, seconds: float) -> CaseRepeat:
        torch.set_num_threads(self._threads)
        return super().window(seconds)

    def call(self) -> None:
        self.learner.stage(self._batch)
        self.learner.launch()
        self._rows = len(self.learner.finish().errors)

    def count(self) -> float:
        return self._rows


class Forward(Calls):
    """Times forward passes of `rows` observations, in plain torch and without gradients."""

    def __init__(
        self, settings: MicroSettings, spec: PolicySpec, rows: int, build: "TimedPass"
    ) -> None:
        super().__init__()
        device, rng = resolve_device(settings.device), np.random.default_rng(settings.seed)
        obs = torch.from_numpy(rng.standard_normal((rows, spec.widths[0]), np.float32))
        self._pass = build(spec, obs, device, rng)
        self._threads = settings.learner_threads
        self._on_gpu = device.type == "cuda"
        self.outputs: list[Tensor] = []
        self.facts.device = device.type

    def window(self, seconds: float) -> CaseRepeat:
        torch.set_num_threads(self._threads)
        with torch.no_grad():
            return super().window(seconds)

    def call(self) -> None:
        self.outputs = self._pass()
        if self._on_gpu:
            torch.cuda.synchronize()

    def count(self) -> float:
        return len(self.outputs[0])


Outputs = Callable[[], list[Tensor]]
TimedPass = Callable[[PolicySpec, Tensor, torch.device, np.random.Generator], Outputs]


def ppo_networks(
    spec: PolicySpec, obs: Tensor, device: torch.device, rng: np.random.Generator
) -> Outputs:
    networks, x = PPONetworks(spec, device, rng), obs.to(device)
    return lambda: [networks.policy(x), networks.value(x)]


def sac_actor(
    spec: PolicySpec, obs: Tensor, device: torch.device, rng: np.random.Generator
) -> Outputs:
    networks, x = SACNetworks(spec, device, rng), obs.to(device)
    return lambda: [forward(networks.actor, x, torch.relu)]


def sac_critics(
    spec: PolicySpec, obs: Tensor, device: torch.device, rng: np.random.Generator
) -> Outputs:
    networks = SACNetworks(spec, device, rng)
    actions = rng.uniform(-1, 1, (len(obs), spec.spaces.actions.size)).astype(np.float32)
    pairs = torch.cat([obs, torch.from_numpy(actions)], 1).to(device)
    return lambda: [forward(networks.critics, pairs, torch.relu, twin) for twin in (0, 1)]
