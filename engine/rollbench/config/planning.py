"""Turns the user's settings into a `Job`."""

from dataclasses import replace

from rollbench.actors.collector import CollectorSettings
from rollbench.actors.envs.environment import Environment
from rollbench.actors.stepping.interface import Readiness
from rollbench.config.job import Job
from rollbench.config.settings import Settings, algorithm_title
from rollbench.core.data.frames import new_bytes
from rollbench.core.errors import BadInput
from rollbench.core.metrics.device import Compute
from rollbench.core.metrics.sizing import Bytes, Sizing
from rollbench.core.models.policy import EncoderSpec
from rollbench.core.user_code.loading import UserCode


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
    shards = s.replay_shards if s.backend == "ray" else 1
    sizing = replace(sizing, env_device=environment.device, shards=shards)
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
    algorithm.table.check(options, job.table_shape, memory_limit * (shards if attached else 1))
    return job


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
