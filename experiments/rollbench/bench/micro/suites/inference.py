"""Times the policy on a batch of observations, as an actor runs it and as the server does."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import torch

from rollbench.actors.inference.torch_network import TorchNetwork
from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.bench.micro import jobs
from rollbench.bench.micro.suite import Recipe, Suite, SuiteContext
from rollbench.bench.micro.work import Calls
from rollbench.config.micro_settings import MicroSettings
from rollbench.core.data.spaces import Array, BoxActions, Observations, Spaces
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.device import Compute
from rollbench.core.models.policy import PolicySpec
from rollbench.learner.compute.device import resolve_device
from rollbench.results.micro import CaseRepeat

WeightSource = Callable[[], Weights]


def recipes(context: SuiteContext) -> Iterator[Recipe]:
    s = context.settings

    def both(name: str, spec: PolicySpec, weights: WeightSource, rows: int) -> Iterator[Recipe]:
        for kind, work in (("actor", ActingCalls), ("torch", ServingCalls)):
            yield Recipe(f"{kind}, {name}", "rows", partial(work, s, spec, weights, rows))

    for features, size in s.inference_sizes:
        actions = BoxActions((size,), (-1.0,) * size, (1.0,) * size)
        spec = StochasticSpec(Spaces(Observations((features,)), actions), s.hidden)
        weights = partial(_random_weights, spec, s.seed)
        yield from both(f"{features} × {size}", spec, weights, s.inference_batch)
    # Nothing is trained here, so the smallest batch keeps the learner's buffers small.
    settings = jobs.job_settings(context, network=s.network, batch_size=16, minibatch_size=16)
    environment = context.environment
    job = jobs.job(context, settings, envs=environment.fixed_envs or 1, environment=environment)
    # Random numbers would not do for an encoder, whose buffers may hold variances or indices.
    initial = cache(lambda: job.build_learner().weights())
    for rows in s.inference_batches:
        yield from both(f"batch {rows:,}", job.collector.policy, initial, rows)


def _random_weights(spec: PolicySpec, seed: int) -> Weights:
    return Weights(0, 0.1 * np.random.default_rng(seed).standard_normal(spec.size, np.float32))


def _observations(spec: PolicySpec, rows: int, rng: np.random.Generator) -> Array:
    """Return random observations if they are floats, and otherwise zeros."""
    space = spec.spaces.observations
    observations = np.zeros((rows, *space.shape), space.dtype)
    if observations.dtype.kind == "f":
        observations[...] = rng.standard_normal(observations.shape)
    return observations


class ActingCalls(Calls):
    """Times a policy with its own network, on one thread. Each call samples a batch of actions."""

    def __init__(
        self, settings: MicroSettings, spec: PolicySpec, weights: WeightSource, rows: int
    ) -> None:
        super().__init__()
        self._rng = np.random.default_rng(settings.seed)
        self._policy = spec.build(1, rows)
        self._policy.load(weights())
        self._obs = _observations(spec, rows, self._rng)
        self._starts = np.zeros(rows, bool)
        self.actions: Array = np.empty(0)

    def call(self) -> None:
        self._policy.begin_rollout(self._rng)
        self.actions = self._policy.act(self._obs, self._starts, 0)

    def count(self) -> float:
        return len(self.actions)


class ServingCalls(Calls):
    """Times the inference server's network, with the copies to its device and back."""

    def __init__(
        self, settings: MicroSettings, spec: PolicySpec, weights: WeightSource, rows: int
    ) -> None:
        super().__init__()
        device, self._threads = resolve_device(settings.device), settings.learner_threads
        self._network = TorchNetwork(spec, device, Compute(settings.device, self._threads))
        self._network.load(weights())
        self._obs = _observations(spec, rows, np.random.default_rng(settings.seed))
        self.outputs: Array = np.empty(0)
        self.facts.device = device.type

    def window(self, seconds: float) -> CaseRepeat:
        torch.set_num_threads(self._threads)  # as in the server, no call has to change the count
        return super().window(seconds)

    def call(self) -> None:
        self.outputs, _ = self._network(self._obs, None)

    def count(self) -> float:
        return len(self.outputs)


SUITE = Suite(
    recipes,
    lambda s: (
        "The actor cases run the policy on one CPU thread and sample actions. The torch cases run "
        "the inference server's network, and copy the batch to the device and the outputs back. A "
        f"case named by its batch runs the policy for --env, and the others take "
        f"{s.inference_batch:,} observations."
    ),
)
