"""Tests the service's limits on the size of a run."""

import json

import pytest

from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.server.limits import Limits
from tests.server.services import tiny

LIMITS = Limits(actors=16, envs=128, rows=4096, run_seconds=30)


def nested(levels):
    return {"flat": 1, "deep": json.loads("[0," * (levels - 1) + "{}" + "]" * (levels - 1))}


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_the_default_sweep_is_within_the_default_limits(algo):
    settings = Settings.parse({"env": "x", "algo": algo})
    Limits().check(settings)
    with pytest.raises(BadInput, match="40 seconds of measuring"):  # 3 points and the baseline
        Limits(run_seconds=39).check(settings)


@pytest.mark.parametrize(
    ("others", "name", "most", "more", "phrase"),
    [
        ({"envs_per_actor": 1}, "actors", [1, 16], [17, 1], "17 actors"),
        ({"actors": 2}, "envs_per_actor", 64, 65, "130 envs in all"),
        ({"vectorization": "async"}, "envs_per_actor", 16, 17, "17 env subprocesses"),
        ({}, "batch_size", 4096, 8192, "8,192 rows in a batch"),
        ({}, "rollout_length", 512, 513, "4,104 rows in a round"),
        ({"algo": "sac"}, "replay_capacity", 4096, 4097, "4,097 rows in the replay"),
        ({"actors": [1, 2], "repeats": 5}, "seconds", 3, 3.1, "31 seconds"),
        ({"repeats": 1000}, "seconds", 0.01, 1e308, "inf seconds"),
        ({}, "hidden", [4096], [4097], "4,097 units"),
        ({}, "hidden", [8] * 8, [8] * 9, "9 hidden layers"),
        ({}, "forecast", [8] * 128, [8] * 129, "129 forecasts"),
        ({"actors": range(1, 17)}, "envs_per_actor", range(1, 9), range(1, 10), "144 points"),
        ({}, "env_kwargs", nested(16), nested(17), "17 levels of nesting"),
        ({}, "label", "x" * 200, "x" * 201, "201 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_limit_admits_its_own_value_and_names_what_passes_it(others, name, most, more, phrase):
    LIMITS.check(tiny(**others, **{name: most}))
    with pytest.raises(BadInput, match=f"{phrase}.* is over this service's limit"):
        LIMITS.check(tiny(**others, **{name: more}))
