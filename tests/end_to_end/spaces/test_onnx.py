"""An exported policy, run by onnxruntime, acts as `load_policy` does."""

import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner

from rollbench.actors.envs.packing import packer
from rollbench.bench import load_policy
from rollbench.cli.main import cli
from rollbench.core.process.watchdog import Watchdog
from rollbench.results import store
from rollbench.results.policy_file import save_policy
from rollbench.runtime.learning import LearnerLoop
from rollbench.runtime.serial import in_this_process
from tests import fakes
from tests.end_to_end.habits import ordinary
from tests.end_to_end.habits.using import trained
from tests.end_to_end.spaces.envs import named
from tests.jobs import job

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
    store.save(fakes.train(config={"network": network}), tmp_path)
    done = export(tmp_path)
    if network:  # The refusal ends with the command to run.
        done = export(*shlex.split(done.stderr.splitlines()[-1])[2:])
    assert done.exit_code == 0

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


def exported(folder, *options):
    assert export(folder, *options).exit_code == 0
    return onnxruntime.InferenceSession(folder / "policy.onnx")


@pytest.mark.parametrize("mixed", [False, True])
def test_a_nested_action_has_an_output_for_each_part_in_its_own_units(mixed, tmp_path):
    trained("Nests", env_kwargs={"mixed": mixed}, out=tmp_path, learning_rate=0.03)
    session, policy = exported(tmp_path), load_policy(tmp_path / "policy.npz")
    observations = np.random.default_rng(0).uniform(-1, 1, (20, 2)).astype(np.float32)
    outputs = session.run(None, {"obs": observations})
    for row, obs in enumerate(observations):
        ours = {f"action{path}": value for path, value in leaves(policy(obs))}
        assert [each.name for each in session.get_outputs()] == list(ours) and len(ours) > 1
        for theirs, value in zip(outputs, ours.values(), strict=True):
            np.testing.assert_allclose(theirs[row], value, atol=1e-4, strict=True)


def leaves(action, path=""):
    if not isinstance(action, dict | tuple):
        return [(path, action)]
    children = action.items() if isinstance(action, dict) else enumerate(action)
    return [leaf for key, child in children for leaf in leaves(child, f"{path}.{key}")]


def test_a_float64_clock_keeps_its_precision(tmp_path):
    kwargs = {"centre": 1.8e9, "spread": 20, "dtype": "float64"}
    learns = {"max_steps": 2048, "batch_size": 128, "learning_rate": 0.01}
    trained(ordinary.named("Gauge"), env_kwargs=kwargs, out=tmp_path, **learns)
    (actions,) = exported(tmp_path).run(None, {"obs": 1.8e9 + np.array([[-15.0], [-6], [6], [15]])})
    assert actions.tolist() == [0, 0, 1, 1]


def test_a_policy_that_was_scored_sampling_is_exported_sampling(tmp_path):
    trained(ordinary.named("Penalties"), out=tmp_path)
    rows = {"obs": np.zeros((2000, 1), np.float32)}
    assert exported(tmp_path).run(None, rows)[0].mean() == pytest.approx(0.5, abs=0.1)
    assert len(set(exported(tmp_path, "--acting", "greedy").run(None, rows)[0])) == 1


@pytest.mark.parametrize("options", [{}, {"algo": "sac", "prefill": 32}])
def test_sampled_box_actions_have_the_policys_distribution(options, tmp_path):
    trained("Pendulum-v1", out=tmp_path, **options)
    obs = np.float32([1, 0, 0.5])
    policy = load_policy(tmp_path / "policy.npz", acting="sampled", seed=0)
    ours = np.array([policy(obs) for _ in range(4000)])
    (theirs,) = exported(tmp_path, "--acting=sampled").run(None, {"obs": np.tile(obs, (4000, 1))})
    assert ours.std() > 0.5
    assert (theirs.mean(), theirs.std()) == pytest.approx((ours.mean(), ours.std()), abs=0.15)


def test_it_replaces_nothing_but_a_model(tmp_path):
    assert "must end in .onnx" in export(tmp_path, "--out", tmp_path / "policy.npz").stderr
    assert "cannot read" in export(tmp_path).stderr
