"""Declares settings. One declaration gives a setting its flag, config key, help text and checks."""

import difflib
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rollbench.core.errors import BadInput
from rollbench.core.options import documents, plain_values
from rollbench.core.secrets.finding import hidden

_SCIENTIFIC = re.compile(r"\d+\.?\d*[eE]\+?\d+")
_SUFFIXED = re.compile(r"(\d+(?:\.\d\d?)?) ?([kKmMB])")
_POWERS = {"k": 3, "m": 6, "b": 9}
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")


class Declaration(NamedTuple):
    """A setting's metadata: its heading in --help, what it affects, and whether it may change."""

    group: str  # the setting's heading in --help
    # What the setting affects: only the speed (system), what is learned (learning), the task
    # (workload), or only how the run is measured and reported (measuring).
    kind: Literal["system", "learning", "workload", "measuring"]
    # Whether --resume accepts a new value: never, only for a training run, or for any run.
    may_change: Literal["never", "train", "always"] = "never"
    axis: bool = False  # whether the setting is a list whose values are each measured separately
    # Computes the default from the other settings, which are not validated yet.
    derive: Callable[[Mapping[str, Any]], Any] | None = None


def option(like: Declaration, default: Any, text: str, **differences: Any) -> Any:
    """Declare a field of an `Options` model, with `text` as its help.

    The field's metadata is `like`, with any of its fields replaced by `differences`.
    """
    extra: Any = {"declaration": like._replace(**differences)}
    return Field(default, description=text, json_schema_extra=extra)


def listed(value: Any) -> Any:
    """Split text such as `1, 2, 4` into a list, and wrap a single integer in a list."""
    if isinstance(value, str):
        plain_values.check_commas(value)
        return [part.strip() for part in value.strip(" []()").removesuffix(",").split(",")]
    return [value] if isinstance(value, int) else value


def _whole(value: Any) -> Any:
    """Normalise a count written as 2e6, 2M or 2,000,000, so that pydantic reads an integer."""
    if not isinstance(value, str):
        return value
    if _DOTTED_THOUSANDS.fullmatch(value):
        raise ValueError(f"is ambiguous: write {value[:-4]} or {value.replace('.', '')}")
    if plain_values.THOUSANDS.fullmatch(value):
        return value.replace(",", "")
    if found := _SUFFIXED.fullmatch(value):
        return float(f"{found[1]}e{_POWERS[found[2].lower()]}")
    return float(value) if _SCIENTIFIC.fullmatch(value) else value


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def parsed(value: Any) -> Any:
    """Parse text as YAML or JSON, as in a config file. Return any other value unchanged."""
    return plain_values.typed(documents.load(value)) if isinstance(value, str) else value


Count = Annotated[int, Field(gt=0, le=10**12), BeforeValidator(_whole)]
Counts = Annotated[tuple[Annotated[int, Field(gt=0, le=10**6)], ...], BeforeValidator(listed)]
SomeCounts = Annotated[Counts, Field(min_length=1)]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Choice = BeforeValidator(lowered)


class Options(BaseModel):
    """The base class of validated settings, given as command-line text or as Python values.

    A value of None means that the setting was not given, so it takes its default.
    """

    # Most processes validate few of these models, and building one takes several milliseconds.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`. Raises `BadInput`, with one line for each problem."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise BadInput("\n".join(dict.fromkeys(map(cls._explain, error.errors())))) from None

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        fields: Any = cls.model_fields
        return {name: each.json_schema_extra["declaration"] for name, each in fields.items()}

    @classmethod
    def _with_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Add the defaults that are computed from other settings to the given values."""
        for name, declared in cls.declarations().items():
            if declared.derive and name not in given:
                defaults = {name: field.default for name, field in cls.model_fields.items()}
                given[name] = declared.derive(defaults | given)
        return given

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: Mapping[str, Any]) -> Any:
        fields = cls.model_fields
        for name, value in given.items():
            # pydantic would take YAML's `yes` for the number 1.
            if isinstance(value, bool) and name in fields and fields[name].annotation is not bool:
                raise ValueError(f"{flag(name)} takes a value, not yes or no")
        return cls._with_defaults(
            {n: v for n, v in given.items() if v is not None or n not in fields}
        )

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        for name, declared in self.declarations().items():
            if declared.axis and len(set(values := getattr(self, name))) != len(values):
                raise ValueError(f"{flag(name)} names a value twice: list each value once")
        return self

    @classmethod
    def _explain(cls, problem: Any) -> str:
        """Turn one of pydantic's errors into a line that names the flag and hides any secret."""
        message = str(problem["msg"]).removeprefix("Value error, ")
        if not problem["loc"]:
            return message
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            near = difflib.get_close_matches(name, cls.model_fields, n=1)
            return f"unknown setting {name!r}" + (f"; did you mean {near[0]!r}?" if near else "")
        if problem["type"] == "missing":
            return f"{flag(name)} is required"
        return f"{flag(name)}: {message} (got {hidden(problem['input'])!r:.80})"


def flag(name: str) -> str:
    """Return a setting's name as the command line spells it, such as --batch-size."""
    return "ENV" if name == "env" else "--" + name.replace("_", "-")


def as_count(value: Any) -> int:
    """Convert an unvalidated value to a positive integer, to compute a default from it.

    An invalid value gives 1, since the validation of its own setting will report it.
    """
    try:
        return max(1, int(float(_whole(value))))
    except (TypeError, ValueError, OverflowError):
        return 1
