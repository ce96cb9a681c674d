"""Windows in made-up streams of steps, whose true rate is known."""

import numpy as np
import pytest

from rollbench.bench.measuring.counts import Counts
from rollbench.bench.measuring.cycles import choose


def measured(pause_after, learned=None, has_torch=False, episode=50, threads=1):
    """Each step takes 10 ms, and then whatever `pause_after(step)` says."""
    rows, now, step = [], 100.0, 0
    while True:
        step += 1
        rows += [(now + n * 1e-4, 1, step % episode == 0, 0.01, 0, 1) for n in range(threads)]
        now += 0.01 + pause_after(step)
        if step % 25 == 0:
            seen = 100 + learned if learned is not None and now > 100 + learned else None
            owners = np.arange(len(rows)) % threads
            choice = choose(Counts(np.array(rows), owners, seen, has_torch), 2)
            if choice and (not choice.doubts or now > 160):
                return choice.span.steps / choice.span.seconds, choice


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("rollout, update", [(30, 0.1), (100, 3), (1000, 2), (1, 0.02)])
def test_it_spans_whole_cycles(rollout, update, threads):
    learned = rollout / 100 + 0.001
    rate, choice = measured(lambda n: update * (n % rollout == 0), learned, True, threads=threads)
    assert rate == pytest.approx(threads * rollout / (rollout / 100 + update), rel=0.01)
    assert (choice.doubts, choice.span.envs) == ([], threads)
    assert choice.span.step_share + choice.span.paused_share == pytest.approx(1, abs=0.02)


def test_a_first_update_that_compiles_is_start_up():
    rate, _ = measured(lambda step: 20 if step == 100 else 0.5 * (step % 100 == 0))
    assert rate == pytest.approx(100 / 1.5)


@pytest.mark.parametrize("learned", [None, 3.0])
def test_a_pre_fill_is_start_up(learned):
    rate, _ = measured(lambda step: 0.03 * (step > 300), learned, bool(learned))
    assert rate == pytest.approx(25, rel=0.02)


def test_what_it_could_not_see_is_said():
    _, choice = measured(lambda step: 0, has_torch=True, episode=10**6)
    assert ["no learning" in choice.doubts[0], "fewer episodes" in choice.doubts[1]] == [True, True]
