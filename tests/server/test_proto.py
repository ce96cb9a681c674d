"""Tests that runs.proto matches its generated stubs and the settings and result models."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Literal, get_args

import pytest

from rollbench.algorithms.registry import ALGORITHMS
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput
from rollbench.results.sweep import Bottleneck, Point
from rollbench.server import wire
from rollbench.server.run_store import State
from rollbench.v1 import runs_pb2 as pb
from tests.needs import program

PROTO = Path(__file__).parents[2] / "proto"


def through_the_wire(settings, **dump):
    sent = wire.settings_message(settings.model_dump(mode="json", **dump)).SerializeToString()
    return wire.settings_from(pb.Settings.FromString(sent))


def test_the_committed_stubs_are_current(tmp_path):
    variables = os.environ | {"PYTHON": sys.executable}
    subprocess.run([PROTO / "generate.sh", tmp_path], env=variables, check=True)
    fresh = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert len(fresh) == 4
    for file in fresh:
        committed = PROTO / file.relative_to(tmp_path)
        assert committed.read_text() == file.read_text(), "run proto/generate.sh"


def test_buf_lint_passes(tmp_path):
    variables = os.environ | {"BUF_CACHE_DIR": str(tmp_path)}
    subprocess.run([program("buf"), "lint"], cwd=PROTO, env=variables, check=True)


def test_the_message_has_a_field_for_each_setting_and_no_other():
    assert set(pb.Settings.DESCRIPTOR.fields_by_name) == {*Settings.model_fields, "algo_file"}
    assert set(pb.TuneSettings.DESCRIPTOR.fields_by_name) == set(TuneSettings.model_fields)


def test_each_single_number_or_switch_can_tell_zero_from_not_given():
    fields = [each for each in pb.Settings.DESCRIPTOR.fields if not each.is_repeated]
    assert [each.name for each in fields if not (each.has_presence or each.enum_type)] == ["env"]


def test_each_enum_has_its_models_choices():
    choices = {
        field.enum_type: Settings.model_fields[field.name].annotation
        for field in pb.Settings.DESCRIPTOR.fields
        if field.enum_type
    }
    choices[pb.Algo.DESCRIPTOR] = Literal[tuple(ALGORITHMS)]
    choices[pb.RunState.DESCRIPTOR] = State
    choices[pb.Bottleneck.DESCRIPTOR] = Literal[Bottleneck, "shards"]
    choices[pb.PointStatus.DESCRIPTOR] = Point.model_fields["status"].annotation
    for enum, literal in choices.items():
        words = {wire.word(enum, value.number) for value in enum.values}
        literal = get_args(literal)[0] if type(None) in get_args(literal) else literal
        assert words == {"unspecified", *get_args(literal)}


@pytest.mark.parametrize("algo", [*ALGORITHMS, "mine.py:A2C"])
def test_every_default_crosses_the_wire(algo):
    settings = Settings.parse({"env": "x", "algo": algo})
    assert through_the_wire(settings) == settings


def test_zero_false_and_whole_numbers_keep_their_meaning():
    given = {"max_policy_lag": 0, "gamma": 0, "baseline": False, "target_return": 0}
    given |= {"max_steps": 10**12, "env_kwargs": {"size": 8, "scale": 8.0}}
    settings = Settings.parse({"env": "x", **given})
    arrived = through_the_wire(settings, exclude_unset=True)
    assert arrived == settings
    assert list(map(type, arrived.env_kwargs.values())) == [int, float]


def test_a_number_too_large_for_its_field_is_named():
    with pytest.raises(BadInput, match="--seed cannot be sent"):
        through_the_wire(Settings.parse({"env": "x", "seed": 2**64}))
