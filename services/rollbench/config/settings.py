"""The one validated model behind flags, config files and the Python API."""

import difflib
import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from rollbench.core.errors import BadInput
from rollbench.core.weights import Algo

ALGO_DEFAULTS: dict[str, dict[str, Any]] = {
    "ppo": {
        "hidden": (64, 64),
        "batch_size": 2048,
        "learning_rate": 1e-3,
        "max_steps": 1_000_000,
        "eval_every": 10_000,
    },
    "sac": {
        "hidden": (256, 256),
        "batch_size": 256,
        "learning_rate": 1e-3,
        "max_steps": 100_000,
        "eval_every": 1_000,
    },
}
_MINIBATCH_ROWS = 512
_SCIENTIFIC = re.compile(r"\d+\.?\d*[eE]\+?\d+")


def listed(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int) else value


def _scientific(value: Any) -> Any:
    return float(value) if isinstance(value, str) and _SCIENTIFIC.fullmatch(value) else value


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def parsed(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"is not JSON like '{{\"name\": 1}}': {error}") from None


Count = Annotated[int, Field(gt=0, le=10**12), BeforeValidator(_scientific)]
Counts = Annotated[tuple[Annotated[int, Field(gt=0, le=10**6)], ...], BeforeValidator(listed)]
SomeCounts = Annotated[Counts, Field(min_length=1)]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Choice = BeforeValidator(_lowered)


def option(group: str, default: Any, text: str) -> Any:
    """A field. The default `...` is filled in before validation, from the other settings."""
    return Field(default, description=text, json_schema_extra={"group": group})


