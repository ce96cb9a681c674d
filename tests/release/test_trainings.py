"""A release's policies act as they did, and its checkpoints load whole and train on."""

import json
from dataclasses import asdict, replace

import numpy as np

from rollbench import bench
from rollbench.bench.experiment import Experiment
from rollbench.config.settings import Settings
from rollbench.results import checkpoints
from rollbench.results.policy_file import read_policy
from tests.release.stored import for_releases_with, losses, read

pytestmark = for_releases_with(["ppo", "sac", "custom", "dqn", "raw", "recurrent", "own"])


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

    (job,) = Experiment(Settings.parse(read(release / name)["config"]), name, resume=True).jobs
    job = replace(job, checkpoint=checkpoint)
    learner = job.build_learner()
    weights, added = np.split(learner.weights().flat, [len(stored["weights"])])
    np.testing.assert_allclose(weights, stored["weights"], rtol=1e-5, atol=1e-6)
    assert not added.any()
    state = {f"learner.{key}": value for key, value in learner.state().items()}
    if checkpoint.table:
        state |= {f"table.{key}": value for key, value in job.build_replay().table.state().items()}
    for key in stored.keys() - {"format_version", "counters", "weights", "kinds", "scales"}:
        np.testing.assert_array_equal(state[key], stored[key], key)


def test_training_goes_on_from_the_checkpoint(release, name):
    stored = read(release / name)
    budget = stored["samples"] + 256
    result = bench.train(**stored["config"] | {"max_steps": budget}, out=name, resume=True)
    before, after = stored["training"], read(release / name)["training"]
    assert result.status == "complete" and result.samples >= budget
    assert after["resumed_at"] == stored["samples"] and after["updates"] > before["updates"]
    assert losses(before["curve"], after["curve"][: len(before["curve"])]) == []


def test_a_resumed_run_reads_observations_as_its_checkpoint_did(release, name):
    config, policy = read(release / name)["config"], f"{name}/policy.npz"
    before = read_policy(policy, config["network"]).spec
    for more in (256, 512):  # the second goes on from a checkpoint of today's format
        bench.train(**config | {"max_steps": 4224 + more}, out=name, resume=True)
        after = read_policy(policy, config["network"]).spec
        assert (after.clips, after.spaces) == (before.clips, before.spaces)
