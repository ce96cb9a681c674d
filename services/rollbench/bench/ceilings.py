"""The rate that each stage allows, from its cost per sample while it is actually working."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, linear_regression

from rollbench.bench.result import Bottleneck, Point
from rollbench.bench.summary import serving
from rollbench.core.measurements import Repeat
from rollbench.core.timers import Phase, Usage
from rollbench.replay.segment_table import SegmentTableSettings, outstanding_limit
from rollbench.runtime.job import Job

_FAIR_SHARE = 0.5  # a scheduler leaves the learner this much of a core that it must share
_MOST_SPARE = 1024


@dataclass(frozen=True)
class Hardware:
    cores: float
    learner_speedup: float = 1.0


@dataclass(frozen=True)
class Costs:
    """Seconds per sample."""

    env: float
    inference: float
    transport: float  # the actor's side
    replay: float
    learner: float
    learner_cpu: float
    other_cpu: float  # of actors and replay

    def ceilings(self, job: Job, hardware: Hardware) -> dict[str, float]:
        actor = self.env + self.inference + self.transport
        learner = self.learner / hardware.learner_speedup
        cpu = self.other_cpu + self.learner_cpu / hardware.learner_speedup
        rates = {
            "actors": job.actors / actor,
            "replay": 1 / self.replay,
            "learner": 1 / learner,
            "cpu": hardware.cores / cpu,
        }
        kept = _share_kept(self.other_cpu / learner, hardware.cores, job.compute.threads)
        if kept > _FAIR_SHARE:
            rates["learner"] *= kept
        else:  # it would share its cores all the time: the machine is out of them
            rates["cpu"] = min(rates["cpu"], rates["learner"] * kept)
        if isinstance(table := job.table, SegmentTableSettings):
            # Little's law: a sample is outstanding for at least a rollout and then an update.
            limit = outstanding_limit(table.batch_size, table.max_uses, table.max_lag)
            stay = table.rollout_size * actor + job.samples_per_update * learner
            rates["policy_lag"] = limit / stay
        return rates

    def bottleneck(self, stage: str) -> Bottleneck:
        """The name, among a verdict's, of a key of `ceilings`."""
        parts: dict[Bottleneck, float] = {
            "env": self.env,
            "inference": self.inference,
            "transport": self.transport,
        }
        others: dict[str, Bottleneck] = {
            name: name for name in ("replay", "learner", "cpu", "policy_lag")
        }
        return others.get(stage) or max(parts, key=parts.__getitem__)


def costs(points: Sequence[Point], repeat: int, rollout_length: int) -> Costs:
    """From one repeat of each point, carried over to rollouts of another length."""
    repeats = [point.repeats[repeat] for point in points]
    lengths = [point.rollout_length for point in points]

    def mean(cost: Callable[[Repeat], float]) -> float:
        return fmean(map(cost, repeats))

    def per_call(cost: Callable[[Repeat], float]) -> tuple[float, float]:
        """The cost at the new length, and by how much that exceeds the mean measured."""
        measured = list(map(cost, repeats))
        if len(set(lengths)) == 1:
            return fmean(measured), 0.0
        # cost = per byte + per call ÷ length, where neither part can be negative
        calls = [1 / length for length in lengths]
        slope = linear_regression(calls, measured).slope
        slope = min(max(slope, 0.0), fmean(measured) / fmean(calls))
        extra = slope * (1 / rollout_length - fmean(calls))
        return fmean(measured) + extra, extra

    transport, more_transport = per_call(lambda r: _working(r.actors, "transport"))
    replay, more_replay = per_call(lambda r: serving(r.replay) / r.trained)
    other_cpu = mean(lambda r: r.actors.cpu / r.actors.samples + r.replay.cpu / r.trained)
    learner = Usage.total(each.learner for each in repeats)
    return Costs(
        env=mean(lambda r: _working(r.actors, "env_step", "reset")),
        inference=mean(lambda r: _working(r.actors, "inference")),
        transport=transport,
        replay=replay,
        learner=_working(learner, "update", "transport"),
        learner_cpu=learner.cpu / learner.samples,
        other_cpu=other_cpu + max(0.0, more_transport + more_replay),
    )


def _share_kept(other_load: float, cores: float, threads: int) -> float:
    """The share of its cores that a flat-out learner keeps, although the machine has room.

    Actors and replay wake at random, and would use `other_load` cores at the learner's full rate.
    Work that finds every spare core taken, by Erlang's loss formula, interrupts the learner.
    """
    spare = min(max(0, int(cores) - threads), _MOST_SPARE)
    low, high = _FAIR_SHARE, 1.0
    for _ in range(20):
        kept = (low + high) / 2
        load, overflow = other_load * kept, 1.0
        for core in range(1, spare + 1):
            overflow = load * overflow / (core + load * overflow)
        low, high = (kept, high) if kept + load * overflow / threads <= 1 else (low, kept)
    return low


def _working(usage: Usage, *phases: Phase) -> float:
    """Seconds per sample in these phases, less their part of the time spent queueing for a core."""
    had_a_core = max(0.05, 1 - usage.starved / usage.busy)
    return usage.share(*phases) * usage.seconds * had_a_core / usage.samples
