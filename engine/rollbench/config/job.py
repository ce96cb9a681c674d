"""Turns the user's settings into a `Job`, which builds the actors, the replay and the learner."""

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
from rollbench.core.models.policy import BatchNetwork, EncoderSpec, NetworkSource, Place, PolicySpec
from rollbench.core.options.learning import AlgorithmOptions, Demand
from rollbench.core.user_code.loading import UserCode
from rollbench.learner.interface import Learner
from rollbench.replay.replay import Replay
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
        return TableShape(
            each.policy.spaces, self.actors, each.columns, each.rollout_length, self.resumed_at
        )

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

    def _direct_networks(self, requests: int = 1) -> NetworkSource:
        from rollbench.actors.inference.torch_network import DirectNetworks  # these import torch
        from rollbench.learner.compute.device import resolve_device

        compute = replace(self.compute, threads=self.sizing.inference_threads)
        return DirectNetworks(resolve_device(compute.device), compute, requests)

    def _seeds(self, *role: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(self.repeat, *role))


def learner_threads(settings: Settings, cores: float) -> int:
    """Return the learner's thread count, which is the same at every point of a sweep.

    Unless the user gave one, it is the number of cores that the largest actor count leaves free, up
    to 4, and no fewer than the algorithm asks for.
    """
    if settings.learner_threads:
        return settings.learner_threads
    least = max(1, min(settings.algorithm_options.demand.least_threads, int(cores)))
    return max(least, min(4, int(cores) - max(settings.actors)))


def plan(s: Settings, environment: Environment, memory_limit: int, attached: bool = False) -> Job:
    """Build the job for one configuration's settings. Raises `BadInput` if it cannot run.

    If the job is for an `attached` Ray cluster, it carries the user's code to the other hosts.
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
    sizing = replace(sizing, env_device=environment.device)
    if s.inference == "central":
        # A lone actor beside the device needs no second process.
        alone = s.backend == "serial" or (actors == 1 and not attached)
        sizing = replace(
            sizing,
            inference="direct" if alone else "central",
            inference_threads=s.inference_threads or 1,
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
        attached=attached,
    )
    algorithm.table.check(options, job.table_shape, memory_limit)
    return job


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


def without_table(job: Job) -> Job:
    """Return a copy of the job without the saved replay buffer, which only the replay needs."""
    return replace(job, checkpoint=job.checkpoint and replace(job.checkpoint, table=None))


def _encoder(
    s: Settings, environment: Environment, memory_limit: int, attached: bool
) -> EncoderSpec | None:
    """Check and describe the torch encoder: --network, or the built-in CNN. An MLP needs none."""
    parts = environment.spaces.observations.parts
    if s.network is None and all(part.kind != "image" for part in parts):
        return None
    source = None if s.network is None else UserCode.resolve(s.network, "--network")
    from rollbench.core.models.encoder_check import check_cnn_fits, check_encoder  # imports torch

    if source is None:
        check_cnn_fits(parts, memory_limit)
    encoder = check_encoder(source, parts)
    return replace(encoder, source=source.shipped()) if source and attached else encoder
