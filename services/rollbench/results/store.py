"""Reading and writing result.json."""

import json
import math
import os
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from rollbench.core.errors import BadInput
from rollbench.results import atomic
from rollbench.results.common import FORMAT_VERSION
from rollbench.results.micro import MicroResult
from rollbench.results.profile import ProfileResult
from rollbench.results.sweep import SweepResult
from rollbench.results.training import TrainResult

FILE_NAME = "result.json"
LARGEST = 2**28  # bytes: room for some 80,000 repeats

Stored = SweepResult | TrainResult | MicroResult | ProfileResult

_KINDS: dict[str, type[Stored]] = {k.model_fields["kind"].default: k for k in get_args(Stored)}


def save(result: Stored, directory: Path) -> Path:
    """Write `directory`/result.json atomically, and return its path."""
    return write_text(directory / FILE_NAME, to_json(result))


def load(path: str | os.PathLike[str]) -> Stored:
    """Read a result from its file or its folder. Anything else raises `BadInput`."""
    file = Path(path)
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
        raise BadInput(f"{file} is no result that this rollbench knows: its kind is {kind!r:.40}")
    try:
        return _KINDS[kind].model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise BadInput(f"{file} is not a whole {kind} result: {field!r}: {first['msg']}") from None


def to_json(model: BaseModel) -> str:
    """JSON that strict parsers accept. It is ASCII, so it is also safe to print to a terminal."""
    return json.dumps(_strict(model.model_dump()), indent=2, allow_nan=False) + "\n"


def write_text(path: Path, text: str) -> Path:
    return atomic.write_bytes(path, text.encode(errors="backslashreplace"))


def _strict(value: Any) -> Any:
    """`value` without the two things that JSON cannot hold: lone surrogates and NaN or infinity.

    The first come from undecodable file names, the second from a run that diverged. Such a
    number is written as a string, which `load` turns back; null would not load.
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
