"""One configuration of the pipeline, worked out from the user's settings."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rollbench.actors.bundle import Bundle
from rollbench.actors.collector import Collector, CollectorSettings
from rollbench.actors.envs.probe import Environment
from rollbench.config.settings import Settings
from rollbench.core.checkpoint import Checkpoint
from rollbench.core.errors import BadInput
from rollbench.core.hyperparameters import Compute, PPOSettings, SACSettings
from rollbench.core.network_source import NetworkSource
from rollbench.core.spaces import BoxActions, Spaces
from rollbench.core.weights import EncoderSpec, PolicySpec
from rollbench.replay.hub import Hub
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.segment_table import SegmentTableSettings, fresh_rows, outstanding_limit
from rollbench.replay.transition_table import TransitionTableSettings
from rollbench.replay.transitions import row_dtype

if TYPE_CHECKING:
    from rollbench.learner.interface import Learner

_SHORTEST_ROLLOUT = {"ppo": 16, "sac": 8}
_TABLE_SHARE_OF_MEMORY = 0.75
_ACTOR, _TABLE, _LEARNER, _EVALUATOR = range(4)


@dataclass(frozen=True)
class Job:
    actors: int
    collector: CollectorSettings
    table: SegmentTableSettings | TransitionTableSettings
    algorithm: PPOSettings | SACSettings
    compute: Compute
    samples_per_update: float
    prefill: int
    seed: int
    step_timeout: float
    max_restarts: int
    repeat: int = 0
    checkpoint: Checkpoint | None = None  # that the learner starts from
    # Entered around each role's loop, in its process, with "actor-0", "learner" or "process".
    instrument: Callable[[str], AbstractContextManager[object]] | None = None

    @property
    def round_size(self) -> int:
        """The samples in one rollout from every actor."""
        return self.actors * self.collector.envs * self.collector.rollout_length

    @property
    def look_ahead(self) -> bool:
        return self.looks_ahead(self.round_size)

    def looks_ahead(self, round_size: int) -> bool:
        """Whether an actor may hold a second reservation, and so never stall."""
        if not isinstance(table := self.table, SegmentTableSettings):
            return True
        limit = outstanding_limit(table.batch_size, table.max_uses, table.max_lag)
        return 2 * round_size + self.samples_per_update <= limit

    def steps_per_env(self, trained: float) -> float:
        """How far into their lives the envs were when they made the last of these samples."""
        return (trained + self.prefill) / (self.actors * self.collector.envs)

    def instrumented(self, role: str) -> AbstractContextManager[object]:
        return self.instrument(role) if self.instrument else nullcontext()

    def build_collector(self, actor: int) -> Collector:
        return Collector(self.collector, actor, self._seeds(_ACTOR, actor))

    def build_hub(self) -> Hub:
        return Hub(self.table.build(np.random.default_rng(self._seeds(_TABLE))), self.actors)

    def build_learner(self) -> "Learner":
        from rollbench.learner.build import build_learner  # only the learner's process has torch

        seed = int(self._seeds(_LEARNER).generate_state(1)[0])
        learner = build_learner(self.collector.policy, self.algorithm, self.compute, seed)
        if self.checkpoint is not None:
            learner.restore(self.checkpoint.learner)
        return learner

    def evaluation_seeds(self) -> np.random.SeedSequence:
        return self._seeds(_EVALUATOR)

    def _seeds(self, *role: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(self.repeat, *role))


def learner_threads(settings: Settings, cores: float) -> int:
    """One count for the whole sweep: the cores that its largest point leaves idle, up to 4."""
    if settings.learner_threads:
        return settings.learner_threads
    # SAC's limiter leaves the actors idle whenever the learner is busy enough to want a thread.
    least = 2 if settings.algo == "sac" and cores >= 2 else 1
    return max(least, min(4, int(cores) - max(settings.actors)))


def plan(
    settings: Settings,
    environment: Environment,
    actors: int,
    envs: int,
    memory_limit: int,
    attached: bool = False,
) -> Job:
    """Raises `BadInput` for a configuration that cannot work.

    A job for an `attached` cluster carries the code of the user's network.
    """
    s = settings
    per_update: float = (
        fresh_rows(s.batch_size, s.max_uses)
        if s.algo == "ppo"
        else s.batch_size * s.steps_per_update / s.samples_per_insert
    )
    length = s.rollout_length or max(
        _SHORTEST_ROLLOUT[s.algo], math.ceil(per_update / (actors * envs))
    )
    prioritization = Prioritization(s.priority_alpha, s.priority_beta, s.max_steps)
    table: SegmentTableSettings | TransitionTableSettings
    algorithm: PPOSettings | SACSettings
    if s.algo == "ppo":
        _check_lag_bound(s, actors, envs, length)
        table = SegmentTableSettings(
            s.batch_size, envs * length, s.max_policy_lag, s.max_uses, prioritization
        )
        algorithm = PPOSettings(
            batch_size=s.batch_size,
            minibatch_size=s.minibatch_size,
            epochs=s.epochs,
            learning_rate=s.learning_rate,
            anneal_updates=math.ceil(s.max_steps / per_update) if s.anneal else 0,
            gamma=s.gamma,
            gae_lambda=s.gae_lambda,
            clip_range=s.clip_range,
            entropy_coef=s.entropy_coef,
            normalize=s.normalize,
        )
    else:
        _check_sac(s, environment.spaces, memory_limit)
        table = TransitionTableSettings(
            spaces=environment.spaces,
            capacity=s.replay_capacity,
            prefill=s.prefill,
            samples_per_insert=s.samples_per_insert,
            batch_size=s.batch_size,
            steps_per_update=s.steps_per_update,
            waiting_rollouts=2 * actors,
            prioritization=prioritization,
        )
        algorithm = SACSettings(s.batch_size, s.steps_per_update, s.learning_rate, s.gamma, s.tau)
    policy = PolicySpec(s.algo, environment.spaces, s.hidden, _encoder(s, environment, attached))
    return Job(
        actors=actors,
        collector=CollectorSettings(environment, policy, envs, length),
        table=table,
        algorithm=algorithm,
        compute=Compute(s.device, s.learner_threads or 1, s.tf32, s.cuda_graph),
        samples_per_update=per_update,
        prefill=s.prefill if s.algo == "sac" else 0,
        seed=s.seed,
        step_timeout=s.step_timeout,
        max_restarts=s.max_restarts,
    )


def _encoder(s: Settings, environment: Environment, attached: bool) -> EncoderSpec | None:
    parts = environment.spaces.observations.parts
    if s.network is None and all(part.kind != "image" for part in parts):
        return None
    source = None if s.network is None else NetworkSource.resolve(s.network)
    from rollbench.core.encoder_check import check_encoder  # imports torch

    encoder = check_encoder(source, parts)
    if source and attached:
        return replace(encoder, source=replace(source, bundle=Bundle.beside(Path(source.file))))
    return encoder


def _check_lag_bound(s: Settings, actors: int, envs: int, length: int) -> None:
    limit = outstanding_limit(s.batch_size, s.max_uses, s.max_policy_lag)
    round_size = actors * envs * length
    if round_size <= limit:
        return
    # A multiple of all envs divides into rollouts with nothing over, which a bound of 0 needs.
    step = math.lcm(s.minibatch_size, actors * envs if s.max_policy_lag == 0 else 1)
    batch = step * max(1, s.batch_size // step)
    while outstanding_limit(batch, s.max_uses, s.max_policy_lag) < round_size:
        batch += step * max(1, batch // step // 64)
    raise BadInput(
        f"{actors} actors × {envs} envs × {length} steps is {round_size:,} samples in one round, "
        f"but --max-policy-lag {s.max_policy_lag} with --batch-size {s.batch_size} allows "
        f"{limit:,} outstanding. --batch-size {batch} would work."
    )


def _check_sac(s: Settings, spaces: Spaces, memory_limit: int) -> None:
    if not isinstance(spaces.actions, BoxActions):
        raise BadInput(f"SAC needs Box actions, and {s.env} has discrete ones. Use --algo ppo.")
    if not spaces.actions.bounded:
        raise BadInput(
            f"SAC needs bounded actions, and {s.env} has unbounded ones. "
            "Give its action space finite bounds, or use --algo ppo."
        )
    row = row_dtype(spaces).itemsize + 10  # and its share of the sum tree
    fits = int(_TABLE_SHARE_OF_MEMORY * memory_limit / row)
    if s.replay_capacity > fits:
        raise BadInput(
            f"{s.replay_capacity:,} transitions of {row:,} bytes need "
            f"{s.replay_capacity * row / 2**30:.1f} GiB, and the table may take "
            f"{_TABLE_SHARE_OF_MEMORY:.0%} of this machine's {memory_limit / 2**30:.1f} GiB. "
            f"--replay-capacity {fits} would fit."
        )
