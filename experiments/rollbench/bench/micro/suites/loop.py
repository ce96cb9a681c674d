"""Times each stage of a single-process training loop on a large batch of envs."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rollbench.bench.micro import jobs
from rollbench.bench.micro.suite import Recipe, Suite, SuiteContext
from rollbench.bench.micro.work import Calls
from rollbench.core.data.spaces import Array, Floats
from rollbench.core.errors import BadInput
from rollbench.core.models.policy import BatchNetwork
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.learning import LearnerLoop, LearnerSession
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.serial import SerialSource, in_this_process


def recipes(context: SuiteContext) -> Iterator[Recipe]:
    s = context.settings
    if s.loop_steps % s.update_every:
        raise BadInput(f"--update-every {s.update_every} must divide --loop-steps {s.loop_steps}")
    rows = s.loop_envs * s.update_every
    settings = jobs.job_settings(
        context,
        batch_size=rows,
        minibatch_size=rows,
        epochs=1,
        rollout_length=s.update_every,
        network=s.network,
    )
    job = jobs.job(context, settings, envs=s.loop_envs, environment=context.environment)
    yield Recipe(
        f"{context.environment.vectorization} × {s.loop_envs:,}",
        "samples",
        lambda: Loop(*context.own(in_this_process(job, Watchdog(job.step_timeout))), s.loop_steps),
        s.loop_envs,
    )


class _TimedNetwork:
    """Stands in for a policy's network, and adds up the seconds of its calls."""

    def __init__(self, network: BatchNetwork) -> None:
        self._network, self.seconds = network, 0.0
        self.load = network.load

    @property
    def log_std(self) -> Floats:
        return self._network.log_std

    def __call__(self, observations: Array, states: Floats | None) -> tuple[Floats, Floats | None]:
        began = time.perf_counter()
        results = self._network(observations, states)
        self.seconds += time.perf_counter() - began
        return results


class Loop(Calls):
    """Times a PPO training loop. Each call takes a fixed number of steps in every env.

    The rate counts the samples trained on. Steps in which a vector env only resets yield no sample,
    so they make updates slightly rarer.
    """

    warm_up_calls = least_calls = 1  # one call already contains many updates

    def __init__(self, run: LearnerSession, source: SerialSource, steps: int) -> None:
        super().__init__()
        self.run, self._loop, (self._collector,) = run, LearnerLoop(run), source.collectors
        self._steps = steps * run.job.collector.envs
        self._trained = 0.0
        self.facts.device = run.learner.report().device
        policy: Any = self._collector.policy
        policy.network = self._network = _TimedNetwork(policy.network)

    def call(self) -> None:
        run, collector = self.run, self._collector
        run.timer.restart()
        collector.timer.restart()
        end, before = collector.stepped + self._steps, run.totals.trained
        self._network.seconds = 0.0
        while collector.stepped < end:
            run.source.settle(self._loop.update()[2], LearnerState())
        self._trained = run.totals.trained - before
        learner, actor = (Counter(each.phases()) for each in (run.timer, collector.timer))
        acting = actor["env_step"] + actor["reset"] + actor["inference"]
        self.parts["inference"] += self._network.seconds
        self.parts["env step"] += actor["env_step"] + actor["reset"]
        self.parts["action sampling"] += actor["inference"] - self._network.seconds
        self.parts["batching"] += learner["blocked"] - acting
        self.parts["copy to device"] += learner["transport"]
        self.parts["backward pass"] += learner["update"]

    def progress(self) -> object:
        return self._collector.stepped

    def count(self) -> float:
        return self._trained


SUITE = Suite(
    recipes,
    lambda s: (
        f"A call is {s.loop_steps:,} steps of every copy of {s.env}, with one PPO gradient step "
        f"every {s.update_every:,} steps. 'Backward pass' includes the update's forward pass."
    ),
)
