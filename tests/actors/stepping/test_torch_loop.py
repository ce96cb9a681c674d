"""Rollouts of torch simulators on their own device."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch

from rollbench.actors.envs.on_torch import TorchEnvs
from rollbench.actors.inspection.describing import describe_env
from rollbench.actors.stepping.torch_loop import TorchLoop
from rollbench.bench.commands.check.check import check
from rollbench.core.errors import BadInput, Misfit
from tests.actors.stepping.rollouts import assert_same, collected
from tests.actors.stepping.torch_envs import LIMIT, STRIDE, IsaacLike
from tests.jobs import job

ENVS = "tests.actors.stepping.torch_envs"
APIS = [f"{ENVS}:{name}" for name in ("IsaacLike", "ManiSkillLike", "RslRlLike")]


@pytest.mark.parametrize("env", APIS)
def test_a_rollout_on_the_device_equals_the_one_taken_step_by_step(env):
    on_device, space = collected(env)
    assert_same(on_device, collected(env, on_device=False)[0], space)


@pytest.mark.parametrize("env", APIS)
def test_every_transition_is_true_and_the_policy_sees_only_its_own_group(env):
    (hand_off,), space = collected(env, rollouts=1, envs=40, batch_size=960)
    rollout = hand_off.rollout
    (place,), (following,) = space.split(rollout.obs), space.split(rollout.next_obs())
    np.testing.assert_allclose(following - place, STRIDE * rollout.actions.clip(-1, 1), atol=1e-5)
    np.testing.assert_allclose(rollout.rewards, -np.linalg.norm(following, axis=1), atol=1e-5)
    assert np.array_equal(rollout.terminated, following[:, 0] > 2.5) and any(rollout.terminated)
    assert rollout.segment_lengths().max() == LIMIT


def test_no_step_reads_a_value_from_the_device():
    """A tensor on the meta device has no values, so reading one raises."""
    planned = job(APIS[0], envs=4, rollout_length=6)
    spec, environment = planned.collector.policy, planned.collector.environment
    loop = TorchLoop(TorchEnvs(IsaacLike(4, "meta")), environment, spec)
    first_obs = np.zeros((4, *spec.spaces.observations.shape), np.uint8)
    recorded, _ = loop.queue(spec.build(6, 4), range(6), first_obs)
    assert {(each.device.type, each.shape[:2]) for each in recorded} == {("meta", (6, 4))}


def test_a_wrapper_gets_the_tensors_and_the_rollout_stays_on_the_device():
    planned = job(APIS[0], rollout_length=4)
    source = planned.collector.environment.source
    wrapped = source.resolve(source.name, {}, [f"{ENVS}:DoubledRewards"])
    environment = replace(planned.collector.environment, source=wrapped)
    planned = replace(planned, collector=replace(planned.collector, environment=environment))
    with closing(planned.build_collector(0)) as collector:
        rollout = collector.collect().rollout
    (following,) = environment.spaces.observations.split(rollout.next_obs())
    np.testing.assert_allclose(rollout.rewards, -2 * np.linalg.norm(following, axis=1), atol=1e-5)


def test_a_vector_env_that_wants_numpy_actions_still_gets_them():
    assert describe_env(f"{ENVS}:TakesNumpy", {}).library is None
    assert len(collected(f"{ENVS}:TakesNumpy", on_device=False)[0][0].rollout) == 120


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("NeverResets", "does not reset a copy whose episode has ended"),
        ("RewardElsewhere", "batch of rewards is a tensor on meta, but the env's `device` is cpu"),
    ],
)
def test_a_faulty_simulator_is_refused_with_the_cause(name, cause):
    with pytest.raises(BadInput, match=cause):
        describe_env(f"{ENVS}:{name}", {})


def test_a_wrong_shape_in_mid_rollout_is_named():
    with pytest.raises(Misfit, match=r"observation's policy has the shape \(5, 1\)"):
        collected(f"{ENVS}:LosesAColumn")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(BadInput, match="--env-device cuda needs an NVIDIA GPU"):
        check(APIS[0], env_device="cuda")
