"""The sizes of the micro-benchmarks."""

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
        raise ValueError("each size is observations x actions, such as 16x8")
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
    """Each field's group names the suites that read it. A measuring size is in its cases' names."""

    env: str = option(_ENVS, "CartPole-v1", "Gymnasium id, module:EnvId or file.py:name.")

    seconds: Positive = option(MEASURING, 0.5, "The least length of a window.")
    repeats: Annotated[int, Field(gt=0, le=1000)] = option(MEASURING, 5, "Windows per case.")
    step_timeout: Annotated[float, Field(gt=0, le=10**6)] = option(
        MEASURING, 60.0, "Seconds in one env step or call after which its case counts as hung."
    )
    learner_threads: Annotated[int, Field(gt=0, le=1024)] = option(
        MEASURING, 1, "CPU threads for torch and the learner.", kind="system"
    )

    obs_shape: SomeCounts = option(_SIZES, (8,), "Of replay, ppo, sac and rollout observations.")
    action_size: Size = option(_SIZES, 4, "Floats in their actions.")
    hidden: SomeCounts = option(_SIZES, (256, 256), "Hidden layer sizes of every network.")
    batch_size: Size = option(_SIZES, 256, "Rows in a replay draw, and in rollout's update.")
    rollout_length: Size = option(_SIZES, 128, "Rows in a replay insert; rollout's steps.")

    capacities: Capacities = option(
        _REPLAY, (1000, 10_000, 100_000), "Of the uniform tables.", axis=True
    )
    priority_capacities: Capacities = option(
        _REPLAY, (10_000, 100_000), "Of the prioritized.", axis=True
    )
    priority_alpha: Fraction = option(_REPLAY, 0.6, "Priority exponent.")
    priority_beta: Fraction = option(_REPLAY, 0.4, "Importance-weight exponent.")
    obs_dtype: str = option(_REPLAY, "float32", "The observations' NumPy dtype.")
    writers: Counts = option(
        _REPLAY, (), "Also insert from this many Ray workers at once.", axis=True
    )

    batches: SomeCounts = option(_LEARNERS, (64, 256, 1024), "Batch sizes.", axis=True)
    minibatch_size: Size = option(_LEARNERS, 64, "Rows per PPO gradient step.")

    inference_batch: Size = option(_INFERENCE, 1000, "Observations per call.")
    inference_sizes: Pairs = option(
        _INFERENCE,
        ((4, 2), (16, 8), (64, 32), (256, 128)),
        "Observation x action sizes.",
        axis=True,
    )

    actors: SomeCounts = option(_ROLLOUT, (1, 4, 8), "Actor counts, with one env each.", axis=True)
    episode_length: Size = option(_ROLLOUT, 200, "Steps in an episode.")

    envs: SomeCounts = option(_ENVS, (64,), "Env counts in env and vector.", axis=True)
    workers: SomeCounts = option(_ENVS, (2,), "Worker counts in vector.", axis=True)
    vector_steps: Size = option(_ENVS, 32, "Steps per env in a vector call.")
    start_method: Annotated[Literal["spawn", "forkserver"], Choice] = option(
        _ENVS, "spawn", "How vector starts its subprocesses.", kind="measuring"
    )
    loop_envs: Size = option(_ENVS, 256, "Envs in loop.", kind="measuring")
    loop_steps: Size = option(_ENVS, 200, "Steps per env in a loop call.")
    update_every: Size = option(_ENVS, 5, "Steps between loop's updates.")

    @field_validator("obs_dtype")
    @classmethod
    def _numeric(cls, name: str) -> str:
        try:
            if (dtype := np.dtype(name)).kind in "biuf":
                return dtype.name
        except (TypeError, SyntaxError):
            pass
        raise ValueError("is not a numeric dtype such as float32 or uint8")
