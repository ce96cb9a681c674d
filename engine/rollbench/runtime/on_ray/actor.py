"""The worker of the actor role, which steps envs and hands their rollouts to the replay."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import ray

from rollbench.actors.collector import Collector
from rollbench.actors.evaluator import Evaluator
from rollbench.actors.inference.buffers import ServerAddress
from rollbench.actors.inference.client import InferenceClient
from rollbench.config.job import Job
from rollbench.core.data import frames
from rollbench.core.data.messages import HandOff
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.calls.caller import PendingCall
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.on_ray.beats import CoordinatorChannel, silence_allowed
from rollbench.runtime.on_ray.coordinator.orders import Assignment
from rollbench.runtime.on_ray.process import RoleWorker, this_host, this_node
from rollbench.runtime.on_ray.protocol import FinalReport, RolloutPermit, await_reply, opened
from rollbench.runtime.on_ray.shard_callers import ShardCallers
from rollbench.runtime.resources import read_cpu
from rollbench.runtime.roles import INFERENCE
from rollbench.runtime.trials import Trial, run_trial

_CROWDED = 0.2  # an actor is short of CPU if it waits for a core for this share of its work
_CPU_SECONDS = 0.2  # the least time between two readings of a host's load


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


def _collect(
    collector: Collector,
    job: Job,
    channel: CoordinatorChannel,
    watchdog: Watchdog,
    client: InferenceClient | None,
) -> None:
    with closing(_CollectionLoop(collector, job, channel, watchdog)) as loop:
        collector.timer.restart()
        dismissed = channel.join()
        if client:
            client.stopped = dismissed.done
        # This is asked after every step, and an event answers without taking a lock.
        stopped = threading.Event()
        dismissed.add_done_callback(lambda _: stopped.set())
        loop.run(lambda: not stopped.is_set())
    dismissed.result()


def _server(channel: CoordinatorChannel, job: Job) -> ServerAddress | None:
    """Return the address of this node's inference server, or None while that server is not up.

    Any live server will do for a replacement actor on a node that the run did not begin with.
    """
    node = this_node()
    slots = [slot for slot, nodes in enumerate(job.served_nodes) if node in nodes]
    live: list[ServerAddress] = channel.locate(INFERENCE.name)
    return next((address for address in live if not slots or address.slot in slots), None)


class _CollectionLoop:
    """Collects a rollout for each permit, and plays its share of each evaluation."""

    def __init__(
        self, collector: Collector, job: Job, channel: CoordinatorChannel, watchdog: Watchdog
    ) -> None:
        self._collector, self._job, self._watchdog = collector, job, watchdog
        self._coordinator = channel.coordinator
        memory, spaces = SharedMemory(), job.collector.policy.spaces
        self._replay, self._shards = channel.connect(memory), ShardCallers(channel, memory)
        self._frame_spans = frames.frame_spans(spaces) if spaces.stacks else None
        self._evaluator, self._last_order = Evaluator(collector, watchdog), 0
        # The learner reads the load of its own host, so only a cluster's actors need to.
        self._reads_cpu, self._cpu_read = job.attached, -math.inf

    def run(self, running: Callable[[], bool]) -> None:
        timer, policy = self._collector.timer, self._collector.policy
        replies, look_ahead = deque([self._exchange(None)]), self._job.look_ahead
        while (permit := await_reply(replies.popleft(), timer)[0]) and running():
            if isinstance(permit, Assignment):
                self._evaluate(permit)
                replies.append(self._exchange(None))
                continue
            if permit.weights and permit.weights.version > policy.version:
                policy.load(opened(permit.weights))
            if look_ahead and not replies:
                # Ask for the next permit now, so that the reply travels while this rollout is
                # collected.
                replies.append(self._exchange(None))
            timer.lap("transport")
            hand_off = self._collect(permit, running)
            # Asking ahead means acting on older weights. The rollouts of an actor that is short
            # of CPU would then arrive too stale, and be dropped.
            crowded = hand_off.usage.known_starved > _CROWDED * hand_off.usage.busy
            look_ahead = self._job.look_ahead and not crowded
            if look_ahead or not replies:
                replies.append(self._exchange(hand_off))
            else:
                self._exchange(hand_off, asking=False).reply()
        for pending in replies:
            pending.reply()

    def close(self) -> None:
        self._replay.close()
        self._shards.close()

    def _collect(self, permit: RolloutPermit, running: Callable[[], bool]) -> HandOff:
        """Collect one rollout, and return the hand-off that the replay's process should get."""
        collector = self._collector
        with self._watchdog.stepping(collector.progress):
            hand_off = collector.collect(running, permit.wanted)
        if self._reads_cpu and (now := collector.timer.clock()) - self._cpu_read >= _CPU_SECONDS:
            hand_off = replace(hand_off, host_cpu=read_cpu(this_host().cores))
            self._cpu_read = now
        if spans := self._frame_spans:
            late = tuple((v, frames.cut_rollout(each, spans, {})) for v, each in hand_off.late)
            own = frames.cut_rollout(hand_off.rollout, spans, {})
            hand_off = replace(hand_off, rollout=own, late=late)
        return hand_off if permit.shard is None else self._shards.deposit(hand_off, permit.shard)

    def _exchange(self, hand_off: HandOff | None, asking: bool = True) -> PendingCall:
        actor, version = self._collector.actor, self._collector.policy.version
        return self._replay.call("exchange", actor, hand_off, version, asking)

    def _evaluate(self, assignment: Assignment) -> None:
        if assignment.number > self._last_order:
            self._last_order = assignment.number
            for score in self._evaluator.carry_out(assignment.order):
                ray.get(self._coordinator.report.remote(self._collector.actor, score))
            self._collector.timer.lap("blocked")
