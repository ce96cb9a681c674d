"""Runs the example simulators that do not use Gymnasium through rollbench's commands."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from rollbench.actors.inspection.describing import describe_env
from rollbench.actors.stepping import open_envs
from rollbench.actors.stepping.grid import Grid
from rollbench.bench import sweep, train
from rollbench.bench.commands.check.check import check
from rollbench.bench.commands.micro import micro
from rollbench.core.metrics.timers import PhaseTimer

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(params=["batched_simulator.py", "jax_simulator.py"])
def env(request):
    return f"{EXAMPLES / request.param}:PucksEnv"


def test_check_finds_nothing_wrong(env):
    checkup = check(env, env_kwargs={"episode_length": 2}, seconds=1e-9)
    assert (checkup.vectorization, checkup.findings) == ("native", [])
    assert checkup.cost.episodes >= 8


def test_episodes_end_rightly_and_no_transition_crosses_a_reset(env):
    environment = describe_env(env, {"episode_length": 25})
    grid = Grid(60, 8, environment.spaces.observations)
    actions = np.zeros((60, 8, 2), np.float32)
    actions[:, :4, 0] = 1  # these pucks slide off the table, and the others are truncated
    with closing(open_envs(environment, 8, PhaseTimer())) as envs:
        envs.reset(np.random.SeedSequence(0), grid)
        for step in range(60):
            envs.step(actions[step], grid, step)
    assert len(np.unique(grid.obs[0], axis=0)) == 8
    assert grid.terminated[:, :4].any(axis=0).all() and not grid.terminated[:, 4:].any()
    rollout = grid.pack(60, {"actions": actions})
    following = rollout.next_obs()
    np.testing.assert_allclose(following - rollout.obs, 0.1 * rollout.actions, atol=0.011)
    assert np.array_equal(rollout.terminated, np.abs(following).max(axis=1) > 1)
    assert list(rollout.segment_lengths()[-3:-1]) == [25, 25]


def test_training_learns_the_task(env):
    result = train(env, backend="serial", actors=1, max_steps=40_000, batch_size=1024,
                   eval_episodes=8, eval_every=10**6)  # fmt: skip
    assert result.evaluation.mean_return > 40  # of 50; standing still gives about 19


def test_sweep_and_micro_measure_it(env):
    sizes = {"actors": 2, "envs_per_actor": 8, "batch_size": 256}
    result = sweep(env, backend="serial", seconds=1e-9, repeats=1, **sizes)
    (point,) = result.points
    assert (point.status, result.config["vectorization"]) == ("ok", "native")
    assert point.ledger.used >= 5 * 256
    cases = micro(["env"], env=env, envs=8, seconds=1e-9, repeats=1).cases
    assert [(case.name, case.status) for case in cases] == [("single", "ok"), ("native × 8", "ok")]
