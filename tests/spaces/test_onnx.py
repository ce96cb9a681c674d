"""An exported policy, run by onnxruntime, acts as `load_policy` does."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner

from rollbench.actors.envs.packing import packer
from rollbench.bench import load_policy
from rollbench.cli.main import cli
from rollbench.core.watchdog import Watchdog
from rollbench.results.policy_file import save_policy
from rollbench.runtime.learning import LearnerLoop
from rollbench.runtime.serial import in_this_process
from tests.jobs import job
from tests.spaces.envs import named

pytestmark = pytest.mark.slow

NETWORKS = Path(__file__).with_name("networks.py")


def export(*words):
    return CliRunner().invoke(cli, ["export", *map(str, words)])


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Pendulum-v1", {"recurrent": "lstm", "network": f"{NETWORKS}:batch_norm"}),
        ("Pendulum-v1", {"algo": "sac", "prefill": 64}),
        (named("Kitchen"), {}),
        (named("Masked"), {"algo": "dqn", "prefill": 64, "env_kwargs": {"in_info": True}}),
    ],
)
def test_it_takes_the_same_actions(env, options, tmp_path):
    planned, network = (
        job(env, batch_size=64, learning_rate=0.03, **options),
        options.get("network"),
    )
    spec = planned.collector.policy
    space = spec.spaces.observations
    with in_this_process(planned, Watchdog(60)) as (run, _):
        weights = LearnerLoop(run).update()[2].weights
    with (tmp_path / "policy.npz").open("wb") as file:
        save_policy(file, spec, weights)
    assert export(tmp_path, *["--network", network] * bool(network)).exit_code == 0

    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    names = [each.name for each in session.get_inputs()]
    policy, actions = load_policy(tmp_path / "policy.npz", network), set()
    game, over = planned.collector.environment.source.make(0), True
    for step in range(60):
        if over or step == 30:
            obs, info = game.reset(seed=step)
            policy.reset()
            state = [np.zeros((3, spec.memory.state_size), np.float32)] if spec.memory else []
        values = space.split(packer(space)(obs, info)[None].repeat(3, axis=0))
        inputs = [v.reshape(3, *p.shape) for v, p in zip(values, space.parts, strict=True)] + state
        theirs, *state = session.run(None, dict(zip(names, inputs, strict=True)))
        ours = policy(obs, info)
        np.testing.assert_allclose(theirs, [ours] * 3, atol=1e-4)
        actions.add(str(ours))
        obs, _, terminated, truncated, info = game.step(ours)
        over = terminated or truncated
    assert len(actions) > 1


def test_it_replaces_nothing_but_a_model(tmp_path):
    assert "must end in .onnx" in export(tmp_path, "--out", tmp_path / "policy.npz").stderr
    assert "cannot read" in export(tmp_path).stderr