class Settings(BaseModel):
    """Everything that defines a sweep or a training run."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    env: str = Field(min_length=1, description="Gymnasium id, module:EnvId or file.py:name.")

    algo: Annotated[Algo, Choice] = option("workload", "ppo", "The learning algorithm.")
    env_kwargs: Annotated[dict[str, JsonValue], BeforeValidator(parsed)] = option(
        "workload", {}, "Arguments for the environment, as a JSON object."
    )
    vectorization: Annotated[Literal["auto", "sync", "async", "native"], Choice] = option(
        "workload",
        "auto",
        "How an actor steps its envs: in turn (sync), in a subprocess each (async), or through "
        "the env's own vector class (native). auto is native where there is one, else sync.",
    )
    hidden: SomeCounts = option("workload", ..., "Hidden layer sizes of every network.")
    network: str | None = option(
        "workload", None, "Your own torch network, as file.py:name, in place of the built-in one."
    )
    seed: Annotated[int, Field(ge=0)] = option("workload", 0, "The root of all random streams.")
    label: str = option("workload", "", "Free text that names the run in reports.")

    actors: SomeCounts = option("scale", (1, 2, 4), "Actor counts. train takes one (2).")
    envs_per_actor: SomeCounts = option("scale", (8,), "Envs per actor; a list in a sweep.")
    backend: Annotated[Literal["ray", "serial"], Choice] = option(
        "scale", "ray", "serial runs every role in one process, repeatably for a seed."
    )
    device: Annotated[Literal["auto", "cpu", "cuda"], Choice] = option(
        "scale", "auto", "The learner's device. auto is a GPU where there is one."
    )
    learner_threads: Annotated[int, Field(gt=0, le=1024)] | None = option(
        "scale", None, "The learner's CPU threads. By default, those that the actors leave idle."
    )
    tf32: bool = option("scale", False, "Allow TF32 matrix products on a GPU.")
    cuda_graph: bool = option("scale", True, "Capture the GPU update as a CUDA graph.")

    batch_size: Count = option("learning", ..., "Rows per PPO update, or per SAC gradient step.")
    learning_rate: Positive = option("learning", ..., "Adam's step size.")
    gamma: Fraction = option("learning", 0.99, "The discount.")
    rollout_length: Count | None = option(
        "learning",
        None,
        "Steps per env in a rollout. By default batch ÷ all envs and at least 16 (PPO), "
        "or one update's worth and at least 8 (SAC).",
    )
    priority_alpha: Fraction = option("learning", 0.6, "Priority exponent; 0 draws uniformly.")
    priority_beta: Fraction = option(
        "learning", 0.4, "Importance-weight exponent, annealed to 1 over --max-steps."
    )

    minibatch_size: Count = option(
        "PPO", ..., f"Rows per gradient step: by default the batch's largest divisor up to "
        f"{_MINIBATCH_ROWS}."
    )  # fmt: skip
    epochs: Count = option("PPO", 4, "Passes over each batch.")
    gae_lambda: Fraction = option("PPO", 0.95, "GAE's λ.")
    clip_range: Positive = option("PPO", 0.2, "How far the probability ratio may leave 1.")
    entropy_coef: Annotated[float, Field(ge=0)] = option("PPO", 0.0, "The entropy bonus.")
    normalize: bool = option("PPO", True, "Normalise observations and scale rewards.")
    anneal: bool = option("PPO", True, "Take the learning rate to zero over --max-steps.")
    max_policy_lag: Annotated[int, Field(ge=0, le=10**4)] = option(
        "PPO", 4, "How many published versions old a sample may be when it is trained on."
    )
    max_uses: Annotated[int, Field(gt=0, le=100)] = option(
        "PPO", 1, "Above 1, segments are drawn again by priority, up to this many uses in all."
    )

    samples_per_insert: Positive = option("SAC", 64.0, "Rows trained per sample collected.")
    replay_capacity: Count = option("SAC", 100_000, "Transitions that the table holds.")
    prefill: Count = option(
        "SAC", ..., "Transitions in the table before training starts: 1000, or all it holds."
    )
    steps_per_update: Annotated[int, Field(gt=0, le=1024)] = option(
        "SAC", 16, "Gradient steps per request to the replay, and per published version."
    )
    tau: Annotated[float, Field(gt=0, le=1)] = option("SAC", 0.005, "The targets' step size.")

    step_timeout: Annotated[float, Field(gt=0, le=10**6)] = option(
        "faults", 60.0, "Seconds in one env step after which its actor counts as hung."
    )
    max_restarts: Annotated[int, Field(ge=0, le=10**4)] = option(
        "faults", 3, "Dead or hung actors to replace in one repeat or training run."
    )
    cluster_wait: Annotated[float, Field(ge=0)] = option(
        "faults", 10.0, "Seconds to wait for an attached cluster to have room for the actors."
    )

    max_steps: Count = option("training", ..., "The budget of a training run, in samples.")
    target_return: float | None = option(
        "training",
        None,
        "Stop once an evaluation confirms this mean return. A sweep then also trains each point.",
    )
    eval_every: Count = option(
        "training", ..., "Samples between evaluations; without a target, at least --max-steps ÷ 20."
    )
    checkpoint_seconds: Positive = option("training", 10.0, "Time between train's checkpoints.")
    eval_episodes: Count = option("training", 100, "Episodes in an evaluation.")

    seconds: Positive = option(
        "measuring", 2.0, "The least length of a window. An uneven env may get 15 times as long."
    )
    repeats: Annotated[int, Field(gt=0, le=1000)] = option("measuring", 5, "Windows per point.")
    checkpoint: str | None = option(
        "measuring",
        None,
        "A train run's folder or checkpoint.npz. Windows start from its policy, whose episodes "
        "may be unlike an untrained one's.",
    )
    baseline: bool = option("measuring", True, "Also measure the same work in one process.")
    seeds: Annotated[int, Field(gt=0, le=1000)] = option(
        "measuring", 3, "Training runs per point, with --target-return."
    )
    forecast: Counts = option("measuring", (), "Actor counts to forecast.")
    forecast_cores: Positive | None = option(
        "measuring", None, "Cores in the forecast's cluster. By default, those measured on."
    )
    forecast_learner_speedup: Positive = option(
        "measuring", 1.0, "How many times as fast the forecast's learner is."
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        fields = cls.model_fields
        given = {name: v for name, v in given.items() if v is not None or name not in fields}
        for name, value in given.items():
            # pydantic would take YAML's `yes` for the number 1.
            if isinstance(value, bool) and name in fields and fields[name].annotation is not bool:
                raise ValueError(f"{flag(name)} takes a value, not yes or no")
        algo = str(_lowered(given.get("algo", "ppo")))
        values = ALGO_DEFAULTS.get(algo, ALGO_DEFAULTS["ppo"]) | given
        batch = _whole(values["batch_size"])
        divisor = max(n for n in range(1, _MINIBATCH_ROWS + 1) if batch % n == 0)
        # A near-prime batch has only tiny divisors; one full-batch step is the lesser evil.
        values.setdefault("minibatch_size", divisor if divisor >= 32 else batch)
        if "eval_every" not in given and "target_return" not in given:  # only to draw a curve
            values["eval_every"] = max(values["eval_every"], _whole(values["max_steps"]) // 20)
        values.setdefault("prefill", min(1000, _whole(values.get("replay_capacity", 1000))))
        return values

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for name in ("actors", "envs_per_actor"):
            if len(set(getattr(self, name))) != len(getattr(self, name)):
                raise ValueError(f"{flag(name)} names a count twice")
        if self.algo == "ppo" and self.batch_size % self.minibatch_size:
            raise ValueError(
                f"--minibatch-size {self.minibatch_size} must divide --batch-size {self.batch_size}"
            )
        if self.algo == "ppo" and self.minibatch_size < 2:
            raise ValueError("a PPO minibatch needs at least 2 rows, to normalise advantages")
        if self.algo == "ppo" and self.max_uses > 1 and self.max_policy_lag < 2:
            raise ValueError("--max-uses above 1 needs a --max-policy-lag of at least 2")
        if self.algo == "sac" and self.prefill > self.replay_capacity:
            raise ValueError(
                f"--prefill {self.prefill} exceeds --replay-capacity {self.replay_capacity}"
            )
        return self

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate a user's values, raising `BadInput` with one line per problem."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise BadInput("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None


GROUPS = {
    name: str(field.json_schema_extra["group"])
    for name, field in Settings.model_fields.items()
    if isinstance(field.json_schema_extra, dict)
}
"""The heading under which each option stands."""


def flag(name: str) -> str:
    return "ENV" if name == "env" else "--" + name.replace("_", "-")


def _whole(value: Any) -> int:
    """A value as a count, for deriving defaults. If it is none, its own field reports that."""
    try:
        return max(1, int(float(value)))
    except (TypeError, ValueError, OverflowError):
        return 1


def _explain(problem: Any) -> str:
    message = str(problem["msg"]).removeprefix("Value error, ")
    if not problem["loc"]:
        return message
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name, Settings.model_fields, n=1)
        return f"unknown setting {name!r}" + (f"; did you mean {near[0]!r}?" if near else "")
    if problem["type"] == "missing":
        return f"{flag(name)} is required"
    return f"{flag(name)}: {message} (got {problem['input']!r:.80})"
