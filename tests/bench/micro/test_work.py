"""The timing loop, and the stepping of envs, on a fake clock."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from rollbench.actors.envs.source import EnvSource
from rollbench.actors.inspection.describing import describe_env
from rollbench.bench.micro import summary
from rollbench.bench.micro.stepping import Stepping, random_actions
from rollbench.bench.micro.work import Calls
from rollbench.results.micro import Case
from tests.bench.micro import planted


class Scripted(Calls):
    """Calls that take the given times, and then 1 second each. `count` takes an untimed 0.5."""

    def __init__(self, *first):
        super().__init__()
        self.clock = planted.Clock()
        self._first = list(first)

    def call(self):
        self.clock.now += self._first.pop(0) if self._first else 1
        self.parts["all"] += 1

    def count(self):
        self.clock.now += 0.5
        return 10


def test_a_window_leaves_out_warm_up_and_the_time_between_calls():
    work = Scripted(300, 20)
    window = work.window(9)
    assert (window.calls, window.seconds, window.items, window.per_second) == (7, 7, 70, 10)
    assert window.parts == {"all": 7}
    work.window(9)
    assert work.facts.first_call_seconds == 300


def test_a_short_window_still_holds_three_calls():
    assert Scripted().window(0.001).calls == 3


def test_a_case_pools_the_calls_of_its_repeats():
    work, case = Scripted(1, 1, 2, 2, 2, 1, 1, 4, 4, 16), Case(suite="s", name="n", unit="u")
    for _ in range(2):
        summary.add_window(case, work.window(0.001), work)
    assert case.per_second.values == [5, 1.25]
    spread = case.call_seconds
    assert (spread.least, spread.median, spread.mean, spread.greatest) == (2, 3, 5, 16)
    summary.fail(case, "broke")
    assert (case.per_second, len(case.repeats)) == (None, 2)


class OnFakeClock(Stepping):
    clock = planted.CLOCK


def stepping(kind, envs):
    class Source(EnvSource):
        def make(self, index):
            return kind()

    plain = describe_env(f"{planted.__file__}:Plain", {})
    environment = replace(plain, source=Source(**vars(plain.source)))
    return closing(OnFakeClock(environment, envs, np.random.SeedSequence(0)))


def test_resets_and_the_first_step_are_timed_apart():
    with stepping(planted.Costly, 2) as work:
        window = work.window(1000)
    assert window.per_second == 1
    assert window.items == 2 * window.calls > 16
    assert set(work.durations) == {2}
    facts = work.facts
    assert (facts.first_reset_seconds, facts.first_call_seconds) == (100, 202)
    assert facts.reset_seconds == 50


def test_the_clock_waits_for_an_array_that_is_computed_later():
    with stepping(lambda: planted.Lazy(episode_length=1000), 1) as work:
        work.window(30)
    assert set(work.durations) == {7}


def test_autoreset_filler_steps_are_not_counted():
    environment = describe_env("CartPole-v1", {"max_episode_steps": 4}, "native")
    with closing(Stepping(environment, 3, np.random.SeedSequence(0), steps=10)) as work:
        work.call()
        assert work.count() == 3 * 8


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_random_actions_vary_and_stay_in_the_space(env):
    environment = describe_env(env, {})
    space = environment.source.make().action_space
    actions = np.concatenate(random_actions(environment.spaces, 2, np.random.default_rng(0)))
    assert all(space.contains(action) for action in actions)
    assert abs(actions.mean() - (0.5 if env == "CartPole-v1" else 0)) < 0.15 < actions.std()
