"""A `Job`: one planned configuration, which builds the actors, the replay and the learner.

Every worker imports this module, so it must not import `Settings`, which is slow to load.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rollbench.actors.collector import Collector, CollectorSettings
from rollbench.algorithms.algorithm import Algorithm
from rollbench.core.data.checkpoint import Checkpoint
from rollbench.core.data.rollout import Allocate
from rollbench.core.data.spaces import Array
from rollbench.core.metrics.device import Compute
from rollbench.core.metrics.sizing import Sizing
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.core.models.policy import BatchNetwork, NetworkSource, Place, PolicySpec
from rollbench.core.options.learning import AlgorithmOptions, Demand
from rollbench.learner.interface import Learner
from rollbench.replay.replay import Replay
from rollbench.replay.shards import saved
from rollbench.replay.shards.interface import CallShards, ShardReader, ShardStore
from rollbench.replay.table import TableShape

_ACTOR, _TABLE, _LEARNER = range(3)
# The timed intervals that a trace keeps: in total, and at least for each role.
_LAPS, _LEAST_LAPS = 150_000, 4096


@dataclass(frozen=True)
class Job:
    """Everything that the actors, the replay and the learner need to run one configuration."""

    actors: int
    collector: CollectorSettings
    algorithm: Algorithm
    options: AlgorithmOptions
    compute: Compute
    seed: int
    step_timeout: float
    max_restarts: int
    sizing: Sizing  # the rollout length, threads and memory that were chosen for this job
    attached: bool = False  # whether it runs on a cluster, where actors may be on other hosts
    # For each inference server, the ids of the Ray nodes whose actors use it.
    served_nodes: tuple[frozenset[str], ...] = (frozenset(),)
    repeat: int = 0
    checkpoint: Checkpoint | None = None  # the saved state that the learner starts from
    resumed_at: int = 0  # the samples that had been trained on when the checkpoint was saved
    save_replay: bool = False  # whether each checkpoint includes the replay buffer
    trace: bool = False  # whether each role records a timeline of its work
    # Gives a context manager, such as a profiler, to run each role's loop in. Its argument is the
    # role's name: "actor-0", "learner", or "process" if all roles share one.
    instrument: Callable[[str], AbstractContextManager[object]] | None = None

    @cached_property
    def demand(self) -> Demand:
        return self.options.demand

    @property
    def round_size(self) -> int:
        """Return the number of samples in one rollout from every actor."""
        return self.actors * self.collector.rollout_size

    @property
    def look_ahead(self) -> bool:
        """Return whether an actor may ask for its next permit while it collects a rollout."""
        return self.sizing.looks_ahead(self.round_size)

    def steps_per_env(self, samples: float) -> float:
        """Return how many steps each env has taken by the time that `samples` are trained on.

        The count includes the pre-fill, and in a multi-agent env the steps of all its agents.
        """
        return (samples + self.demand.prefill) / (self.actors * self.collector.envs)

    def instrumented(self, role: str) -> AbstractContextManager[object]:
        return self.instrument(role) if self.instrument else nullcontext()

    def traced(self, timer: PhaseTimer) -> PhaseTimer:
        """Make `timer` keep each interval that it measures, if the run writes a trace."""
        if self.trace:
            timer.record(max(_LEAST_LAPS, _LAPS // (self.actors + 2)))
        return timer

    @property
    def table_shape(self) -> TableShape:
        each = self.collector
        sizes = self.actors, each.columns, each.rollout_length
        return TableShape(each.policy.spaces, *sizes, self.resumed_at, max(1, self.shards))

    @property
    def shards(self) -> int:
        """Return the number of shard processes, which is 0 if the replay holds its own samples."""
        return self.sizing.shards if self.sizing.shards > 1 else 0

    def without_table(self) -> "Job":
        """Return the job without the saved replay buffer, for a role that does not need it."""
        return self._with_table(lambda table: None)

    def for_shard(self, slot: int) -> "Job":
        """Return the job with only one shard's part of the saved replay buffer."""
        return self._with_table(lambda table: saved.part(table, slot, self.shards))

    def for_replay(self) -> "Job":
        """Return the job for the replay's process, which with shards only counts the saved rows."""
        if not self.shards:
            return self
        return self._with_table(lambda table: {"priorities": table["priorities"]})

    def build_collector(
        self, actor: int, slot: int | None = None, served: NetworkSource | None = None
    ) -> Collector:
        """Build the collector for the actor with this number.

        An actor that replaces a dead one gets a new number, and the dead actor's `slot`. `served`
        is the client of the inference server, if the job has one.
        """
        networks = self._direct_networks() if self.sizing.inference == "direct" else served
        place = Place(actor if slot is None else slot, self.actors)
        collector = Collector(self.collector, actor, self._seeds(_ACTOR, actor), place, networks)
        self.traced(collector.timer)
        return collector

    def build_network(self, spec: PolicySpec) -> BatchNetwork:
        """Build a network for central inference, on the learner's kind of device."""
        columns = self.collector.columns
        parts = 1 if columns % 2 else 2  # an actor may send each half of its envs separately
        return self._direct_networks(parts * self.actors)(spec, columns // parts)

    def build_replay(self, allocate: Allocate = np.empty) -> Replay:
        rng = np.random.default_rng(self._seeds(_TABLE))
        table = self.algorithm.sharding.table if self.shards else self.algorithm.table
        replay = Replay(table(self.options, self.table_shape, rng, allocate), self.actors)
        if self.checkpoint and self.checkpoint.table:
            replay.table.restore(self.checkpoint.table)
        self.traced(replay.timer)
        return replay

    def build_shard(self, allocate: Allocate = np.empty) -> ShardStore:
        store = self.algorithm.sharding.store(self.options, self.table_shape, allocate)
        if self.checkpoint and (table := self.checkpoint.table) and len(table["rows"]):
            store.restore(table)
        return store

    def build_reader(self, call: CallShards) -> ShardReader:
        rng = np.random.default_rng(self._seeds(_TABLE))
        return self.algorithm.sharding.reader(self.options, self.table_shape, rng, call)

    def build_learner(self) -> Learner:
        seed = int(self._seeds(_LEARNER).generate_state(1)[0])
        learner = self.algorithm.learner(self.collector.policy, self.options, self.compute, seed)
        if self.checkpoint is not None:
            learner.restore(self.checkpoint.learner)
        return learner

    def _with_table(self, change: Callable[[dict[str, Array]], dict[str, Array] | None]) -> "Job":
        if not (self.checkpoint and self.checkpoint.table):
            return self
        return replace(
            self, checkpoint=replace(self.checkpoint, table=change(self.checkpoint.table))
        )

    def _direct_networks(self, requests: int = 1) -> NetworkSource:
        from rollbench.actors.inference.torch_network import DirectNetworks  # these import torch
        from rollbench.learner.compute.device import resolve_device

        compute = replace(self.compute, threads=self.sizing.inference_threads)
        return DirectNetworks(resolve_device(compute.device), compute, requests)

    def _seeds(self, *role: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(self.repeat, *role))


def resumed(job: Job, checkpoint: Checkpoint) -> Job:
    """Return a copy of the job that continues training from a checkpoint.

    If the checkpoint holds the replay buffer, the pre-fill is skipped.
    """
    samples, options = checkpoint.counters.samples, job.options
    if checkpoint.table:
        options = options.model_copy(update={"prefill": 0})
    # `repeat` seeds the random streams, and a new value keeps them from repeating earlier draws.
    return replace(job, options=options, checkpoint=checkpoint, resumed_at=samples, repeat=samples)


def with_own_networks(job: Job) -> Job:
    """Return a copy of the job whose actors need no inference server, for work outside a run."""
    if job.sizing.inference != "central":
        return job
    return replace(job, sizing=replace(job.sizing, inference="actor"))


def in_one_process(job: Job) -> Job:
    """Return a copy of the job for the serial runtime, which has no inference server or shards."""
    inference = "direct" if job.sizing.inference == "central" else job.sizing.inference
    return replace(job, sizing=replace(job.sizing, backend="serial", inference=inference, shards=1))
