"""A collector as a Ray actor."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import ray

from rollbench.runtime.interface import explained
from rollbench.runtime.job import Job
from rollbench.runtime.on_ray.embedded import set_variables
from rollbench.runtime.on_ray.protocol import await_reply
from rollbench.runtime.resources import private_memory

_PACE_SECONDS = 0.5  # a first rollout that takes longer reports its pace, for the estimate


class CollectorActor:
    def set_up(self, variables: dict[str, str | None]) -> None:
        # Ray leaves GPUs visible to an actor that asked for none.
        set_variables(variables | {"CUDA_VISIBLE_DEVICES": ""})

    def prepare(self, job: Job, actor: int) -> None:
        with explained(f"actor {actor}"):
            self._collector = job.build_collector(actor)
        self._look_ahead = job.look_ahead

    def run(self, replay: Any) -> tuple[Sequence[int], int]:
        """Collect until the replay is closed. Returns the hand-offs' sizes, and our memory."""
        collector = self._collector
        del self._collector
        with explained(f"actor {collector.actor}"), closing(collector):
            timer, policy = collector.timer, collector.policy
            timer.restart()
            closed = replay.closed.remote().future()
            began: float | None = None

            def keep_going(steps: int) -> bool:
                nonlocal began
                if began is not None and (seconds := timer.clock() - began) > _PACE_SECONDS:
                    replay.report_pace.remote(steps * collector.envs / seconds)
                    began = None
                return not closed.done()

            replies = deque([replay.exchange.remote(None, policy.version)])
            while (grant := await_reply(replies.popleft(), timer)[0]) and not closed.done():
                if grant.parcel and grant.parcel.version > policy.version:
                    policy.load(grant.parcel.open())
                first = not collector.sizes
                if first and self._look_ahead:
                    # From now on, the reply that we need next travels while we collect.
                    replies.append(replay.exchange.remote(None, policy.version))
                began = timer.clock() if first else None
                timer.lap("transport")
                hand_off = collector.collect(keep_going)
                replies.append(replay.exchange.remote(hand_off, policy.version))
            ray.get(list(replies))
            closed.result()
            return collector.sizes, private_memory()
