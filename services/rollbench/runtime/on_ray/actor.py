"""A collector as a Ray actor."""

import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import ray

from rollbench.actors.collector import Collector
from rollbench.config.job import Job
from rollbench.core.messages import HandOff, Host
from rollbench.core.watchdog import Watchdog
from rollbench.runtime.interface import reporting_crashes
from rollbench.runtime.on_ray.process import Variables, set_up, this_host
from rollbench.runtime.on_ray.protocol import await_reply, pack
from rollbench.runtime.resources import private_memory, read_cpu
from rollbench.runtime.trials import Trial, run_trial

BEATS_PER_TIMEOUT = 4
_CROWDED = 0.2  # of its working time spent queueing for a core
_FIRST_BEAT_SECONDS = 0.5
_CPU_READING_SECONDS = 0.2


class CollectorActor:
    def set_up(self, variables: Variables) -> None:
        # Ray leaves GPUs visible to an actor that asked for none.
        set_up({**variables, "CUDA_VISIBLE_DEVICES": ""})

    def host(self) -> Host:
        return this_host()

    def call(self, function: Callable[..., object], *arguments: object) -> object:
        return function(*arguments)

    def prepare(self, job: Job, actor: int, slot: int | None = None) -> None:
        with reporting_crashes(f"actor {actor}"):
            self._collector = job.build_collector(actor, slot)
        self._job = job

    def trial(self, trial: Trial[object]) -> object:
        collector, watchdog = self._collector, Watchdog(self._job.step_timeout, exit_on_hang=True)
        del self._collector
        with reporting_crashes("the env"), watchdog:
            return run_trial(trial, collector, self._job, watchdog)

    def run(self, replay: Any) -> tuple[Sequence[int], int]:
        """Collect until the replay is closed. Returns the hand-offs' sizes, and our memory."""
        collector, job = self._collector, self._job
        del self._collector
        actor, timer, policy = collector.actor, collector.timer, collector.policy
        heartbeat = _Heartbeat(collector, replay, job.step_timeout / BEATS_PER_TIMEOUT)

        def exchange(hand_off: HandOff | None, asking: bool = True) -> Any:
            return replay.exchange.remote(pack((actor, hand_off, policy.version, asking)))

        with (
            reporting_crashes(f"actor {actor}"),
            closing(heartbeat),
            closing(collector),
            job.instrumented(f"actor-{actor}"),
        ):
            timer.restart()
            dismissed = replay.join_until_stopped.remote(actor, this_host()).future()
            replies, look_ahead = deque([exchange(None)]), job.look_ahead
            cpu_read = -math.inf
            while (permit := await_reply(replies.popleft(), timer)[0]) and not dismissed.done():
                if permit.weights and permit.weights.version > policy.version:
                    policy.load(permit.weights.open())
                if look_ahead and not replies:
                    # The reply that we need next travels while we collect.
                    replies.append(exchange(None))
                timer.lap("transport")
                heartbeat.collecting_since = timer.clock()
                hand_off = collector.collect(lambda: not dismissed.done(), permit.wanted)
                heartbeat.collecting_since = None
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
            memory = private_memory()
            heartbeat.collecting_since = timer.clock()  # closing the envs can hang, too
        return collector.sizes, memory


class _Heartbeat:
    """Beats while the actor waits for the replay or its envs move, so silence means a hang."""

    def __init__(self, collector: Collector, replay: Any, period: float) -> None:
        self.collecting_since: float | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(
            target=self._beat, args=(collector, replay, period), daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _beat(self, collector: Collector, replay: Any, period: float) -> None:
        stepped, wait = 0, min(period, _FIRST_BEAT_SECONDS)
        while not self._stopped.wait(wait):
            since, moved = self.collecting_since, collector.stepped != stepped
            stepped = collector.stepped
            if since is None or moved:
                # Within the first rollout, the beat also gives the pace for a duration estimate.
                first = since is not None and not collector.sizes
                pace = stepped / (collector.timer.clock() - since) if since and first else None
                replay.heartbeat.remote(collector.actor, pace)
            if stepped:
                wait = period
