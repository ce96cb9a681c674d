"""Predicts whether a window of env steps is typical of the env's long-run cost.

All env copies start together, so they also reset, slow down and pause together. A short window can
miss those costs or hold too many of them, and the survey tells where they fall. In this module, a
position is the number of steps that each copy has taken since it was made.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rollbench.core.metrics.survey import Recurring, Survey

Curve = NDArray[np.float64]

TOLERANCE = 0.05
"""A window is typical if its env time per step is within this share of the long run's."""

_SLIGHT = 0.02
"""Resets or pauses are ignored if their unevenness is below this share of their cycle's time."""
_LEAST_SEEN = 0.9
"""The share of a cycle of resets or pauses that a window must cover."""
_CHANCE = 0.03
"""The relative standard deviation that random resets and pauses may add to a window's env time."""
_CYCLES = 32
"""The cycles of resets or pauses that are modelled. After that, one more or less is negligible."""


@dataclass(frozen=True)
class Coverage:
    """A model of the expected time of each step in an env's life, built from the survey."""

    sample_seconds: float
    """The env's mean time for one step in the long run."""
    reset_share: float
    """The share of that time which goes into resets."""
    surplus: Curve
    """The expected time up to each position, minus the time of as many long-run steps."""
    settled: int
    """The position at which the env's slow start is over."""
    cycle: float
    """The steps after which both resets and pauses have occurred once, or 0 if they are slight."""
    least_samples: float
    """The samples, over all copies, that it takes for random resets and pauses to average out."""
    batched: int
    """The number of copies that may be advanced within the time of one step."""

    @classmethod
    def of(cls, survey: Survey, in_lock_step: int = 1, batched: int = 1) -> "Coverage":
        """Build a model of an env's step times from the timings of one copy stepped alone.

        `in_lock_step` is the number of copies that step at once, and that must all wait when any
        one of them resets or pauses.
        """
        resets, pauses, step = survey.resets, survey.pauses, survey.step_seconds
        slow = np.full(survey.slow_steps, survey.slow_seconds / max(1, survey.slow_steps))
        excesses, long_run, cycle, reset_seconds = [slow], step, 0.0, 0.0
        for each in filter(None, (resets, pauses)):
            rate = float(_any(1 / each.mean_gap, 1 if each.regular else in_lock_step))
            long_run += each.seconds * rate
            if each is pauses and not each.regular:  # Random pauses do not hit all copies at once.
                continue
            chances = _chances(each)
            excess = each.seconds * (_any(chances, 1 if each.regular else in_lock_step) - rate)
            if each is resets:
                reset_seconds = each.seconds * rate
                excess += step * (_ageing(each, survey.by_age, chances) - 1)
            excesses.append(excess)
            if np.ptp(excess.cumsum()) > _SLIGHT * step * each.mean_gap:
                cycle = max(cycle, each.mean_gap)
        length = max(map(len, excesses))
        surplus = sum((np.pad(each, (1, length - len(each))) for each in excesses), np.zeros(1))
        irregular = [each for each in (resets, pauses) if each and not each.regular]
        variance = sum(_variance_per_step(each) for each in irregular)
        return cls(
            sample_seconds=long_run,
            reset_share=reset_seconds / long_run,
            surplus=surplus.cumsum(),
            settled=survey.slow_steps,
            cycle=cycle,
            least_samples=variance / (_CHANCE * survey.sample_seconds) ** 2,
            batched=batched,
        )

    def seconds(self, start: float, end: float) -> float:
        """Return the time that one env copy is expected to take between two positions."""
        before, after = (self.surplus[min(round(at), len(self.surplus) - 1)] for at in (start, end))
        return float(after - before + (end - start) * self.sample_seconds)

    def relative_cost(self, start: float, end: float) -> float:
        """Return the expected time per step between two positions, relative to the long run.

        It is 1 for a typical interval, and below 1 for an interval that misses the resets.
        """
        return max(0.01, self.seconds(start, end) / ((end - start) * self.sample_seconds))

    def cost_seen(self, start: float, end: float, measured: float) -> float:
        """Return the relative cost of an interval, given the `measured` env time per sample in it.

        The result exceeds 1 only as far as the interval really was slow. The survey may have seen a
        slow start that later envs do not have, as when a process compiles only once.
        """
        slowness = measured * self.batched / self.sample_seconds
        return min(self.relative_cost(start, end), max(1.0, slowness))

    def spanned(self, start: float, end: float) -> bool:
        """Return whether an interval is past the slow start, covers a cycle, and has a typical
        cost.
        """
        whole = start >= self.settled and end - start >= _LEAST_SEEN * self.cycle
        return whole and abs(self.relative_cost(start, end) - 1) <= TOLERANCE


def _any(chance: float | Curve, copies: int) -> Curve:
    """Return the probability that an event of this chance happens in at least one of the copies."""
    return np.asarray(1 - (1 - np.clip(chance, 0, 1)) ** copies)


def _variance_per_step(cost: Recurring) -> float:
    """Return the variance that a random delay adds per step, modelled as a renewal process.

    If only one gap between delays was seen, the delay is assumed to be a Poisson process.
    """
    spread = float(np.var(cost.gaps)) / cost.mean_gap**2 if len(cost.gaps) > 1 else 1.0
    return cost.seconds**2 * spread / cost.mean_gap


def _gap_chances(cost: Recurring) -> Curve:
    """Return the probability of each number of steps between two delays, indexed from 0.

    Irregular gaps are only a sample, so each observed gap is smoothed over its neighbours.
    """
    if cost.regular or len(cost.gaps) == 1:
        return np.bincount([round(cost.mean_gap)]).astype(float)
    chances = np.zeros(2 * max(cost.gaps))
    for gap in cost.gaps:
        reach = min(gap // 2, round(float(np.std(cost.gaps)) / 2))
        chances[gap - reach : gap + reach + 1] += 1 / (2 * reach + 1) / len(cost.gaps)
    return chances


def _chances(cost: Recurring) -> Curve:
    """Return the probability that the delay occurs at each step of a new env.

    The n-th delay comes after n gaps, so its position follows the n-fold convolution of the gaps.
    """
    gaps, length = _gap_chances(cost), _CYCLES * round(cost.mean_gap)
    nth = np.bincount([cost.first]).astype(float) if cost.regular else gaps
    chances = np.zeros(length + 1)
    while (nth := nth[: length + 1]).sum() > 1e-4:
        chances[: len(nth)] += nth
        nth = _convolved(nth, gaps)
    return chances[1:]


def _ageing(resets: Recurring, by_age: list[float], ends: Curve) -> Curve:
    """Return the expected relative cost of each step of a new env whose cost varies within
    episodes.

    `ends` is the probability that an episode ends at each step.
    """
    if len(by_age) == 1:
        return np.ones(len(ends))
    alive = 1 - _gap_chances(resets).cumsum()  # The chance that an episode lasts to each age.
    part = np.minimum(np.arange(len(alive)) * len(by_age) // max(resets.gaps), len(by_age) - 1)
    cost = alive * np.array(by_age)[part]
    return _convolved(np.append(1, ends), cost * alive.sum() / cost.sum())[: len(ends)]


def _convolved(first: Curve, second: Curve) -> Curve:
    length = len(first) + len(second) - 1
    size = 1 << length.bit_length()
    return np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size), size)[:length]
