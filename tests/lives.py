"""Simulated step times of envs, for testing the survey's analysis without waiting."""

import numpy as np

from rollbench.actors.inspection.surveying import analyse


def life(steps, seed=0, reset=0.0, length=200, spread=0.0, ramp=0.0, slow=0, pause=0.0, every=0):
    """Return the seconds of each step and reset, and the indices of steps that end episodes.

    A step takes 1 ms on average. With `ramp`, step times go from 1 − ramp to 1 + ramp ms within an
    episode. A pause comes once in `every` steps, at random if `every` is negative.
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
