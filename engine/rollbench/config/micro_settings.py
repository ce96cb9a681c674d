"""The options of `micro`, which set the sizes of the micro-benchmarks."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

from rollbench.config.settings import MEASURING, SharedOptions
from rollbench.core.options.declaration import (
    Choice,
    Counts,
    Declaration,
    Fraction,
    Positive,
    SomeCounts,
    listed,
    option,
)


def _pair(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(sizes := value.lower().replace("×", "x").split("x")) != 2:
        raise ValueError("write each size as observation size x action size, such as 16x8")
    return sizes


Size = Annotated[int, Field(gt=0, le=10**6)]
Capacities = Annotated[
    tuple[Annotated[int, Field(gt=0, le=10**10)], ...],
    BeforeValidator(listed),
    Field(min_length=1),
]
Pairs = Annotated[
    tuple[Annotated[tuple[Size, Size], BeforeValidator(_pair)], ...],
    BeforeValidator(listed),
    Field(min_length=1),
]


_SIZES, _REPLAY, _LEARNERS, _INFERENCE, _ROLLOUT, _ENVS = (
    Declaration(suites, "workload")
    for suites in ("sizes", "replay", "ppo and sac", "inference", "rollout", "env, vector and loop")
)


class MicroSettings(SharedOptions):
    """The settings of the micro-benchmarks. Most headings name the suites that use their fields.

    `compare` does not warn about a size whose kind is "measuring". Such a size is part of its
    cases' names, so cases of different sizes are never matched.
    """

    env: str = option(
        _ENVS,
        "CartPole-v1",
        "The env for the inference, env, vector and loop suites: a Gymnasium id, module:EnvId or "
        "file.py:name.",
    )

    seconds: Positive = option(
        MEASURING, 0.5, "The minimum length of each measurement window, in seconds."
    )
    repeats: Annotated[int, Field(gt=0, le=1000)] = option(
        MEASURING, 5, "How many times each case is measured, up to 1000."
    )
    step_timeout: Annotated[float, Field(gt=0, le=10**6)] = option(
        MEASURING,
        60.0,
        "The seconds that one env step or timed call may take before its case fails as hung.",
    )
    learner_threads: Annotated[int, Field(gt=0, le=1024)] = option(
        MEASURING, 1, "The CPU threads that torch and the learner compute on.", kind="system"
    )

    obs_shape: SomeCounts = option(
        _SIZES,
        (8,),
        "The shape of an observation in the replay, ppo, sac and rollout suites, such as 84,84,4.",
    )
    action_size: Size = option(
        _SIZES, 4, "The number of floats in an action, in the replay, ppo, sac and rollout suites."
    )
    hidden: SomeCounts = option(
        _SIZES, (256, 256), "The sizes of the hidden layers in every network."
    )
    batch_size: Size = option(
        _SIZES,
        256,
        "The samples in one draw of the replay suite, and in one update of the rollout suite.",
    )
    rollout_length: Size = option(
        _SIZES,
        128,
        "The transitions in one insert of the replay suite, and the steps in one rollout of the "
        "rollout suite.",
    )

    capacities: Capacities = option(
        _REPLAY,
        (1000, 10_000, 100_000),
        "The capacities, in transitions, of the uniformly sampled replay buffers to time.",
        axis=True,
    )
    priority_capacities: Capacities = option(
        _REPLAY,
        (10_000, 100_000),
        "The capacities, in transitions, of the prioritized replay buffers to time.",
        axis=True,
    )
    priority_alpha: Fraction = option(
        _REPLAY, 0.6, "The priority exponent (α) of the prioritized replay buffers, from 0 to 1."
    )
    priority_beta: Fraction = option(
        _REPLAY,
        0.4,
        "The exponent of the prioritized replay buffers' importance weights (β), from 0 to 1.",
    )
    obs_dtype: str = option(
        _REPLAY,
        "float32",
        "The NumPy dtype of the observations in the replay suite, such as uint8.",
    )
    writers: Counts = option(
        _REPLAY,
        (),
        "Also time inserts into one replay buffer from each of these numbers of Ray workers at "
        "once.",
        axis=True,
    )

    batches: SomeCounts = option(
        _LEARNERS, (64, 256, 1024), "The batch sizes to time in the ppo and sac suites.", axis=True
    )
    minibatch_size: Size = option(
        _LEARNERS, 64, "The samples in one gradient step of the ppo suite."
    )

    inference_batch: Size = option(
        _INFERENCE, 1000, "The observations in one timed call of each of --inference-sizes."
    )
    inference_sizes: Pairs = option(
        _INFERENCE,
        ((4, 2), (16, 8), (64, 32), (256, 128)),
        "The policy sizes to time in the inference suite, each as observation size x action size, "
        "such as 16x8.",
        axis=True,
    )
    inference_batches: SomeCounts = option(
        _INFERENCE,
        (1, 16, 256),
        "The batch sizes at which the inference suite times the policy for --env, with any "
        "--network.",
        axis=True,
    )

    actors: SomeCounts = option(
        _ROLLOUT,
        (1, 4, 8),
        "The actor counts to time in the rollout suite. Each actor has one env.",
        axis=True,
    )
    episode_length: Size = option(
        _ROLLOUT, 200, "The steps in an episode of the rollout suite's synthetic env."
    )

    envs: SomeCounts = option(
        _ENVS, (64,), "The numbers of env copies to time in the env and vector suites.", axis=True
    )
    workers: SomeCounts = option(
        _ENVS,
        (2,),
        "The numbers of workers that the vector suite divides its envs among.",
        axis=True,
    )
    vector_steps: Size = option(
        _ENVS, 32, "The steps that each env takes in one timed call of the vector suite."
    )
    start_method: Annotated[Literal["spawn", "forkserver"], Choice] = option(
        _ENVS,
        "spawn",
        "The multiprocessing start method of the vector suite's subprocesses.",
        kind="measuring",
    )
    loop_envs: Size = option(
        _ENVS, 256, "The copies of the env in the loop suite.", kind="measuring"
    )
    loop_steps: Size = option(
        _ENVS, 200, "The steps that each env takes in one timed call of the loop suite."
    )
    update_every: Size = option(
        _ENVS,
        5,
        "The steps that each env takes between the loop suite's gradient steps. It must divide "
        "--loop-steps.",
    )

    @field_validator("obs_dtype")
    @classmethod
    def _numeric(cls, name: str) -> str:
        try:
            if (dtype := np.dtype(name)).kind in "biuf":
                return dtype.name
        except (TypeError, SyntaxError):
            pass
        raise ValueError("is not a numeric dtype such as float32 or uint8")
