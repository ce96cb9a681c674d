"""The JSON text inside policy.npz that describes the policy's spaces and network."""

import json
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from rollbench.core.data.spaces import (
    BoxActions,
    DiscreteActions,
    MultiDiscreteActions,
    NestedActions,
    Observations,
    PackedObservations,
    Part,
    Spaces,
)
from rollbench.core.models.policy import Acting, EncoderSpec
from rollbench.core.models.recurrent_cell import RecurrentCell
from rollbench.core.user_code.loading import UserCode


@dataclass(frozen=True)
class PolicyDescription:
    """Everything besides the weights that is needed to rebuild a policy.

    The field names are those of the file format, in which the encoder is called `torso`.
    """

    algo: str
    spaces: Spaces
    hidden: tuple[int, ...]
    torso: EncoderSpec | None
    memory: RecurrentCell | None = None
    normalizes: bool = False
    acting: Acting = "greedy"


RECORDS: dict[str, type] = {
    "PolicySpec": PolicyDescription,
    "TorsoSpec": EncoderSpec,
    "Memory": RecurrentCell,
    "NetworkSource": UserCode,
    "Spaces": Spaces,
    "Observations": Observations,
    "PackedObservations": PackedObservations,
    "Part": Part,
    "DiscreteActions": DiscreteActions,
    "MultiDiscreteActions": MultiDiscreteActions,
    "BoxActions": BoxActions,
    "NestedActions": NestedActions,
}
"""The only classes that a policy file can contain, by the name that the file stores.

The names are part of the file format, so they must stay as they are when a class is renamed.
"""

_STORED_NAMES = {record: name for name, record in RECORDS.items()}


def to_json(description: PolicyDescription) -> str:
    return json.dumps(_encoded(description))


def from_json(text: str) -> PolicyDescription:
    description: PolicyDescription = _decoded(json.loads(text))
    return description


def _encoded(value: Any) -> Any:
    if is_dataclass(value):
        entries = {field.name: _encoded(getattr(value, field.name)) for field in fields(value)}
        return {"record": _STORED_NAMES[type(value)], **entries}
    return [_encoded(item) for item in value] if isinstance(value, tuple) else value


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        record = RECORDS[value.pop("record")]
        return record(**{name: _decoded(entry) for name, entry in value.items()})
    return tuple(map(_decoded, value)) if isinstance(value, list) else value
