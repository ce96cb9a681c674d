"""`check` measures an env's cost exactly. The env and `check` share a fake clock."""

import gymnasium as gym
import numpy as np
import pytest

from rollbench.actors.inspection import watching
from rollbench.bench import render
from rollbench.bench.commands.check import inspected_play
from rollbench.bench.commands.check.check import check


class FakeTime:
    """Replaces the `time` module. Its clock moves only when the env adds to `now`."""

    now = 0.0

    def perf_counter(self):
        return self.now


class Costly(gym.Env):
    """An episode has five steps of 2 ms. The first `pauses` episodes end with a pause of 0.8 s."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, time, reset_seconds, pauses):
        self.time, self.reset_seconds, self.pauses = time, reset_seconds, pauses

    def reset(self, *, seed=None, options=None):
        self.time.now += self.reset_seconds
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        self.time.now += 0.002
        if self.age == 5 and self.pauses:
            self.pauses -= 1
            self.time.now += 0.8
        return np.zeros(1, np.float32), 0.0, self.age == 5, False, {}


@pytest.fixture
def checked(monkeypatch):
    """Return a function that checks `Costly`. A registered id is checked in this process."""
    time = FakeTime()
    for module in (inspected_play, watching):
        monkeypatch.setattr(module, "time", time)

    def checked(reset_seconds=0.0, pauses=0):
        spec = gym.envs.registration.EnvSpec(
            "Costly-v0", lambda: Costly(time, reset_seconds, pauses)
        )
        monkeypatch.setitem(gym.registry, spec.id, spec)
        return check(spec.id, seconds=0.4)

    return checked


def test_resets_count_in_the_rate_but_not_in_the_step_time(checked):
    cost = checked(reset_seconds=0.06).cost
    assert (cost.step, cost.reset) == pytest.approx((0.002, 0.06))
    assert cost.samples_per_second == pytest.approx(5 / (5 * 0.002 + 0.06))


def test_a_pause_that_comes_once_is_start_up_and_is_left_out_of_the_rate(checked):
    checkup = checked(pauses=1)
    assert (checkup.cost.start_up, checkup.cost.samples_per_second) == pytest.approx((0.802, 500))
    assert "counts as start-up" in " ".join(render(checkup).split())


def test_a_pause_that_recurs_counts_in_the_rate(checked):
    cost = checked(pauses=10**6).cost
    assert cost.start_up is None
    assert cost.samples_per_second == pytest.approx(5 / (5 * 0.002 + 0.8), rel=0.1)
