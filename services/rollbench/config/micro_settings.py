"""The sizes of the micro-benchmarks."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
)

from rollbench.config.settings import (
    Choice,
    Counts,
    Fraction,
    Positive,
    SomeCounts,
    listed,
    option,
    parsed,
)
from rollbench.core.errors import BadInput
from rollbench.core.weights import Algo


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


class MicroSettings(BaseModel):
    """Each field's group names the suites that read it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seconds: Positive = option("measuring", 0.5, "The least length of a window.")
    repeats: Annotated[int, Field(gt=0, le=1000)] = option("measuring", 5, "Windows per case.")
    seed: Annotated[int, Field(ge=0)] = option("measuring", 0, "The root of all random streams.")
    label: str = option("measuring", "", "Free text that names the run in reports.")
    device: Annotated[Literal["auto", "cpu", "cuda"], Choice] = option(
        "measuring", "auto", "Where torch computes. auto is a GPU where there is one."
    )
    learner_threads: Annotated[int, Field(gt=0, le=1024)] = option(
        "measuring", 1, "CPU threads for torch and the learner."
    )
    backend: Annotated[Literal["ray", "serial"], Choice] = option(
        "measuring", "ray", "serial runs rollout in one process, and vector without Ray."
    )

    obs_shape: SomeCounts = option("sizes", (8,), "Of replay, ppo, sac and rollout observations.")
    action_size: Size = option("sizes", 4, "Floats in their actions.")
    hidden: SomeCounts = option("sizes", (256, 256), "Hidden layer sizes of every network.")
    batch_size: Size = option("sizes", 256, "Rows in a replay draw, and in rollout's update.")
    rollout_length: Size = option("sizes", 128, "Rows in a replay insert; rollout's steps.")

    capacities: Capacities = option("replay", (1000, 10_000, 100_000), "Of the uniform tables.")
    priority_capacities: Capacities = option("replay", (10_000, 100_000), "Of the prioritized.")
    priority_alpha: Fraction = option("replay", 0.6, "Priority exponent.")
    priority_beta: Fraction = option("replay", 0.4, "Importance-weight exponent.")
    obs_dtype: str = option("replay", "float32", "The observations' NumPy dtype.")
    writers: Counts = option("replay", (), "Also insert from this many Ray workers at once.")

    batches: SomeCounts = option("ppo and sac", (64, 256, 1024), "Batch sizes.")
    minibatch_size: Size = option("ppo and sac", 64, "Rows per PPO gradient step.")

    inference_batch: Size = option("inference", 1000, "Observations per call.")
    inference_sizes: Pairs = option(
        "inference", ((4, 2), (16, 8), (64, 32), (256, 128)), "Observation x action sizes."
    )

    actors: SomeCounts = option("rollout", (1, 4, 8), "Actor counts, with one env each.")
    algo: Annotated[Algo, Choice] = option("rollout", "ppo", "The learning algorithm.")
    episode_length: Size = option("rollout", 200, "Steps in an episode.")

    env: str = option(
        "env, vector and loop", "CartPole-v1", "Gymnasium id, module:EnvId or file.py:name."
    )
    env_kwargs: Annotated[dict[str, JsonValue], BeforeValidator(parsed)] = option(
        "env, vector and loop", {}, "Arguments for the environment, as a JSON object."
    )
    envs: SomeCounts = option("env, vector and loop", (64,), "Env counts in env and vector.")
    workers: SomeCounts = option("env, vector and loop", (2,), "Worker counts in vector.")
    vector_steps: Size = option("env, vector and loop", 32, "Steps per env in a vector call.")
    start_method: Annotated[Literal["spawn", "forkserver"], Choice] = option(
        "env, vector and loop", "spawn", "How vector starts its subprocesses."
    )
    network: str | None = option(
        "env, vector and loop", None, "Your own torch network for loop, as file.py:name."
    )
    loop_envs: Size = option("env, vector and loop", 256, "Envs in loop.")
    loop_steps: Size = option("env, vector and loop", 200, "Steps per env in a loop call.")
    update_every: Size = option("env, vector and loop", 5, "Steps between loop's updates.")

    @field_validator("obs_dtype")
    @classmethod
    def _numeric(cls, name: str) -> str:
        try:
            if (dtype := np.dtype(name)).kind in "biuf":
                return dtype.name
        except (TypeError, SyntaxError):
            pass
        raise ValueError("is not a numeric dtype such as float32 or uint8")

    @field_validator(
        *("capacities", "priority_capacities", "writers", "batches", "inference_sizes"),
        *("actors", "envs", "workers"),
    )
    @classmethod
    def _distinct(cls, sizes: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(set(sizes)) != len(sizes):
            raise ValueError("names a size twice")
        return sizes

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate a user's values, where None means not given, or raise `BadInput`."""
        try:
            return cls.model_validate({k: v for k, v in values.items() if v is not None})
        except ValidationError as error:
            problems = (
                f"--{str(each['loc'][0]).replace('_', '-')}: "
                f"{each['msg'].removeprefix('Value error, ')} (got {each['input']!r:.80})"
                for each in error.errors()
            )
            raise BadInput("\n".join(dict.fromkeys(problems))) from None
