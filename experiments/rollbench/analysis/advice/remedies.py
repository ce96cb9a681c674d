"""Predicts the gain from each change to a measured point, with the forecast's model.

A gain is the model's rate with the change ÷ its rate without, so a bias in both cancels.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from rollbench.analysis.forecast.ceilings import Hardware, project
from rollbench.analysis.forecast.costs import THREAD_SECONDS, Costs, costs
from rollbench.analysis.forecast.inputs import ForecastInputs
from rollbench.analysis.summary import usage_by_role
from rollbench.core.metrics.coverage import Coverage
from rollbench.core.metrics.sizing import Sizing
from rollbench.core.metrics.survey import Survey
from rollbench.results.figures import counted
from rollbench.results.sweep import Point

WORTH_TRYING = 1.1
"""A smaller gain than this cannot be told from noise, and is not advised."""

_GROWTH = 2, 4  # the factors by which a count may be raised
# Doubling the learner's threads makes it this many times as fast, if its updates are long enough
# and its network is large enough. docs/performance.md has the measurements.
_THREAD_GAIN, _LEAST_UPDATE_SECONDS, _LEAST_WEIGHT_BYTES = 1.4, 0.015, 2**14
# The learner's threads wait for each other, so more of them slow it down unless the other processes
# need at most this much of their cores.
_OVERLAP = 0.4
_FULL = 0.9  # the share of the cores that is left for a run's own work on Ray
_UNLOCKED = 0.83  # With --step-ready, envs reach this share of the sum of their own rates.


@dataclass(frozen=True)
class Remedy:
    """A change to one setting, and the factor by which it should multiply the rate."""

    setting: str
    old: Any
    new: Any
    gain: float
    action: str  # what to do, as the start of a sentence
    actors: int | None = None  # a number of actors that goes with the change

    @property
    def changes(self) -> dict[str, Any]:
        return {self.setting: self.new} | ({"actors": self.actors} if self.actors else {})


@dataclass(frozen=True)
class Relief:
    """A change that no setting can make, and the factor by which it should multiply the rate."""

    gain: float
    change: str  # a phrase such as "twice the cores"
    can_be_rented: bool = True


class Predictor:
    """Predicts changes to one point, from the points that differ from it only in their actors."""

    def __init__(
        self, inputs: ForecastInputs, point: Point, hardware: Hardware, survey: Survey | None
    ) -> None:
        self._inputs, self._point, self._hardware, self._survey = inputs, point, hardware, survey
        self._job, self._costs = inputs.sizing.at(point.actors), costs(inputs, point.actors)
        self._rate = project(self._costs, self._job, hardware).rate

    def remedies(self, step_ready: float) -> list[Remedy]:
        """List the changes to a setting that the job allows, the largest gain first."""
        found = [*self._counts(), *self._stepping(step_ready), *self._learner_and_replay()]
        return sorted(found, key=lambda each: -each.gain)

    def looser_lag(self, lag: int) -> Remedy | None:
        """Predict doubling the lag bound, which unlike the other remedies affects learning."""
        job, looser = self._job, max(2, 2 * lag)
        if job.outstanding_limit is None:
            return None
        limit = job.outstanding_limit + (looser - lag) * job.samples_per_update
        gain = self._gain(job=replace(job, outstanding_limit=limit))
        action = f"Allow a policy lag of {looser}, which changes what is learned"
        return Remedy("max_policy_lag", lag, looser, gain, action)

    def reliefs(self) -> list[Relief]:
        """Predict doubling the speed of each thing that may be the limit, the best first."""
        job, spent, hardware = self._job, self._costs, self._hardware
        more_cores = replace(
            hardware, cores=replace(hardware.cores, count=2 * hardware.cores.count)
        )
        on_cpu = self._point.repeats[-1].device.device != "cuda"
        learner = "a learner twice as fast" + ", such as one on a GPU" * on_cpu
        found = [
            Relief(self._gain(hardware=more_cores), "twice the cores"),
            Relief(self._gain(hardware=replace(hardware, learner_speedup=2)), learner),
        ]
        if (doubled := job.at(2 * job.actors)).fits:
            gain = self._gain(costs(self._inputs, doubled.actors), doubled, more_cores)
            found.append(Relief(gain, f"twice the cores and {counted(doubled.actors, 'actor')}"))
        if spent.shared:
            faster = replace(spent, shared=spent.shared / 2, env=spent.env / 2)
            found.append(Relief(self._gain(faster), "what the envs share twice as fast", False))
        if spent.server:
            faster = replace(spent, server=spent.server.sped_up(2))
            found.append(Relief(self._gain(faster), "an inference server twice as fast"))
        return sorted(found, key=lambda each: -round(each.gain, 2))

    def _counts(self) -> Iterator[Remedy]:
        job, envs = self._job, self._point.envs_per_actor
        for factor in _GROWTH:
            more = job.at(factor * job.actors)
            # If more actors were measured, the recommendation has already weighed them.
            if more.fits and self._point is self._inputs.points[-1]:
                gain = self._gain(costs(self._inputs, more.actors), more)
                action = f"Try {counted(more.actors, 'actor')} next"
                yield Remedy("actors", job.actors, more.actors, gain, action)
            wider = replace(self._hardware, columns=factor * job.columns)
            if job.call_share is not None and wider.sized(job).fits:
                action = f"Give each actor {counted(factor * envs, 'env')}"
                yield Remedy(
                    "envs_per_actor", envs, factor * envs, self._gain(hardware=wider), action
                )

    def _stepping(self, step_ready: float) -> Iterator[Remedy]:
        spent, point, how = self._costs, self._point, self._job.vectorization
        samples = self._job.columns / point.envs_per_actor  # in one step of one env
        if how == "sync" and point.envs_per_actor > 1:
            computing = spent.env_cpu + THREAD_SECONDS / samples
            waiting = spent.env_waiting / point.envs_per_actor
            if (
                survey := self._survey
            ):  # In lock-step, every env waits for any one's reset or pause.
                together = Coverage.of(survey, point.envs_per_actor).sample_seconds
                waiting *= together / survey.sample_seconds
            threaded = spent.with_env(waiting, computing)
            action = "Step an actor's envs in threads, so that they wait at the same time"
            yield Remedy("vectorization", how, "threads", self._gain(threaded), action)
        if how == "threads" and self._survey:
            alone = self._survey.sample_seconds / samples
            computing = min(alone, spent.env_cpu)
            in_turn = spent.with_env(alone - computing, computing)
            action = "Step an actor's envs one after another"
            yield Remedy("vectorization", how, "sync", self._gain(in_turn), action)
        if (saved := straggling(point)) and step_ready * point.envs_per_actor > 1:
            waiting = max(0.0, spent.env_waiting - saved * (spent.env + spent.inference))
            gain = self._gain(spent.with_env(waiting, spent.env_cpu))
            yield _step_ready(step_ready, gain)

    def _learner_and_replay(self) -> Iterator[Remedy]:
        job, hardware = self._job, self._hardware
        threads, shards = 2 * job.learner_threads, 2 * job.shards
        is_large = job.bytes is not None and job.bytes.weights >= _LEAST_WEIGHT_BYTES
        is_long = self._costs.learner * job.samples_per_update >= _LEAST_UPDATE_SECONDS
        on_cpu = self._point.repeats[-1].device.device != "cuda"
        repeat = self._point.repeats[-1]
        host = repeat.hosts_of("learner")[0]
        others = max(0.0, host.cores_used - repeat.learner.cpu / repeat.seconds)
        if is_large and is_long and on_cpu and threads + others <= host.usable_cores + _OVERLAP:
            faster = replace(hardware, learner_threads=threads, learner_speedup=_THREAD_GAIN)
            gain, action = self._gain(hardware=faster), f"Give the learner {threads} threads"
            yield Remedy("learner_threads", job.learner_threads, threads, gain, action)
        for count in (shards, 2 * shards):
            gain = self._gain(hardware=replace(hardware, shards=count))
            yield Remedy("replay_shards", job.shards, count, gain, f"Use {count} replay shards")

    def _gain(
        self,
        spent: Costs | None = None,
        job: Sizing | None = None,
        hardware: Hardware | None = None,
    ) -> float:
        changed = project(spent or self._costs, job or self._job, hardware or self._hardware)
        return changed.rate / self._rate


def serial_remedies(point: Point, step_ready: float) -> list[Remedy]:
    """Predict changes to a run in one process, whose stages take turns, by Amdahl's law."""
    roles = usage_by_role(point.repeats)
    total, acting = sum(usage.busy for usage in roles.values()), roles["actors"].busy
    found = []
    cores = point.repeats[-1].hosts[0].usable_cores
    others = max(usage.busy for name, usage in roles.items() if name != "actors")
    for actors in (point.actors * factor for factor in (1, *_GROWTH)):
        if actors <= cores and point.sizing and point.sizing.at(actors).fits:
            gain = min(total / max(acting / actors, others), _FULL * cores)
            action = f"Run {counted(actors, 'actor')} beside the learner, on Ray"
            found.append(Remedy("backend", "serial", "ray", gain, action, actors))
    if (saved := straggling(point)) and step_ready * point.envs_per_actor > 1:
        found.append(_step_ready(step_ready, total / (total - saved * acting)))
    return sorted(found, key=lambda each: -each.gain)


def straggling(point: Point) -> float:
    """Return the share of the actors' working time that --step-ready should save."""
    how = point.sizing.vectorization if point.sizing else None
    actors = usage_by_role(point.repeats)["actors"]
    # Threads that compute wait for the GIL, and no order of stepping changes that.
    if not point.copies or how not in ("threads", "async"):
        return 0.0
    if how == "threads" and actors.cpu > actors.busy / 2:
        return 0.0
    return max(0.0, 1 - (1 - point.copies.straggling) / _UNLOCKED)


def _step_ready(now: float, gain: float) -> Remedy:
    action = "Act on the envs that are ready, without waiting for the slowest"
    return Remedy("step_ready", now, now / 4, gain, action)
