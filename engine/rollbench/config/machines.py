"""Reads and writes the file for `plan --machines`, which lists the machines that one could rent."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rollbench.config.plan_settings import CoreCount, Money, Speed, currency
from rollbench.core.errors import BadInput
from rollbench.core.options import documents
from rollbench.core.options.declaration import Positive
from rollbench.core.options.plain_values import Plain
from rollbench.core.options.units import InGibibytes

MAX_KINDS = 32  # types of machine under `learner:`, and likewise under `workers:`

_LISTS = {"learner": "learner", "learners": "learner", "workers": "workers", "worker": "workers"}
_Whole = Annotated[int, Field(ge=1, le=10**6)]
_Seconds = Annotated[float, Field(ge=0, le=10**3)]
_GPU_INSTANCE = re.compile(r"(g|gr|p)\d[a-z0-9-]*\.\w+")  # AWS's families with GPUs, as g5.xlarge
_GPU_WORD = re.compile(r"(?<!no)(?<!no[-_ ])gpu")


class MachineKind(BaseModel):
    """One type of machine. Its speeds are multiples of those of the machine that ran the sweep."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: Annotated[str, Field(min_length=1, max_length=100)]
    cores: CoreCount
    price_per_hour: Money
    threads_per_core: Annotated[float, Field(ge=1, le=8)] = 1.0
    core_speed: Speed = 1.0
    core_efficiency: Annotated[float, Field(ge=0.01, le=1)] | None = None
    learner_speed: Speed | None = None
    learner_threads: _Whole | None = None
    gpus: Annotated[int, Field(ge=0)] | None = None
    memory_gib: Annotated[Positive, InGibibytes] | None = None
    network_gbps: Annotated[float, Field(ge=1e-6, le=10**4)] | None = None
    max_count: _Whole | None = None
    instance_type: str | None = None
    # One call of central inference on this machine takes the first time, and the second per row.
    inference_call_seconds: _Seconds | None = None
    inference_row_seconds: _Seconds | None = None
    inference_threads: _Whole = 1
    actor_inference_seconds: _Seconds | None = None  # one actor's batch, on one CPU thread

    @property
    def has_gpu(self) -> bool:
        """Whether it has a GPU. Without `gpus`, its AWS instance type or else its name tells."""
        if self.gpus is not None:
            return self.gpus > 0
        is_gpu_instance = _GPU_INSTANCE.fullmatch(self.instance_type or self.name)
        return bool(is_gpu_instance or _GPU_WORD.search(self.name.lower()))


@dataclass
class Machines:
    """The types of machine on offer for the learner, and for the workers that hold the actors."""

    learner: list[MachineKind] = field(default_factory=list)
    workers: list[MachineKind] = field(default_factory=list)
    currency: str = ""  # the currency sign of the prices, if they have one

    @classmethod
    def read(cls, files: Sequence[Path]) -> "Machines":
        machines = cls()
        for file in files:
            documents.read(file, machines._add_lists)
        if not machines.learner:
            named = " or ".join(map(str, files))
            raise BadInput(f"there is no machine under `learner:` in {named}: add at least one")
        return machines

    def note_currency(self, amount: Any) -> None:
        """Record a price's currency sign. Raises `BadInput` if an earlier price had another."""
        sign = currency(amount)
        if sign and self.currency not in ("", sign):
            raise BadInput(f"mixes {self.currency} with {sign}: use one currency")
        self.currency = self.currency or sign

    def _add_lists(self, document: Any) -> None:
        if not isinstance(document, dict):
            raise BadInput("must hold a list under `learner:`, and may hold one under `workers:`")
        for key, entries in document.items():
            if (title := _LISTS.get(documents.as_name(key))) is None:
                raise BadInput(f"has {_unknown(key, ['learner', 'workers'])}")
            if _is_null(entries):
                continue
            listed = entries if isinstance(entries, list) else [entries]
            for number, entry in enumerate(listed, start=1):
                try:
                    self._add(getattr(self, title), entry)
                except BadInput as error:
                    raise BadInput(f"under {title}, entry {number}: {error}") from None

    def _add(self, kinds: list[MachineKind], entry: Any) -> None:
        if len(kinds) == MAX_KINDS:
            raise BadInput(f"a list holds at most {MAX_KINDS} machines")
        if not isinstance(entry, dict):
            raise BadInput("write a machine as {name: cpu-16, cores: 16, price_per_hour: 0.70}")
        values = {documents.as_name(key): value for key, value in entry.items()}
        if len(values) < len(entry):
            raise BadInput("the entry gives a key twice, in different spellings: delete one")
        kind = machine_kind({n: v for n, v in values.items() if not _is_null(v)})
        if (kind.inference_call_seconds is None) != (kind.inference_row_seconds is None):
            raise BadInput("give both inference_call_seconds and inference_row_seconds, or neither")
        self.note_currency(values["price_per_hour"])
        if any(other.name == kind.name for other in kinds):
            raise BadInput(f"{kind.name!r} is listed twice: give each machine its own name")
        for other in self.learner + self.workers:
            if other.name == kind.name and other.price_per_hour != kind.price_per_hour:
                raise BadInput(
                    f"{kind.name!r} has another price in the other list: give it the same "
                    "price under `learner:` and `workers:`"
                )
        kinds.append(kind)


def machine_kind(values: Mapping[str, Any]) -> MachineKind:
    """Validate one entry of a machines file. Raises `BadInput` for its first problem."""
    try:
        return MachineKind.model_validate(
            {n: str(v) if isinstance(v, Plain) else v for n, v in values.items()}
        )
    except ValidationError as error:
        # Report a misspelt key first, since it may be the reason that a required key is missing.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        raise BadInput(_unknown(name, list(MachineKind.model_fields)))
    if problem["type"] == "missing":
        raise BadInput(f"{name} is missing")
    message = problem["msg"].removeprefix("Value error, ")
    raise BadInput(f"{name}: {message} (got {problem['input']!r:.60})")


def as_file(values: Mapping[str, Any]) -> str:
    """Return the text of a machines file that offers one machine as the learner and as a worker."""

    def entry(names: Sequence[str]) -> str:
        lines = (f"{name}: {documents.dump(values[name])}" for name in names)
        return "  - " + "\n    ".join(lines) + "\n"

    for_actors = [name for name in values if not name.startswith("learner_")]
    return f"learner:\n{entry(list(values))}workers:\n{entry(for_actors)}"


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Plain) and value.is_null)


def _unknown(key: str, known: list[str]) -> str:
    near = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.5)
    advice = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(known)}"
    return f"an unknown key {str(key)!r:.60}; {advice}"
