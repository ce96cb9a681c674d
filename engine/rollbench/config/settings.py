"""The one validated model behind flags, config files and the Python API.

A setting for every algorithm is declared here, and one for a single algorithm in its own options.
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
# The order of the headings. Each algorithm's go after "learning".
_PLACES = {"workload": -3, "scale": -2, "learning": -1, "faults": 1, "training": 2, "measuring": 3}
_PLACES["in and out"] = 4
_OF_THE_WHOLE_SWEEP = (
    *("env", "label", "vary", "repeats", "seeds", "baseline", "target_return", "cluster_wait"),
    *SweepForecast.model_fields,
    "trace",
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
    return algo.rpartition(":")[2] if names_a_file(algo) else algo.upper()


class SharedOptions(Options):
    """Those that `micro` has too."""

    env: Annotated[str, Field(min_length=1)] = option(
        _WORKLOAD, ..., "Gymnasium id, module:EnvId, module:Class or file.py:name."
    )
    algo: AlgorithmName = option(_WORKLOAD, "ppo", "The learning algorithm, or your own.")
    algo_kwargs: Arguments = option(
        _WORKLOAD, {}, "Arguments for your own algorithm, as a JSON object.", kind="learning"
    )
    env_kwargs: Arguments = option(
        _WORKLOAD,
        {},
        'Arguments for the environment, as a JSON object. "{index}" numbers its copies, and '
        '"${NAME}" reads an environment variable.',
    )
    wrapper: Wrappers = option(
        _WORKLOAD,
        (),
        "Wrap the env in module:Name or file.py:Name, with any arguments as Name(size=4). "
        "Repeat it for several, innermost first.",
    )
    autoreset: Annotated[Literal["auto", "next_step", "same_step", "disabled"], _Mode] = option(
        _WORKLOAD, "auto", "When a vector env of your own resets, if it does not say so itself."
    )
    network: str | None = option(
        _WORKLOAD, None, "Your own torch network, as file.py:name, in place of the built-in one."
    )
    seed: Annotated[int, Field(ge=0)] = option(
        _WORKLOAD, 0, "The root of all random streams.", kind="measuring"
    )
    label: str = option(
        _WORKLOAD,
        "",
        "Free text that names the run in reports.",
        kind="measuring",
        may_change="always",
    )
    backend: Annotated[Literal["ray", "serial"], Choice] = option(
        _SCALE, "ray", "serial runs every role in one process, repeatably for a seed."
    )
    device: Annotated[Literal["auto", "cpu", "cuda"], Choice] = option(
        _SCALE,
        "auto",
        "The learner's device. auto is a GPU where there is one.",
        may_change="train",
    )


class _RunOptions(SweepForecast, LearningOptions, SharedOptions):
    vectorization: Annotated[Literal["auto", "sync", "threads", "async", "native"], Choice] = (
        option(
            _WORKLOAD,
            "auto",
            "How an actor steps its envs: in turn (sync), in a thread each (threads), in a "
            "subprocess each (async), or through the env's own vector class (native). auto is "
            "native where there is one, else sync.",
            kind="system",
        )
    )
    step_ready: Annotated[float, Field(gt=0, le=1)] = option(
        _WORKLOAD,
        1.0,
        "With threads or async, act once this fraction of an actor's envs is ready.",
        kind="system",
    )

    actors: SomeCounts = option(
        _SCALE, (1, 2, 4), "Actor counts. train takes one (2).", axis=True, may_change="train"
    )
    envs_per_actor: SomeCounts = option(
        _SCALE, (8,), "Envs per actor; a list in a sweep.", axis=True
    )
    learner_threads: Annotated[int, Field(gt=0, le=1024)] | None = option(
        _SCALE,
        None,
        "The learner's CPU threads. By default, those that the actors leave idle.",
        may_change="train",
    )
    precision: Precision = option(
        _SCALE, "float32", "Of the learner's large products and convolutions. Weights stay float32."
    )
    tf32: bool = option(_SCALE, False, "Allow TF32 matrix products on a GPU.")
    cuda_graph: bool = option(_SCALE, True, "Capture the GPU update as a CUDA graph.")

    step_timeout: Annotated[float, Field(gt=0, le=10**6)] = option(
        _FAULTS, 60.0, "Seconds in one env step after which its actor counts as hung."
    )
    max_restarts: Annotated[int, Field(ge=0, le=10**4)] = option(
        _FAULTS,
        3,
        "Lost actors to replace in one repeat or training run; also learners or replays.",
    )
    cluster_wait: Annotated[float, Field(ge=0)] = option(
        _FAULTS, 10.0, "Seconds to wait for an attached cluster to have room for the actors."
    )

    target_return: float | None = option(
        TRAINING,
        None,
        "Stop once an evaluation confirms this mean return. A sweep then also trains each point.",
    )
    eval_every: Count = option(
        TRAINING,
        10_000,
        "Samples between evaluations; without a target, at least --max-steps ÷ 20.",
    )
    checkpoint_seconds: Positive = option(
        TRAINING, 10.0, "Time between train's checkpoints.", may_change="always"
    )
    save_replay: bool = option(
        TRAINING,
        False,
        "Save the off-policy table with train's checkpoints, so that a resume need not refill it.",
        may_change="always",
    )
    eval_episodes: Count = option(TRAINING, 100, "Episodes in an evaluation.")
    eval_actors: Annotated[int, Field(gt=0, le=1024)] = option(
        TRAINING, 8, "The most actors whose envs share an evaluation."
    )
    eval_episode_steps: Count = option(
        TRAINING, 30_000, "Steps after which an evaluation's episode is cut off."
    )
    opponent: Annotated[str, Field(min_length=1)] | None = option(
        TRAINING,
        None,
        "Whom evaluation plays in a turn-based game: random, or a saved policy.npz. By default "
        "random, unless the players cooperate.",
    )

    vary: Axes = option(
        MEASURING,
        (),
        "Measure each value of an option, or of env_kwargs.KEY, as NAME=V1,V2. Repeat it for "
        "every combination.",
    )
    seconds: Positive = option(
        MEASURING, 2.0, "The least length of a window. An uneven env may get 15 times as long."
    )
    quick_seconds: Positive = option(
        MEASURING,
        1.0,
        "The least length of a sweep's window once it holds 10 updates. If you give --seconds, "
        "this is the same.",
        may_change="always",
    )
    repeats: Annotated[int, Field(gt=0, le=1000)] = option(
        MEASURING, 5, "Windows per point.", may_change="always"
    )
    checkpoint: str | None = option(
        MEASURING,
        None,
        "A train run's folder or checkpoint.npz. Windows start from its policy, whose episodes "
        "may be unlike an untrained one's.",
        kind="workload",
    )
    baseline: bool = option(MEASURING, True, "Also measure the same work in one process.")
    seeds: Annotated[int, Field(gt=0, le=1000)] = option(
        MEASURING, 3, "Training runs per point, with --target-return.", may_change="always"
    )
    trace: bool = option(
        _OUTPUT, False, "Write trace.json, a timeline of every role's work, which Perfetto opens."
    )


def _every_field() -> dict[str, Any]:
    """Without the algorithms' checks, since only the chosen one's apply."""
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
        """This imports a user's own, which parsing the settings does not.

        A `shipped` one carries its code to other hosts.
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
        """A warning for each option of another algorithm that is not at its default.

        A stored config holds every option, so being named in one is not enough.
        """
        values, own = dict(self), _RunOptions.model_fields | self.algorithm().options.model_fields
        if self.algo in ALGORITHMS:
            del own["algo_kwargs"]
        return [
            f"{flag(name)} is ignored: {algorithm_title(self.algo)} does not use it."
            for name, declared in self.declarations().items()
            if name not in own
            and values[name]
            != (declared.derive(values) if declared.derive else Settings.model_fields[name].default)
        ]

    def points(self) -> list[dict[str, Any]]:
        """The overrides of each point of a sweep, smallest first."""
        axes = [name for name, declared in self.declarations().items() if declared.axis][::-1]
        return combinations({name: sorted(getattr(self, name)) for name in axes})

    def overridden(self, overrides: Mapping[str, Any]) -> "Settings":
        return self.parse(applied(self.model_dump(exclude_unset=True), overrides))

    def variants(self) -> list[tuple[dict[str, Any], "Settings"]]:
        """Each combination of --vary's values, and the settings that its own flags would give."""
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
                raise BadInput("--vary names a value twice")
        return list(found.values())

    @classmethod
    def changes_the_problem(cls, name: str) -> bool:
        """Whether rates at two values of an option, or of env_kwargs.KEY, count unlike work."""
        declared = cls.declarations().get(name.partition(".")[0])
        return declared is None or declared.kind in ("learning", "workload")

    def require_one_point(self, command: str) -> None:
        if self.vary:
            raise BadInput(f"{command} takes no --vary; use sweep")
        for name, declared in self.declarations().items():
            if declared.axis and len(getattr(self, name)) > 1:
                raise BadInput(f"{command} takes one value for {flag(name)}; use sweep for several")

    @classmethod
    def defaults_for(cls, algo: str) -> dict[str, Any]:
        """Of the settings whose default depends on the algorithm."""
        names = [name for each in ALGORITHMS.values() for name in each.defaults]
        usual = {name: cls.model_fields[name].default for name in names}
        return {**usual, **ALGORITHMS[algo].defaults} if algo in ALGORITHMS else usual

    @classmethod
    def _with_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        values = cls.defaults_for(str(lowered(given.get("algo", "ppo")))) | given
        if "eval_every" not in given and "target_return" not in given:  # only to draw a curve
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
            if name in _OF_THE_WHOLE_SWEEP:
                raise BadInput(f"--vary cannot take {name}, which is one for the whole sweep")
            if name in cls.model_fields and cls.declarations()[name].axis:
                others = [each for each in settings.vary if each != spec]
                return cls.parse(given | {name: listed, "vary": others})
        # A default that depends on other settings is worked out again for each variant.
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
        if self.vary:  # each variant is checked instead
            return self
        if self.algo in ALGORITHMS:
            _ = self.algorithm_options
        elif self.precision != "float32":
            raise ValueError(
                "--precision is for the built-in algorithms; in yours, use torch.autocast"
            )
        return self
