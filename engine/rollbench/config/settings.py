"""`Settings`, the one validated model behind flags, config files and the Python API.

Settings that apply to every algorithm are declared here. One algorithm's settings are declared in
its own options.py.
"""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    create_model,
    model_validator,
)

from rollbench.algorithms.algorithm import Algorithm
from rollbench.algorithms.custom import custom
from rollbench.algorithms.registry import ALGORITHMS
from rollbench.config.forecast_settings import SweepForecast
from rollbench.config.vary import Axes, applied, axis, combinations, parse_axes
from rollbench.core.errors import BadInput
from rollbench.core.metrics.device import Precision
from rollbench.core.options.declaration import (
    Choice,
    Count,
    Declaration,
    Options,
    Positive,
    SomeCounts,
    as_count,
    flag,
    lowered,
    option,
    parsed,
)
from rollbench.core.options.learning import TRAINING, AlgorithmOptions, LearningOptions
from rollbench.core.secrets.finding import hidden
from rollbench.core.secrets.variables import for_use
from rollbench.core.user_code.calls import parse_call
from rollbench.core.user_code.loading import UserCode, names_a_file

_WORKLOAD = Declaration("workload", "workload")
_SCALE = Declaration("scale", "system")
_FAULTS = Declaration("faults", "measuring", may_change="always")
MEASURING = Declaration("measuring", "measuring")
_OUTPUT = Declaration("in and out", "measuring", may_change="always")
# The order of the headings in --help. The algorithms' own headings have place 0.
_PLACES = {"workload": -3, "scale": -2, "learning": -1, "faults": 1, "training": 2, "measuring": 3}
_PLACES["in and out"] = 4
# These settings have one value for the whole sweep, so --vary cannot take them.
_SWEEP_WIDE = (
    *("env", "label", "vary", "repeats", "seeds", "baseline", "target_return", "cluster_wait"),
    *SweepForecast.model_fields,
    *("trace", "env_device"),
)

