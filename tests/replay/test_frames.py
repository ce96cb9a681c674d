"""Each frame of a stack is sent and stored once, and every observation comes back as it was."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation

from rollbench.actors.envs.gym_spaces import describe
from rollbench.core.data import frames
from rollbench.core.data.rollout import Rollout
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.transitions import TransitionRing, transition_bytes
from rollbench.runtime.calls.encoding import decode, encode_for_any_host

FRAME = 84 * 84


class Noise(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, shape=(84, 84)):
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        frame = self.np_random.integers(0, 256, self.observation_space.shape, np.uint8)
        return frame, 0.0, False, False, {}


def spaces_of(env):
    return describe(env.observation_space, env.action_space, seen=env.reset(seed=0)[0])


def rollouts(env, count, length=16):
    """Yield consecutive rollouts of the env, in which each reward is the row's number."""
    obs = [env.reset(seed=0)[0].ravel()]
    for start in range(0, count * length, length):
        obs = [obs[-1], *(env.step(0)[0].ravel() for _ in range(length))]
        rows, rewards = np.array(obs), np.arange(start, start + length, dtype=np.float32)
        last, never = np.arange(length) == length - 1, np.zeros(length, bool)
        yield Rollout(rows[:-1], np.zeros((length, 1), int), rewards, never, last, rows[-1:])


def whole(cut):
    """Write cut observations into rows that are not adjacent, as the learner's are."""
    out = np.zeros((*cut.shape[:-1], 2, 4 * FRAME), np.uint8)[..., 0, :]
    frames.write(cut, out)
    return out


def table(spaces, capacity):
    return TransitionRing(spaces, capacity, Prioritization(), np.random.default_rng(0))


@pytest.mark.parametrize("padding", ["reset", "zero"])
def test_a_stack_is_told_from_an_image_with_channels(padding):
    assert spaces_of(FrameStackObservation(Noise(), 4, padding_type=padding)).stacks == (0,)
    assert not spaces_of(Noise((4, 84, 84))).stacks


def test_a_pickled_rollout_holds_each_frame_once():
    env = FrameStackObservation(Noise(), 4)
    spaces, (_, rollout) = spaces_of(env), rollouts(env, 2)
    cut = frames.cut_rollout(rollout, frames.frame_spans(spaces), {})
    sent, _ = encode_for_any_host(cut, 2**30)
    assert (16 + 4) * FRAME < len(sent) < (16 + 5) * FRAME
    received = decode(sent)
    assert np.array_equal(whole(received.obs), rollout.obs)
    assert np.array_equal(whole(received.last_obs), rollout.last_obs)


def test_100_000_atari_transitions_take_under_a_gigabyte_as_the_memory_check_says():
    env = FrameStackObservation(Noise(), 4)
    spaces, capacity = spaces_of(env), 1000
    table(spaces, capacity).insert(next(rollouts(env, 1)))  # compiles the sum tree
    tracemalloc.start()
    held = table(spaces, capacity)
    for rollout in rollouts(env, 3 * capacity // 16):
        held.insert(rollout)
    del rollout
    each = tracemalloc.get_traced_memory()[0] / capacity
    tracemalloc.stop()
    assert 100_000 * each < 0.8e9
    assert each == pytest.approx(transition_bytes(spaces), rel=0.05)


@pytest.mark.parametrize("stacked", [True, False])
def test_a_table_and_its_restored_copy_give_back_each_observation(stacked):
    """Observations also survive when a multi-channel image was mistaken for a frame stack."""
    env = FrameStackObservation(Noise(), 4)
    spaces = spaces_of(env)
    inserted = list(rollouts(env if stacked else Noise((4, 84, 84)), 5))
    first, restored = table(spaces, 50), table(spaces, 50)
    for rollout in inserted:
        first.insert(rollout)
    restored.restore(first.state())
    obs = np.concatenate([each.obs for each in inserted] + [inserted[-1].last_obs])
    for each in (first, restored):
        batch = each.draw(2, 100)[1]
        rows = batch.rewards.astype(int)
        assert set(rows.flat) == set(range(30, 80))
        assert np.array_equal(whole(batch.obs), obs[rows])
        assert np.array_equal(whole(batch.next_obs), obs[rows + 1])
