"""Reads and writes result.json, and hides secrets in both directions."""

import json
import math
import os
import uuid
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from rollbench.core.errors import BadInput
from rollbench.core.metrics.measurements import Repeat
from rollbench.results import atomic, migrations
from rollbench.results.ab import AbResult
from rollbench.results.common import FORMAT_VERSION
from rollbench.results.hiding import hidden_document
from rollbench.results.measure import MeasureResult
from rollbench.results.micro import MicroResult
from rollbench.results.profile import ProfileResult
from rollbench.results.sweep import SweepResult
from rollbench.results.training import TrainResult
from rollbench.results.tune import TuneResult

FILE_NAME = "result.json"
LARGEST = 2**28
"""The size limit of a result, in bytes, which leaves room for about 80,000 repeats."""

Stored = (
    SweepResult | TrainResult | MicroResult | ProfileResult | AbResult | TuneResult | MeasureResult
)
Model = TypeVar("Model", bound=BaseModel)

_KINDS: dict[str, type[Stored]] = {k.model_fields["kind"].default: k for k in get_args(Stored)}
_REPEAT = TypeAdapter(Repeat)
_LINE = "\n" + " " * 8
"""The line break and indentation of a repeat's lines within result.json."""


Encoded = dict[int, tuple[Repeat, str]]
"""A cache of each repeat's JSON, by `id(repeat)`. It keeps the repeat, so the id is not reused."""


def save(result: Stored, directory: Path, encoded: Encoded | None = None) -> Path:
    """Write `directory`/result.json atomically, and return its path.

    A sweep is saved after every repeat. If it passes the same `encoded` cache each time, each
    repeat is converted to JSON only once.
    """
    if encoded is None or not isinstance(result, SweepResult):
        return write_text(directory / FILE_NAME, to_json(result))
    groups, marker = ("points", "baselines"), uuid.uuid4().hex
    document = result.model_dump(
        exclude={each: {"__all__": {"repeats": {"__all__"}}} for each in groups}
    )
    lists = []
    for group in groups:
        for point, fields in zip(getattr(result, group), document[group], strict=True):
            if point.repeats:
                fields["repeats"] = [marker]
                lists.append(f",{_LINE}".join(_repeat(each, encoded) for each in point.repeats))
    around = _dumps(hidden_document(document)).split(f'"{marker}"')
    text = "".join(chain.from_iterable(zip(around, [*lists, "\n"], strict=True)))
    return write_text(directory / FILE_NAME, text)


def load(path: str | os.PathLike[str]) -> Stored:
    """Read a result from its file or its folder. Raise `BadInput` if it is missing or invalid."""
    file, document = _read(Path(path))
    result = _validated(_KINDS[document["kind"]], file, document)
    migrations.upgrade_result(result)
    return result


def load_as(model: type[Model], path: Path) -> Model:
    """Read only those fields of a result that `model` declares, which is faster than `load`."""
    return _validated(model, *_read(path))


def _read(file: Path) -> tuple[Path, dict[str, Any]]:
    try:
        if file.is_dir():
            file /= FILE_NAME
        with file.open("rb") as stream:
            content = stream.read(LARGEST + 1)
    except FileNotFoundError:
        raise BadInput(f"no result at {file}: give a run's folder or its {FILE_NAME}") from None
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    if len(content) > LARGEST:
        raise BadInput(f"{file} is over {LARGEST // 2**20} MiB, too large for a result")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{file} is cut short or is not JSON: {error}") from None

    if not isinstance(document, dict) or not isinstance(document.get("format_version"), int):
        raise BadInput(f"{file} is not a rollbench result: it has no format_version")
    if document["format_version"] > FORMAT_VERSION:
        raise BadInput(
            f"{file} has format {document['format_version']}, and this rollbench reads up to "
            f"{FORMAT_VERSION}: upgrade rollbench"
        )
    kind = str(document.get("kind"))
    if kind not in _KINDS:
        raise BadInput(
            f"{file} is not a result that this rollbench can read: its kind is {kind!r:.40}"
        )
    return file, hidden_document(document)


def _validated(model: type[Model], file: Path, document: dict[str, Any]) -> Model:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first, kind = error.errors()[0], document["kind"]
        field = ".".join(map(str, first["loc"]))
        raise BadInput(f"{file} is not a whole {kind} result: {field!r}: {first['msg']}") from None


def to_json(model: BaseModel) -> str:
    """Return a model as JSON that strict parsers accept, with its secrets hidden.

    The text is ASCII, so it is also safe to print to a terminal.
    """
    return _dumps(hidden_document(model.model_dump())) + "\n"


def write_text(path: Path, text: str) -> Path:
    return atomic.write_bytes(path, text.encode(errors="backslashreplace"))


def _repeat(repeat: Repeat, encoded: Encoded) -> str:
    if id(repeat) not in encoded:
        encoded[id(repeat)] = repeat, _dumps(_REPEAT.dump_python(repeat)).replace("\n", _LINE)
    return encoded[id(repeat)][1]


def _dumps(document: Any) -> str:
    return json.dumps(_strict(document), indent=2, allow_nan=False)


def _strict(value: Any) -> Any:
    """Return `value` with lone surrogates escaped, and with NaN and infinities as strings.

    JSON can hold neither. Surrogates come from undecodable file names, and NaN from a run that
    diverged. `load` turns such a string back into a number, which it could not do with null.
    """
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, dict):
        return {_strict(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return to_jsonable_python(value, fallback=str)
