"""Finds out whether copies of an env queue for something that they share, such as a server.

A sweep alone cannot tell: below the server's limit, actors fall into step with each other and
never meet. So here they meet on purpose. In each round all step at one instant, and then one at a
time. If each sample holds the server for s seconds, the k-th in line is k·s late.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollbench.actors.collector import Collector
from rollbench.core.metrics.survey import Queueing
from rollbench.core.metrics.timers import starved_seconds

LEAST_ROUNDS = 8
_PAUSE = 5  # times the usual step


@dataclass(frozen=True)
class Timings:
    together: list[float]
    alone: list[float]
    samples: int


@dataclass(frozen=True)
class Meet:
    """Hosts agree on the instants by their wall clocks."""

    actors: int
    turn_seconds: float  # enough for one actor's step
    rounds: int
    settling_steps: int
    start: float

    @staticmethod
    def round_seconds(actors: int, turn_seconds: float) -> float:
        return 2 * actors * turn_seconds

    def __call__(self, collector: Collector) -> Timings:
        samples = sum(collector.timed_step().samples for _ in range(self.settling_steps))
        period = self.round_seconds(self.actors, self.turn_seconds)
        own_turn = (self.actors + collector.actor) * self.turn_seconds
        together: list[float] = []
        alone: list[float] = []
        for index in range(self.rounds):
            for offset, times in ((0.0, together), (own_turn, alone)):
                due = self.start + index * period + offset
                starved, early = starved_seconds(), due - time.time()
                if early < 0:  # held up by a reset or a pause, so it sits this one out
                    times.append(np.nan)
                    continue
                time.sleep(early)
                step = collector.timed_step()
                took = time.time() - due - (starved_seconds() - starved)
                times.append(np.nan if step.episodes or not step.samples else took)
                samples += step.samples
        return Timings(together, alone, samples)


def analyse(timings: Sequence[Timings], envs: int) -> Queueing | None:
    """None if too few rounds had every actor in them. Each actor stepped `envs` envs at once."""
    times = np.array([(each.together, each.alone) for each in timings])  # actor, how, round
    times = times[:, :, np.isfinite(times).all(axis=(0, 1))]
    if times.size:
        times = times[:, :, (times < _PAUSE * np.median(times.max(axis=(0, 1)))).all(axis=(0, 1))]
    actors, _, rounds = times.shape
    if rounds < LEAST_ROUNDS // 2:
        return None
    together, alone = times.mean(axis=0)
    delays = np.sort((together - alone) / ((actors - 1) / 2) / envs)
    kept = delays[rounds // 10 : rounds - rounds // 10]
    low, middle, high = np.quantile(times[:, 1], (0.16, 0.5, 0.84))
    return Queueing(
        actors=actors,
        steps=sum(each.samples for each in timings),
        seconds=float(kept.mean()),
        error=float(np.clip(delays, kept[0], kept[-1]).std(ddof=1) * rounds**0.5 / len(kept)),
        variation=float((high - low) / 2 / middle),
    )
