"""The names in a policy file stay the same when the classes behind them are renamed."""

import json
from dataclasses import fields

import pytest

from rollbench.core.data.spaces import DiscreteActions, Observations, Spaces
from rollbench.core.models.policy import EncoderSpec
from rollbench.core.models.recurrent_cell import RecurrentCell
from rollbench.core.user_code.loading import UserCode
from rollbench.results.policy_description import RECORDS, PolicyDescription, from_json, to_json

FORMAT_2 = {
    "PolicySpec": "algo spaces hidden torso memory normalizes acting",
    "TorsoSpec": "size features source eval_mode",
    "Memory": "cell width sequence_length",
    "NetworkSource": "file name bundle import_folder",
    "Spaces": "observations actions nest stacks mask_method",
    "Observations": "shape dtype categories start",
    "PackedObservations": "parts mask_parts",
    "Part": "path shape dtype kind scale categories starts height_axis",
    "DiscreteActions": "size start",
    "MultiDiscreteActions": "shape counts starts dtype",
    "BoxActions": "shape low high dtype",
    "NestedActions": "keys children",
}


def test_the_stored_records_and_their_fields_are_those_of_format_2():
    """Renaming or adding a field of one of these classes changes the file format."""
    stored = {name: " ".join(f.name for f in fields(record)) for name, record in RECORDS.items()}
    assert stored == FORMAT_2


def test_a_description_is_stored_under_the_formats_names_and_read_back():
    description = PolicyDescription(
        "ppo",
        Spaces(Observations((3,)), DiscreteActions(2)),
        (8, 8),
        EncoderSpec(10, 4, UserCode("net.py", "Net")),
        RecurrentCell("lstm", 8, 16),
    )
    stored = json.loads(text := to_json(description))
    records = stored, stored["torso"], stored["torso"]["source"], stored["memory"]
    assert [r["record"] for r in records] == ["PolicySpec", "TorsoSpec", "NetworkSource", "Memory"]
    assert from_json(text) == description


def test_a_file_cannot_name_any_other_class():
    with pytest.raises(KeyError):
        from_json('{"record": "UserCode", "file": "net.py", "name": "Net"}')
