"""The step times of made-up envs, for testing what is concluded from them without waiting."""

import numpy as np

from rollbench.actors.inspection.surveying import analyse


def life(steps, seed=0, reset=0.0, length=200, spread=0.0, ramp=0.0, slow=0, pause=0.0, every=0):
    """Seconds for each step and reset, and the steps that end episodes. A mean step takes 1 ms.

    With `ramp`, an episode's steps go from 1 − ramp to 1 + ramp. `every` below 0 pauses at random.
    """
    rng = np.random.default_rng(seed)
    lengths = np.ceil(length * rng.lognormal(-(spread**2) / 2, spread, steps // length * 3 + 9))
    ages = np.concatenate([np.linspace(-1, 1, int(each)) for each in lengths])[:steps]
    times = 1e-3 * (1 + ramp * ages) * rng.normal(1, 0.02, steps)
    times[:slow] *= 4
    if every > 0:
        times[every - 1 :: every] += pause
    elif every:
        times += pause * (rng.random(steps) < -1 / every)
    ends = lengths.cumsum().astype(int) - 1
    ends, resets = ends[ends < steps], np.zeros(steps)
    resets[ends] = reset
    return times, resets, ends


def survey_of(steps=5000, **habits):
    return analyse(*life(steps, **habits))
