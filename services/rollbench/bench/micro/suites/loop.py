"""A training loop in one process on a large batch of envs, stage by stage."""

import time
from collections.abc import Iterator
from contextlib import closing

from rollbench.actors.policy import Policy
from rollbench.bench.micro import jobs
from rollbench.bench.micro.suite import Context, Recipe, Suite
from rollbench.bench.micro.work import Calls
from rollbench.config.job import Job
from rollbench.core.errors import BadInput
from rollbench.core.spaces import Array, Floats
from rollbench.core.timers import Phase

_STAGES: dict[Phase, str] = {
    "env_step": "env step",
    "reset": "env step",
    "inference": "action sampling",  # once the network's time is taken out
    "transport": "batching",
}


def recipes(context: Context) -> Iterator[Recipe]:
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
        lambda: context.own(closing(Loop(job, s.loop_steps // s.update_every))),
    )


class _TimedPolicy(Policy):
    network_seconds = 0.0

    def _forward(self, obs: Array, output: Floats) -> None:
        began = time.perf_counter()
        super()._forward(obs, output)
        self.network_seconds += time.perf_counter() - began


class Loop(Calls):
    """It counts the samples trained on, so autoreset filler steps make updates a little rarer."""

    warm_up_calls = least_calls = 1  # each holds many updates

    def __init__(self, job: Job, rollouts: int) -> None:
        super().__init__()
        shape = job.collector
        self.learner, self._hub = job.build_learner(), job.build_hub()
        self._policy = _TimedPolicy(shape.policy, shape.rollout_length, shape.envs)
        self._collector = job.build_collector(0)
        self._collector.policy = self._policy
        self._rollouts = rollouts
        self._trained = 0.0
        self.facts.device = self.learner.report().device

    def call(self) -> None:
        collector, hub, timer = self._collector, self._hub, self._collector.timer
        timer.restart()
        self._policy.network_seconds = self._trained = copying = training = 0.0
        for _ in range(self._rollouts):
            self._policy.load(self.learner.weights())
            hub.table.reserve()
            timer.lap("transport")
            hub.receive(collector.collect())
            while draw := hub.draw():
                timer.lap("transport")
                self.learner.stage(draw.batch)
                copying += timer.lap("update")
                self.learner.launch()
                outcome = self.learner.finish()
                training += timer.lap("update")
                hub.settle(outcome.errors)
                self._trained += draw.stats.trained
        timer.move(self._policy.network_seconds, "inference", "update")
        phases = timer.usage(self._trained).phases
        self.add_part("inference", self._policy.network_seconds)
        for phase, stage in _STAGES.items():
            self.add_part(stage, phases.get(phase, 0.0))
        self.add_part("copy to device", copying)
        self.add_part("backward pass", training)

    def count(self) -> float:
        return self._trained

    def close(self) -> None:
        self._collector.close()


SUITE = Suite(
    recipes,
    lambda s: (
        f"A call is {s.loop_steps:,} steps of every copy of {s.env}, with one PPO gradient step "
        f"every {s.update_every:,}. The backward pass is the whole update, with its forward pass."
    ),
)
