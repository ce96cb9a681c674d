"""Packed observations and masks, from an env's step to a rollout."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from rollbench.actors.envs.packing import Packer, entry, final_mask
from rollbench.actors.inspection.describing import describe_env
from rollbench.core.errors import RunFailed
from tests.end_to_end.spaces.envs import named
from tests.jobs import job


def collected(env, **options):
    planned = job(env, rollout_length=16, **options)
    with closing(planned.build_collector(0)) as collector:
        return planned.collector.environment.spaces.observations, collector.collect().rollout


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Kitchen", {"vectorization": "sync"}),
        ("Kitchen", {"vectorization": "async"}),
        *[("kitchens", {"env_kwargs": {"mode": m}}) for m in ("NextStep", "SameStep", "Disabled")],
    ],
)
def test_every_leaf_keeps_its_dtype_and_its_step_and_no_action_is_illegal(env, options):
    space, rollout = collected(named(env), **options)
    assert space.nbytes < 9 * 9 + 8 + 16 + 5 + 16  # the leaves, the mask and their alignment
    time = np.concatenate([np.arange(length) for length in rollout.segment_lengths()])
    assert len(time) >= 24 and time.max() == 2
    for obs, expected in ((rollout.obs, time), (rollout.next_obs(), time + 1)):
        leaves = dict(zip((part.name for part in space.parts), space.split(obs), strict=True))
        assert leaves["camera"].dtype == np.uint8
        assert (200 + expected == leaves["camera"].T).all()
        assert (expected - 1 == leaves["arm.0"].T).all()
        assert (expected + 1e-12 == leaves["arm.1"].T).all()  # float32 would lose this
    assert set(rollout.actions[:, 1]) == {0, 1}
    np.testing.assert_allclose(
        rollout.extras["log_probs"], np.log(0.5), rtol=1e-6
    )  # one choice is forced


@pytest.mark.parametrize(("at", "place"), [(2, "env 0, step 2"), (3, "an episode's end")])
def test_a_nan_in_a_leaf_names_the_leaf(at, place):
    with pytest.raises(RunFailed, match=rf"actor 0, {place}.*observation's arm\.1 is NaN"):
        collected(named("Kitchen"), env_kwargs={"nan_at": at})


def test_an_observation_that_does_not_fit_its_space_names_the_leaf():
    pack = Packer(job(named("Kitchen")).collector.environment.spaces.observations)
    camera = np.zeros((9, 9, 1))
    for obs in ({"camera": camera, "arm": (0,)}, {"camera": camera, "arm": (0, 1.0)}):
        with pytest.raises(RunFailed, match=r"arm\.1 (is missing|has the shape)"):
            pack(obs, {})


def test_taxi_never_takes_an_action_that_its_info_forbids():
    name = next(name for name in gym.registry if name.startswith("Taxi-"))
    space, rollout = collected(name)
    taxi, states = gym.make(name).unwrapped, space.split(rollout.obs)[0].ravel()
    assert all(taxi.action_mask(s)[a] for s, a in zip(states, rollout.actions[:, 0], strict=True))


def test_a_final_observation_keeps_its_mask_under_same_step_autoreset():
    name = next(name for name in gym.registry if name.startswith("Taxi-"))
    space = describe_env(name, {}).spaces
    make = partial(gym.make, name, max_episode_steps=1)
    envs = gym.vector.SyncVectorEnv([make] * 3, autoreset_mode="SameStep")
    envs.reset(seed=0)
    info, pack = envs.step(np.zeros(3, int))[-1], Packer(space.observations)
    rows = (pack(entry(info["final_obs"], i), final_mask(info, i)).copy() for i in range(3))
    final = np.array(list(rows))
    states = space.observations.split(final)[0].ravel()
    assert space.masks(final).tolist() == [
        list(make().unwrapped.action_mask(s) != 0) for s in states
    ]
