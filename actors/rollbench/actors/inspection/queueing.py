"""Detects whether copies of an env queue for a shared resource, such as a server.

A sweep cannot detect this while the server is below its capacity, because the actors settle into a
rhythm in which their requests never collide. This trial forces collisions. In each round, all
actors step at the same instant, and then they step one at a time. If a step occupies the server for
s seconds, the k-th actor in the queue is delayed by k·s.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollbench.actors.collector import Collector
from rollbench.core.linux.scheduler import starved_seconds
from rollbench.core.metrics.survey import Queueing

LEAST_ROUNDS = 8
_PAUSE = 5  # a step this many times longer than usual is a pause, and is ignored


@dataclass(frozen=True)
class Timings:
    """One actor's step durations in each round: stepping with all other actors, and alone."""

    together: list[float]
    alone: list[float]
    samples: int


@dataclass(frozen=True)
class Meet:
    """A trial in which actors step simultaneously and then one at a time, for several rounds.

    Actors on different hosts synchronise by their wall clocks, beginning at `start`.
    """

    actors: int
    turn_seconds: float  # the time allowed for one actor's step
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
                if early < 0:  # a reset or a pause made this actor late, so it skips the step
                    times.append(np.nan)
                    continue
                time.sleep(early)
                step = collector.timed_step()
                took = time.time() - due - (starved_seconds() - starved)
                times.append(np.nan if step.episodes or not step.samples else took)
                samples += step.samples
        return Timings(together, alone, samples)


def analyse(timings: Sequence[Timings], envs: int) -> Queueing | None:
    """Estimate the time for which one sample occupies the shared resource.

    `envs` is the number of envs that each actor stepped at once. Returns None if too few rounds
    have a valid timing from every actor.
    """
    # The axes are the actor, together or alone, and the round.
    times = np.array([(each.together, each.alone) for each in timings])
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
