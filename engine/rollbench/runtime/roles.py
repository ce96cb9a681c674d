"""The roles of a run: the kinds of process that it consists of.

Starting processes, supervision, windows, metrics, the timeline and the verdict all go through
`ROLES`. To add a role, write its `RoleWorker` in a file of its own and list it there. This module
imports neither Ray nor an env, so that reports can use it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from rollbench.core.data.messages import Member
from rollbench.core.metrics.timers import Laps, Phase, Usage

if TYPE_CHECKING:
    from rollbench.config.job import Job


@dataclass(frozen=True)
class Role:
    """Describes one kind of process: what it is called, and how it is started and supervised."""

    name: str
    """The role's key in results and metrics, such as "actors"."""
    noun: str
    """What one of its processes is called in messages and on the timeline, such as "actor"."""
    worker: str
    """The `RoleWorker` subclass that Ray runs, as "module:Class"."""
    count: Callable[["Job"], int] = lambda job: 1
    """Returns how many processes a job needs. It is zero for a job that does without the role."""
    placement: Literal["spread", "beside_learner", "beside_actors"] = "beside_learner"
    """Where the processes run on a cluster: spread over its nodes, on the learner's node, or one on
    each node that has actors and the right device.
    """
    uses_gpu: bool = False
    job_of: Callable[["Job", int], "Job"] = lambda job, slot: job.without_table()
    """Returns the part of a job that the process in this slot needs."""
    replaceable: bool = False
    """Whether a lost process is replaced while the run goes on. Otherwise the run fails."""
    serves: bool = False
    """Whether the actors or the learner wait for this role, so that it can be the bottleneck."""
    waited_for_in: tuple[Phase, ...] = ("blocked", "transport")
    """The phases in which the actors wait for this role."""
    busy_seconds: Callable[[Usage], float] = lambda usage: usage.busy
    """Returns for how long the role was busy, given its timers."""

    def member(self, number: int = 0) -> Member:
        """Name one process. Replaceable ones are numbered, to tell them from their successors."""
        return Member(self.name, self.noun, number if self.replaceable else None)


def serving_seconds(usage: Usage) -> float:
    """Return the time for which the replay was busy.

    Ray receives and answers calls outside our timers, so CPU time counts too where it is larger.
    """
    return min(usage.seconds, max(usage.busy, usage.cpu))


def shards_would_help(usage: Usage) -> bool:
    """Return whether most of a replay's time goes to the samples. Shards divide only that work."""
    return usage.busy > serving_seconds(usage) / 2


ACTORS = Role(
    "actors",
    "actor",
    "rollbench.runtime.on_ray.actor:CollectorActor",
    count=lambda job: job.actors,
    placement="spread",
    replaceable=True,
)
REPLAY = Role(
    "replay",
    "replay",
    "rollbench.runtime.on_ray.replay:ReplayActor",
    serves=True,
    busy_seconds=serving_seconds,
)
SHARDS = Role(
    "shards",
    "replay shard",
    "rollbench.runtime.on_ray.shard:ShardActor",
    count=lambda job: job.shards,
    placement="spread",
    job_of=lambda job, slot: job.for_shard(slot),
    replaceable=True,
    serves=True,
    busy_seconds=serving_seconds,
)
LEARNER = Role("learner", "learner", "rollbench.runtime.on_ray.learner:LearnerActor", uses_gpu=True)
INFERENCE = Role(
    "inference",
    "inference server",
    "rollbench.runtime.on_ray.inference:InferenceActor",
    count=lambda job: len(job.served_nodes) if job.sizing.inference == "central" else 0,
    placement="beside_actors",
    uses_gpu=True,
    replaceable=True,
    serves=True,
    waited_for_in=("inference",),
)

ROLES = [ACTORS, INFERENCE, REPLAY, SHARDS, LEARNER]
"""Every role, in the order in which reports and timelines show them."""


def in_role_order(laps: Mapping[Member, Laps | None]) -> dict[Member, Laps]:
    """Sort the processes' laps for a timeline, and leave out processes that recorded none."""
    names = [role.name for role in ROLES]
    members = sorted(laps, key=lambda member: (names.index(member.role), member.number))
    return {member: recorded for member in members if (recorded := laps[member])}
