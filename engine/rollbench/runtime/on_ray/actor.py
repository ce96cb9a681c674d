"""The worker of the actor role, which steps envs and hands their rollouts to the replay."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import ray

from rollbench.actors.collector import Collector
from rollbench.actors.evaluator import Evaluator
from rollbench.actors.inference.buffers import ServerAddress
from rollbench.actors.inference.client import InferenceClient
from rollbench.config.job import Job
from rollbench.core.data.frames import for_pickling
from rollbench.core.data.messages import HandOff
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.on_ray.beats import CoordinatorChannel, silence_allowed
from rollbench.runtime.on_ray.coordinator.orders import Assignment
from rollbench.runtime.on_ray.process import RoleWorker, this_host, this_node
from rollbench.runtime.on_ray.protocol import FinalReport, await_reply, pack
from rollbench.runtime.resources import read_cpu
from rollbench.runtime.roles import INFERENCE
from rollbench.runtime.trials import Trial, run_trial

_CROWDED = 0.2  # an actor is short of CPU if it waits for a core for this share of its work
_CPU_READING_SECONDS = 0.2


class CollectorActor(RoleWorker):
    def call(
        self, channel: CoordinatorChannel, function: Callable[[Any], object]
    ) -> tuple[object, float]:
        """Call `function` with the replay's handle. Return its result and the seconds stalled."""
        with channel.beating() as watchdog, watchdog:
            value = function(channel.coordinator)
        return value, watchdog.stalled

    def prepare(self, channel: CoordinatorChannel, job: Job, slot: int) -> None:
        self._client = None
        if job.sizing.inference == "central":
            # The supervisor gives a silent server up well before this patience runs out.
            patience = 3 * silence_allowed(job.step_timeout)
            self._client = InferenceClient(this_node(), partial(_server, channel, job), patience)
        with channel.watching() as watchdog, watchdog.building(job.collector.envs):
            self._collector = job.build_collector(channel.member.number or 0, slot, self._client)
        self._job = job

    def trial(self, channel: CoordinatorChannel, trial: Trial[object]) -> tuple[object, float]:
        collector = self._collector
        del self._collector
        with channel.watching(blame="the env") as watchdog:
            result = run_trial(trial, collector, self._job, watchdog)
        return result, watchdog.stalled

    def run(self, channel: CoordinatorChannel) -> FinalReport:
        """Collect rollouts until the run ends. The report's result is the size of each one."""
        collector, job, began = self._collector, self._job, time.monotonic()
        del self._collector

        def pace() -> float | None:
            """Estimate this actor's samples per second, until its first hand-off measures it."""
            return None if collector.sizes else collector.stepped / (time.monotonic() - began)

        with channel.watching(pace) as watchdog:
            try:
                with job.instrumented(f"actor-{collector.actor}"):
                    _collect(collector, job, channel, watchdog, self._client)
                report = FinalReport.of(watchdog, collector.timer, collector.sizes)
            finally:
                watchdog.close(collector.close, job.collector.envs)
        return replace(report, stalled=watchdog.stalled, env_memory=collector.env_memory)


def _server(channel: CoordinatorChannel, job: Job) -> ServerAddress | None:
    """Return the address of this node's inference server, or None while that server is not up.

    Any live server will do for a replacement actor on a node that the run did not begin with.
    """
    node = this_node()
    slots = [slot for slot, nodes in enumerate(job.served_nodes) if node in nodes]
    live: list[ServerAddress] = channel.locate(INFERENCE.name)
    return next((address for address in live if not slots or address.slot in slots), None)


def _collect(
    collector: Collector,
    job: Job,
    channel: CoordinatorChannel,
    watchdog: Watchdog,
    client: InferenceClient | None,
) -> None:
    replay = channel.coordinator
    actor, timer, policy = collector.actor, collector.timer, collector.policy
    spaces = job.collector.policy.spaces

    def exchange(hand_off: HandOff | None, asking: bool = True) -> Any:
        if hand_off and spaces.stacks:
            hand_off = replace(hand_off, rollout=for_pickling(hand_off.rollout, spaces))
        return replay.exchange.remote(pack((actor, hand_off, policy.version, asking)))

    def evaluate(assignment: Assignment) -> None:
        for score in evaluator.carry_out(assignment.order):
            ray.get(replay.report.remote(actor, score))
        timer.lap("blocked")

    evaluator, last_order = Evaluator(collector, watchdog), 0
    timer.restart()
    dismissed = channel.join()
    if client:
        client.stopped = dismissed.done
    replies, look_ahead = deque([exchange(None)]), job.look_ahead
    cpu_read = -math.inf
    while (permit := await_reply(replies.popleft(), timer)[0]) and not dismissed.done():
        if isinstance(permit, Assignment):
            if permit.number > last_order:
                last_order = permit.number
                evaluate(permit)
            replies.append(exchange(None))
            continue
        if permit.weights and permit.weights.version > policy.version:
            policy.load(permit.weights.open())
        if look_ahead and not replies:
            # Ask for the next permit now, so that the reply travels while this rollout is
            # collected.
            replies.append(exchange(None))
        timer.lap("transport")
        with watchdog.stepping(collector.progress):
            hand_off = collector.collect(lambda: not dismissed.done(), permit.wanted)
        if (now := timer.clock()) - cpu_read >= _CPU_READING_SECONDS:
            hand_off = replace(hand_off, host_cpu=read_cpu(this_host().cores))
            cpu_read = now
        # Asking ahead means acting on older weights. The rollouts of an actor that is short
        # of CPU would then arrive too stale, and be dropped.
        crowded = hand_off.usage.starved > _CROWDED * hand_off.usage.busy
        look_ahead = job.look_ahead and not crowded
        if look_ahead or not replies:
            replies.append(exchange(hand_off))
        else:
            ray.get(exchange(hand_off, asking=False))
    ray.get(list(replies))
    dismissed.result()
