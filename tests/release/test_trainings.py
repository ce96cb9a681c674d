"""A release's policies act as they did, and its checkpoints load whole and train on."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from rollbench import bench
from rollbench.bench.experiment import Experiment
from rollbench.config.settings import Settings
from rollbench.results import checkpoints
from tests.release.stored import losses, read

pytestmark = pytest.mark.parametrize("name", ["ppo", "sac", "custom"])


def arrays(file):
    with np.load(file) as stored:
        return dict(stored)


def test_the_policy_acts_as_it_did(release, name):
    policy = bench.load_policy(f"{name}/policy.npz", read(release / name)["config"]["network"])
    columns = arrays(f"{name}/actions.npz")
    expected = columns.pop("actions")
    assert len(np.unique(expected, axis=0)) > 1
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    actions = np.array([policy(row.get("obs", row)) for row in rows])
    np.testing.assert_allclose(actions, expected, atol=1e-5, strict=True)


def test_a_learner_takes_up_all_of_the_checkpoint(release, name):
    stored, checkpoint = arrays(f"{name}/checkpoint.npz"), checkpoints.load(release / name)
    counters = json.loads(json.dumps(asdict(checkpoint.counters)))
    assert losses(json.loads(str(stored["counters"])), counters) == []

    (job,) = Experiment(Settings.parse(read(release / name)["config"]), None).jobs
    learner = replace(job, checkpoint=checkpoint).build_learner()
    np.testing.assert_allclose(learner.weights().flat, stored["weights"], rtol=1e-5, atol=1e-6)
    state = learner.state()
    for key in stored.keys() - {"format_version", "counters", "weights"}:
        np.testing.assert_array_equal(state[key.removeprefix("learner.")], stored[key], key)


def test_training_goes_on_from_the_checkpoint(release, name):
    stored = read(release / name)
    budget = stored["samples"] + 256
    result = bench.train(**stored["config"] | {"max_steps": budget}, out=name, resume=True)
    before, after = stored["training"], read(release / name)["training"]
    assert result.status == "complete" and result.samples >= budget
    assert after["resumed_at"] == stored["samples"] and after["updates"] > before["updates"]
    assert losses(before["curve"], after["curve"][: len(before["curve"])]) == []