Arguments = Annotated[dict[str, JsonValue], BeforeValidator(parsed)]
Wrappers = Annotated[
    tuple[Annotated[str, AfterValidator(lambda spec: parse_call(spec) and spec.strip())], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
_Mode = BeforeValidator(lambda value: re.sub("[-_ ]?step", "_step", str(lowered(value))))


def _algorithm_name(value: Any) -> Any:
    if isinstance(value, str) and names_a_file(value):
        return value
    if lowered(value) not in list(ALGORITHMS):
        raise ValueError(f"is not {', '.join(ALGORITHMS)} or a class of your own, as file.py:Name")
    return lowered(value)


if TYPE_CHECKING:
    AlgorithmName = str
else:
    AlgorithmName = Annotated[Literal[tuple(ALGORITHMS)] | str, BeforeValidator(_algorithm_name)]


def algorithm_title(algo: str) -> str:
    """Return an algorithm's name for display: PPO for ppo, and A2C for a2c.py:A2C."""
    return algo.rpartition(":")[2] if names_a_file(algo) else algo.upper()


class SharedOptions(Options):
    """The settings that `micro` shares with sweeps and training runs."""

    env: Annotated[str, Field(min_length=1)] = option(
        _WORKLOAD,
        ...,
        "The environment: a Gymnasium id, module:EnvId, module:Class or file.py:name.",
    )
    algo: AlgorithmName = option(
        _WORKLOAD,
        "ppo",
        "The learning algorithm: a built-in one, or your own class as file.py:Name.",
    )
    algo_kwargs: Arguments = option(
        _WORKLOAD,
        {},
        "Keyword arguments for the constructor of your own --algo class, as a JSON object.",
        kind="learning",
    )
    env_kwargs: Arguments = option(
        _WORKLOAD,
        {},
        "Keyword arguments for the env, as a JSON object such as '{\"size\": 8}'. In a value, "
        '"{index}" becomes the number of each copy of the env, and "${NAME}" reads an environment '
        "variable.",
    )
    wrapper: Wrappers = option(
        _WORKLOAD,
        (),
        "Wrap the env in a Gymnasium wrapper, given as module:Name or file.py:Name, with any "
        "arguments as in Name(size=4). Repeat the flag for several wrappers, innermost first.",
    )
    autoreset: Annotated[Literal["auto", "next_step", "same_step", "disabled"], _Mode] = option(
        _WORKLOAD,
        "auto",
        "When your own vector env resets a copy whose episode has ended: in the next step, in the "
        "same step, or only when asked (disabled). With auto, rollbench reads the env's metadata "
        "or watches an episode end.",
    )
    env_device: Annotated[Literal["auto", "cpu", "cuda"], Choice] = option(
        _WORKLOAD,
        "auto",
        "The device that a simulator written in JAX or torch runs on. With auto, it is a GPU if "
        "the simulator can use one.",
        kind="system",
        may_change="train",
    )
    network: str | None = option(
        _WORKLOAD,
        None,
        "Your own torch module from observations to features, as file.py:name. It replaces the "
        "built-in MLP or CNN.",
    )
    seed: Annotated[int, Field(ge=0)] = option(
        _WORKLOAD,
        0,
        "The seed from which the envs, the networks and the replay get their own seeds.",
        kind="measuring",
    )
    label: str = option(
        _WORKLOAD,
        "",
        "Free text that names the run in reports.",
        kind="measuring",
        may_change="always",
    )
    backend: Annotated[Literal["ray", "serial"], Choice] = option(
        _SCALE,
        "ray",
        "With ray, the actors, the replay and the learner each get a process. With serial, they "
        "take turns in one process, and a seed gives the same training every time.",
    )
    device: Annotated[Literal["auto", "cpu", "cuda"], Choice] = option(
        _SCALE,
        "auto",
        "The device that the learner trains on. With auto, it is a GPU if there is one.",
        may_change="train",
    )


class _RunOptions(SweepForecast, LearningOptions, SharedOptions):
    vectorization: Annotated[Literal["auto", "sync", "threads", "async", "native"], Choice] = (
        option(
            _WORKLOAD,
            "auto",
            "How an actor steps its envs: one after another (sync), in a thread each (threads), "
            "in a subprocess each (async), or through the env's own vector class (native). With "
            "auto, it is native if the env has such a class, and otherwise sync.",
            kind="system",
        )
    )
    step_ready: Annotated[float, Field(gt=0, le=1)] = option(
        _WORKLOAD,
        1.0,
        "With --vectorization threads or async, choose the next actions as soon as this fraction "
        "of an actor's envs have finished their step. With 1, every step waits for the slowest "
        "env.",
        kind="system",
    )

    actors: SomeCounts = option(
        _SCALE,
        (1, 2, 4),
        "The numbers of actor processes to measure, such as 1,2,4. train takes one number, and "
        "uses 2 by default. A simulator written in JAX or torch gets 1 by default.",
        axis=True,
        may_change="train",
    )
    envs_per_actor: SomeCounts = option(
        _SCALE,
        (8,),
        "The copies of the env that each actor steps. A sweep takes a list, and measures each "
        "value with each actor count. For a simulator written in JAX or torch, the default "
        "follows from --batch-size.",
        axis=True,
    )
    learner_threads: Annotated[int, Field(gt=0, le=1024)] | None = option(
        _SCALE,
        None,
        "The CPU threads that the learner computes on. The default is the number of cores that "
        "the actors leave free, up to 4, and at least 2 for SAC and DQN.",
        may_change="train",
    )
    inference: Annotated[Literal["auto", "actor", "central"], Choice] = option(
        _SCALE,
        "auto",
        "Where the policy chooses actions: in each actor on one CPU thread, or centrally, in "
        "batches on the learner's device. With auto, rollbench times the network and takes the "
        "faster way.",
        may_change="train",
    )
    inference_threads: Annotated[int, Field(gt=0, le=1024)] | None = option(
        _SCALE,
        None,
        "The CPU threads of central inference. The default is the number of cores that the "
        "learner and the actors leave free, up to 16.",
        may_change="train",
    )
    replay_shards: Annotated[int, Field(gt=0, le=256)] = option(
        _SCALE,
        1,
        "The processes that hold the replay's samples, up to 256. A cluster spreads them over its "
        "hosts. What is learned stays the same.",
        may_change="train",
    )
    precision: Precision = option(
        _SCALE,
        "float32",
        "The number format of the learner's large matrix products and convolutions, in the "
        "built-in algorithms. The weights stay float32.",
    )
    tf32: bool = option(
        _SCALE,
        False,
        "Allow TF32 in matrix products on an NVIDIA GPU, which is faster and less precise.",
    )
    cuda_graph: bool = option(
        _SCALE,
        True,
        "On a GPU, record the update once as a CUDA graph and replay it, which saves the cost of "
        "launching each kernel.",
    )

    step_timeout: Annotated[float, Field(gt=0, le=10**6)] = option(
        _FAULTS, 60.0, "The seconds that one env step may take before the env counts as hung."
    )
    max_restarts: Annotated[int, Field(ge=0, le=10**4)] = option(
        _FAULTS,
        3,
        "How many dead or hung actors or shards to replace before a repeat or training run fails. "
        "The same limit applies to restarts of the learner or the replay.",
    )
    cluster_wait: Annotated[float, Field(ge=0)] = option(
        _FAULTS,
        10.0,
        "The seconds to wait for the Ray cluster at --address to have room for the actors.",
    )

    target_return: float | None = option(
        TRAINING,
        None,
        "Stop training once an evaluation confirms this mean episode return. A sweep then also "
        "trains each configuration, and reports its time to reach this return.",
    )
    eval_every: Count = option(
        TRAINING,
        10_000,
        "The samples of training between evaluations. Without --target-return, the default is at "
        "least a twentieth of --max-steps.",
    )
    checkpoint_seconds: Positive = option(
        TRAINING, 10.0, "The seconds between the checkpoints that train saves.", may_change="always"
    )
    save_replay: bool = option(
        TRAINING,
        False,
        "Save the off-policy replay buffer with each of train's checkpoints, so that --resume "
        "does not have to refill it.",
        may_change="always",
    )
    eval_episodes: Count = option(
        TRAINING,
        100,
        "The episodes in a full evaluation, which confirms --target-return and scores the final "
        "policy.",
    )
    eval_actors: Annotated[int, Field(gt=0, le=1024)] = option(
        TRAINING, 8, "The most actors whose envs play the episodes of an evaluation, up to 1024."
    )
    eval_episode_steps: Count = option(
        TRAINING, 30_000, "The most steps in one evaluation episode. A longer episode is cut off."
    )
    opponent: Annotated[str, Field(min_length=1)] | None = option(
        TRAINING,
        None,
        "The opponent that the policy is evaluated against in a turn-based game: random, or a "
        "saved policy.npz. The default is random, unless the players cooperate.",
    )

    vary: Axes = option(
        MEASURING,
        (),
        "Also measure each listed value of an option or of env_kwargs.KEY, as in "
        "batch_size=512,2048. Repeat the flag to measure every combination, up to 256.",
    )
    seconds: Positive = option(
        MEASURING,
        2.0,
        "The minimum length of each measurement window, in seconds. If the cost of the env's "
        "steps is uneven, a window may last up to 15 times as long.",
    )
    quick_seconds: Positive = option(
        MEASURING,
        1.0,
        "A sweep may end a measurement window after this many seconds, if it already holds 10 "
        "updates. If you give --seconds, this defaults to the same value.",
        may_change="always",
    )
    repeats: Annotated[int, Field(gt=0, le=1000)] = option(
        MEASURING,
        5,
        "How many times each configuration is measured, up to 1000. The reported rate is the "
        "median.",
        may_change="always",
    )
    checkpoint: str | None = option(
        MEASURING,
        None,
        "Measure with the trained policy in this training run's folder or checkpoint.npz. Use it "
        "if a trained policy's episodes differ in length or cost from an untrained one's.",
        kind="workload",
    )
    baseline: bool = option(
        MEASURING,
        True,
        "Also measure one actor, the replay and the learner in a single process, to show what "
        "distributing them gains.",
    )
    seeds: Annotated[int, Field(gt=0, le=1000)] = option(
        MEASURING,
        3,
        "With --target-return, how many times each configuration is trained, each with another "
        "seed.",
        may_change="always",
    )
    trace: bool = option(
        _OUTPUT,
        False,
        "Write trace.json, a timeline of what each process did, which Perfetto can open.",
    )


def _every_field() -> dict[str, Any]:
    """Collect the fields of the run's options and of every algorithm's, in the order of --help.

    The algorithms' validators are left out, since only the chosen algorithm's apply.
    """
    models: list[type[Options]] = [_RunOptions, *(each.options for each in ALGORITHMS.values())]
    fields = [
        (_PLACES.get(model.declarations()[name].group, 0), name, field)
        for model in models
        for name, field in model.model_fields.items()
    ]
    fields.sort(key=lambda each: (each[0], each[1] in SweepForecast.model_fields))
    return {name: (field.annotation, field) for _, name, field in fields}


if TYPE_CHECKING:
    _Fields = _RunOptions
else:
    _Fields = create_model("_Fields", __base__=Options, **_every_field())


class Settings(_Fields):
    """Everything that defines a sweep or a training run, with the options of every algorithm."""

    def algorithm(self, shipped: bool = False) -> Algorithm:
        """Return the chosen algorithm's description, importing the user's file if --algo names one.

        If `shipped` is true, the description carries the user's code, for use on other hosts.
        """
        if self.algo in ALGORITHMS:
            return ALGORITHMS[self.algo]
        code = UserCode.resolve(self.algo, "--algo")
        kwargs = for_use(self.algo_kwargs, "--algo-kwargs")
        return custom(code.shipped() if shipped else code, kwargs)

    @property
    def algorithm_options(self) -> AlgorithmOptions:
        model = self.algorithm().options
        return model.parse({name: getattr(self, name) for name in model.model_fields})

    def unused(self) -> list[str]:
        """Return a warning for each non-default setting that the chosen algorithm ignores.

        A setting that is given with its default value gets no warning, because a stored config
        lists every setting.
        """
        values, own = dict(self), _RunOptions.model_fields | self.algorithm().options.model_fields
        if self.algo in ALGORITHMS:
            del own["algo_kwargs"]
        serial = ["--replay-shards is ignored: --backend serial runs in one process."]
        return serial * (self.backend == "serial" and self.replay_shards > 1) + [
            f"{flag(name)} is ignored: {algorithm_title(self.algo)} does not use it."
            for name, declared in self.declarations().items()
            if name not in own
            and values[name]
            != (declared.derive(values) if declared.derive else Settings.model_fields[name].default)
        ]

    def points(self) -> list[dict[str, Any]]:
        """Return each combination of actor count and envs per actor, smallest first."""
        axes = [name for name, declared in self.declarations().items() if declared.axis][::-1]
        return combinations({name: sorted(getattr(self, name)) for name in axes})

    def overridden(self, overrides: Mapping[str, Any]) -> "Settings":
        return self.parse(applied(self.model_dump(exclude_unset=True), overrides))

    def variants(self) -> list[tuple[dict[str, Any], "Settings"]]:
        """Return each combination of --vary's values, paired with its complete settings.

        Each variant gets the defaults that it would get if its values were given as flags.
        """
        if not self.vary:
            return [({}, self)]
        found: dict[str, tuple[dict[str, Any], Settings]] = {}
        for typed in combinations(parse_axes(self.vary)):
            try:
                settings = self.overridden(typed | {"vary": ()})
            except BadInput as error:
                named = ", ".join(f"{name}={hidden(v, name)!s:.80}" for name, v in typed.items())
                raise BadInput(f"with {named}: {error}") from None
            values = typed | settings.model_dump(mode="json", include=set(typed))
            if found.setdefault(repr(values), (values, settings))[1] is not settings:
                raise BadInput("--vary names a value twice: list each value once")
        return list(found.values())

    @classmethod
    def changes_the_problem(cls, name: str) -> bool:
        """Return whether a setting, or env_kwargs.KEY, changes the task or what is learned.

        If it does, samples per second at two of its values measure different work.
        """
        declared = cls.declarations().get(name.partition(".")[0])
        return declared is None or declared.kind in ("learning", "workload")

    def require_one_point(self, command: str) -> None:
        """Raise `BadInput` if the settings describe several configurations, as a sweep's may."""
        if self.vary:
            raise BadInput(f"{command} takes no --vary; use sweep")
        for name, declared in self.declarations().items():
            if declared.axis and len(getattr(self, name)) > 1:
                raise BadInput(f"{command} takes one value for {flag(name)}; use sweep for several")

    @classmethod
    def defaults_for(cls, algo: str) -> dict[str, Any]:
        """Return `algo`'s defaults for the settings whose default depends on the algorithm."""
        names = [name for each in ALGORITHMS.values() for name in each.defaults]
        declared = {name: cls.model_fields[name].default for name in names}
        return {**declared, **ALGORITHMS[algo].defaults} if algo in ALGORITHMS else declared

    @classmethod
    def _with_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        values = cls.defaults_for(str(lowered(given.get("algo", "ppo")))) | given
        # Without a target, evaluations only draw the learning curve, and 20 are enough.
        if "eval_every" not in given and "target_return" not in given:
            values["eval_every"] = max(values["eval_every"], as_count(values["max_steps"]) // 20)
        if "seconds" in given:
            values.setdefault("quick_seconds", given["seconds"])
        return super()._with_defaults(values)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        settings = super().parse(values)
        if not settings.vary:
            return settings
        given = {name: value for name, value in values.items() if value is not None}
        for spec in settings.vary:
            name, listed = axis(spec)
            if name in _SWEEP_WIDE:
                raise BadInput(
                    f"--vary cannot take {name}, since there is one for the whole sweep: "
                    f"run a separate sweep for each value of {flag(name)}"
                )
            if name in cls.model_fields and cls.declarations()[name].axis:
                others = [each for each in settings.vary if each != spec]
                return cls.parse(given | {name: listed, "vary": others})
        # A default that depends on other settings is computed again for each variant.
        settings.model_fields_set.intersection_update(given)
        settings.variants()
        return settings

    @model_validator(mode="after")
    def _check_step_ready(self) -> Self:
        if self.step_ready < 1 and self.vectorization not in ("threads", "async") and not self.vary:
            raise ValueError("--step-ready needs --vectorization threads or async")
        return self

    @model_validator(mode="after")
    def _check_algorithm(self) -> Self:
        if self.vary:  # each variant's own settings are checked instead
            return self
        if self.algo in ALGORITHMS:
            _ = self.algorithm_options
        elif self.precision != "float32":
            raise ValueError(
                "--precision is for the built-in algorithms; in your own, use torch.autocast"
            )
        return self
