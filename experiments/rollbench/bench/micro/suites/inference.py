"""Times policy inference on a batch of observations, in NumPy as an actor does and in torch."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.bench.micro.on_device import Forward, ppo_policy_from_host
from rollbench.bench.micro.suite import Recipe, Suite, SuiteContext
from rollbench.bench.micro.work import Calls
from rollbench.config.micro_settings import MicroSettings
from rollbench.core.data.spaces import Array, BoxActions, Observations, Spaces
from rollbench.core.data.weights import Weights
from rollbench.core.models.policy import PolicySpec


def recipes(context: SuiteContext) -> Iterator[Recipe]:
    s = context.settings
    for features, size in s.inference_sizes:
        actions = BoxActions((size,), (-1.0,) * size, (1.0,) * size)
        spec = StochasticSpec(Spaces(Observations((features,)), actions), s.hidden)
        in_torch = partial(Forward, s, spec, s.inference_batch, ppo_policy_from_host)
        yield Recipe(f"actor, {features} × {size}", "rows", partial(ActingCalls, s, spec))
        yield Recipe(f"torch, {features} × {size}", "rows", in_torch)


class ActingCalls(Calls):
    """Times an actor's NumPy policy. Each call samples actions for one batch of observations."""

    def __init__(self, settings: MicroSettings, spec: PolicySpec) -> None:
        super().__init__()
        rows, rng = settings.inference_batch, np.random.default_rng(settings.seed)
        self._rng = rng
        self._policy = spec.build(1, rows)
        self._policy.load(Weights(0, 0.1 * rng.standard_normal(spec.size, np.float32)))
        self._obs = rng.standard_normal((rows, spec.widths[0]), np.float32)
        self._starts = np.zeros(rows, bool)
        self.actions: Array = np.empty(0)

    def call(self) -> None:
        self._policy.begin_rollout(self._rng)
        self.actions = self._policy.act(self._obs, self._starts, 0)

    def count(self) -> float:
        return len(self.actions)


SUITE = Suite(
    recipes,
    lambda s: (
        f"A call runs the policy on {s.inference_batch:,} observations. The actor cases sample "
        "actions in NumPy. The torch cases copy the batch to the device and the outputs back."
    ),
)
