"""One configuration of the pipeline, worked out from the user's settings."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rollbench.actors.collector import Collector, CollectorSettings
from rollbench.actors.envs.environment import Environment
from rollbench.actors.stepping.interface import Readiness
from rollbench.algorithms.algorithm import Algorithm
from rollbench.config.settings import Settings, algorithm_title
from rollbench.core.data.checkpoint import Checkpoint
from rollbench.core.data.frames import new_bytes
from rollbench.core.errors import BadInput
from rollbench.core.metrics.device import Compute
from rollbench.core.metrics.sizing import Bytes, Sizing
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.core.models.policy import EncoderSpec, Place
from rollbench.core.options.learning import AlgorithmOptions, Demand
from rollbench.core.user_code.loading import UserCode
from rollbench.learner.interface import Learner
from rollbench.replay.replay import Replay
from rollbench.replay.table import TableShape

_ACTOR, _TABLE, _LEARNER = range(3)
_LAPS, _LEAST_LAPS = 150_000, 4096  # that the roles keep for a trace: in all, and each


@dataclass(frozen=True)
class Job:
    actors: int
    collector: CollectorSettings
    algorithm: Algorithm
    options: AlgorithmOptions
    compute: Compute
    seed: int
    step_timeout: float
    max_restarts: int
    sizing: Sizing  # as it was planned
    repeat: int = 0
    checkpoint: Checkpoint | None = None  # that the learner starts from
    resumed_at: int = 0  # samples
    save_replay: bool = False  # whether each checkpoint takes the table along
    trace: bool = False  # whether each role's timer keeps its laps
    # Entered around each role's loop, in its process, with "actor-0", "learner" or "process".
    instrument: Callable[[str], AbstractContextManager[object]] | None = None

    @cached_property
    def demand(self) -> Demand:
        return self.options.demand

    @property
    def round_size(self) -> int:
        """The samples in one rollout from every actor."""
        return self.actors * self.collector.rollout_size

    @property
    def look_ahead(self) -> bool:
        return self.sizing.looks_ahead(self.round_size)

    def steps_per_env(self, samples: float) -> float:
        """The steps, of all its agents, that each env had taken by the last of these samples."""
        return (samples + self.demand.prefill) / (self.actors * self.collector.envs)

    def instrumented(self, role: str) -> AbstractContextManager[object]:
        return self.instrument(role) if self.instrument else nullcontext()

    def traced(self, timer: PhaseTimer) -> PhaseTimer:
        if self.trace:
            timer.record(max(_LEAST_LAPS, _LAPS // (self.actors + 2)))
        return timer

    @property
    def table_shape(self) -> TableShape:
        each = self.collector
        return TableShape(
            each.policy.spaces, self.actors, each.columns, each.rollout_length, self.resumed_at
        )

    def build_collector(self, actor: int, slot: int | None = None) -> Collector:
        """A replacement has a number of its own, and the `slot` of the actor that it replaces."""
        place = Place(actor if slot is None else slot, self.actors)
        collector = Collector(self.collector, actor, self._seeds(_ACTOR, actor), place)
        self.traced(collector.timer)
        return collector

    def build_replay(self) -> Replay:
        rng = np.random.default_rng(self._seeds(_TABLE))
        replay = Replay(self.algorithm.table(self.options, self.table_shape, rng), self.actors)
        if self.checkpoint and self.checkpoint.table:
            replay.table.restore(self.checkpoint.table)
        self.traced(replay.timer)
        return replay

    def build_learner(self) -> Learner:
        seed = int(self._seeds(_LEARNER).generate_state(1)[0])
        learner = self.algorithm.learner(self.collector.policy, self.options, self.compute, seed)
        if self.checkpoint is not None:
            learner.restore(self.checkpoint.learner)
        return learner

    def _seeds(self, *role: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(self.repeat, *role))


def learner_threads(settings: Settings, cores: float) -> int:
    """One count for the whole sweep: the cores that its largest point leaves idle, up to 4."""
    if settings.learner_threads:
        return settings.learner_threads
    least = max(1, min(settings.algorithm_options.demand.least_threads, int(cores)))
    return max(least, min(4, int(cores) - max(settings.actors)))


def plan(s: Settings, environment: Environment, memory_limit: int, attached: bool = False) -> Job:
    """The job of one point's settings. Raises `BadInput` if it cannot work.

    A job for an `attached` cluster carries the user's code.
    """
    (actors,), (envs,) = s.actors, s.envs_per_actor
    algorithm, options = s.algorithm(attached), s.algorithm_options
    if reason := algorithm.policy.unsuited(environment.spaces, s.env):
        raise BadInput(f"{algorithm_title(s.algo)} {reason}")
    encoder = _encoder(s, environment, memory_limit, attached)
    policy = algorithm.policy.of(options, environment.spaces, encoder)
    policy = replace(policy, seats=environment.seats)
    if environment.fixed_envs not in (None, envs):
        raise BadInput(
            f"{s.env} always makes {environment.fixed_envs} envs: use --envs-per-actor "
            f"{environment.fixed_envs}, or give its factory a num_envs parameter"
        )
    spaces, capacity = environment.spaces, options.demand.capacity
    memory = policy.memory
    state_bytes = 4 * memory.state_size // memory.sequence_length if memory else 0
    sizing = Sizing.of(
        options.demand,
        actors=actors,
        columns=envs * environment.width,
        fixed_length=s.rollout_length,
        learner_threads=s.learner_threads or 1,
        backend=s.backend,
        vectorization=environment.vectorization,
        bytes=Bytes(
            step=new_bytes(spaces) + 4 * spaces.actions.size + 10 + state_bytes,
            first_observation=spaces.observations.nbytes,
            weights=4 * policy.size,
            table=capacity * algorithm.table.sample_bytes(spaces),
        ),
    )
    readiness = Readiness(s.step_ready, s.step_timeout)
    job = Job(
        actors=actors,
        collector=CollectorSettings(environment, policy, envs, sizing.rollout_length, readiness),
        algorithm=algorithm,
        options=options,
        compute=Compute(s.device, sizing.learner_threads, s.tf32, s.cuda_graph, s.precision),
        seed=s.seed,
        step_timeout=s.step_timeout,
        max_restarts=s.max_restarts,
        sizing=sizing,
    )
    algorithm.table.check(options, job.table_shape, memory_limit)
    return job


def resumed(job: Job, checkpoint: Checkpoint) -> Job:
    """The job that goes on from a checkpoint. A table that was saved stands in for the pre-fill."""
    samples, options = checkpoint.counters.samples, job.options
    if checkpoint.table:
        options = options.model_copy(update={"prefill": 0})
    # `repeat` picks the random streams, which must not be those already used.
    return replace(job, options=options, checkpoint=checkpoint, resumed_at=samples, repeat=samples)


def without_table(job: Job) -> Job:
    """For the roles other than the replay."""
    return replace(job, checkpoint=job.checkpoint and replace(job.checkpoint, table=None))


def _encoder(
    s: Settings, environment: Environment, memory_limit: int, attached: bool
) -> EncoderSpec | None:
    parts = environment.spaces.observations.parts
    if s.network is None and all(part.kind != "image" for part in parts):
        return None
    source = None if s.network is None else UserCode.resolve(s.network, "--network")
    from rollbench.core.models.encoder_check import check_cnn_fits, check_encoder  # imports torch

    if source is None:
        check_cnn_fits(parts, memory_limit)
    encoder = check_encoder(source, parts)
    return replace(encoder, source=source.shipped()) if source and attached else encoder
