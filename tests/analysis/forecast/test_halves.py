"""The forecast credits an actor for stepping half of its envs while the other half is served."""

from dataclasses import replace

import pytest

from rollbench.analysis.forecast.serving import Server

# Every call takes 8 ms, and a request is for 4 samples.
HALVED = Server(0.008, 0, 0, samples=4, queueing=0, cores=1, on_gpu=True, parts=2)


@pytest.mark.parametrize(("env_ms", "wait_ms"), [(5, 0), (2, 0), (1, 4), (0, 8)])
def test_an_actor_waits_only_for_the_part_of_a_call_that_outlasts_the_other_half(env_ms, wait_ms):
    assert 8 * HALVED.serve(3, env_ms / 1000).wait == pytest.approx(wait_ms / 1000)


def test_without_halves_it_waits_for_the_whole_call():
    assert 8 * replace(HALVED, parts=1, samples=8).serve(3, 0.005).wait == pytest.approx(0.008)
