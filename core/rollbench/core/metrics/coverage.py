"""Whether a stretch of the envs' steps costs what their steps do in the long run.

All envs start together, so they reset, slow down and pause together too, and a short window can
miss that or hold too much of it. The survey says where it falls. Positions count steps per env.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rollbench.core.metrics.survey import Recurring, Survey

Curve = NDArray[np.float64]

TOLERANCE = 0.05
"""How far the env's time in a window may be from the long run's, for it to count as measured."""

_SLIGHT = 0.02  # of a cycle's time
_LEAST_SEEN = 0.9  # of a cycle
_CHANCE = 0.03  # the standard deviation of the env's time in a window, from irregular costs
_CYCLES = 32  # of resets or pauses, after which one more or less does not matter


@dataclass(frozen=True)
class Coverage:
    sample_seconds: float  # the env's time for a step in the long run
    reset_share: float  # of that
    surplus: Curve  # the time up to each position, less that many long-run steps
    settled: int  # the position at which the slow start is over
    cycle: float  # the steps in which resets and pauses have come round once
    least_samples: float  # over all envs, for irregular resets and pauses to average out
    batched: int  # the envs that may share the time of one step

    @classmethod
    def of(cls, survey: Survey, in_lock_step: int = 1, batched: int = 1) -> "Coverage":
        """Envs `in_lock_step` step at once, and all wait for any that resets or pauses."""
        resets, pauses, step = survey.resets, survey.pauses, survey.step_seconds
        slow = np.full(survey.slow_steps, survey.slow_seconds / max(1, survey.slow_steps))
        excesses, long_run, cycle, reset_seconds = [slow], step, 0.0, 0.0
        for each in filter(None, (resets, pauses)):
            rate = float(_any(1 / each.mean_gap, 1 if each.regular else in_lock_step))
            long_run += each.seconds * rate
            if each is pauses and not each.regular:  # copies do not pause together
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
        """The time that one env is expected to take between two positions."""
        before, after = (self.surplus[min(round(at), len(self.surplus) - 1)] for at in (start, end))
        return float(after - before + (end - start) * self.sample_seconds)

    def relative_cost(self, start: float, end: float) -> float:
        """1 for a stretch that is like the long run, and less for one that misses the resets."""
        return max(0.01, self.seconds(start, end) / ((end - start) * self.sample_seconds))

    def cost_seen(self, start: float, end: float, measured: float) -> float:
        """The relative cost, given the env's `measured` time for a sample in that stretch.

        It is above 1 only as far as the stretch really was slow. A slow start may have been the
        survey's alone, as when a process compiles once.
        """
        slowness = measured * self.batched / self.sample_seconds
        return min(self.relative_cost(start, end), max(1.0, slowness))

    def spanned(self, start: float, end: float) -> bool:
        whole = start >= self.settled and end - start >= _LEAST_SEEN * self.cycle
        return whole and abs(self.relative_cost(start, end) - 1) <= TOLERANCE


def _any(chance: float | Curve, copies: int) -> Curve:
    return np.asarray(1 - (1 - np.clip(chance, 0, 1)) ** copies)


def _variance_per_step(cost: Recurring) -> float:
    """Of the time that a renewal process takes. One gap alone is taken for a Poisson process's."""
    spread = float(np.var(cost.gaps)) / cost.mean_gap**2 if len(cost.gaps) > 1 else 1.0
    return cost.seconds**2 * spread / cost.mean_gap


def _gap_chances(cost: Recurring) -> Curve:
    """The chance of each gap, from 0 up. Irregular gaps are a sample, so each is spread out."""
    if cost.regular or len(cost.gaps) == 1:
        return np.bincount([round(cost.mean_gap)]).astype(float)
    chances = np.zeros(2 * max(cost.gaps))
    for gap in cost.gaps:
        reach = min(gap // 2, round(float(np.std(cost.gaps)) / 2))
        chances[gap - reach : gap + reach + 1] += 1 / (2 * reach + 1) / len(cost.gaps)
    return chances


def _chances(cost: Recurring) -> Curve:
    """The chance that each step of a new env pays the cost: the n-th does after n gaps."""
    gaps, length = _gap_chances(cost), _CYCLES * round(cost.mean_gap)
    nth = np.bincount([cost.first]).astype(float) if cost.regular else gaps
    chances = np.zeros(length + 1)
    while (nth := nth[: length + 1]).sum() > 1e-4:
        chances[: len(nth)] += nth
        nth = _convolved(nth, gaps)
    return chances[1:]


def _ageing(resets: Recurring, by_age: list[float], ends: Curve) -> Curve:
    """The expected relative cost of each step of a new env, given the chances that it `ends`."""
    if len(by_age) == 1:
        return np.ones(len(ends))
    alive = 1 - _gap_chances(resets).cumsum()  # at each age
    part = np.minimum(np.arange(len(alive)) * len(by_age) // max(resets.gaps), len(by_age) - 1)
    cost = alive * np.array(by_age)[part]
    return _convolved(np.append(1, ends), cost * alive.sum() / cost.sum())[: len(ends)]


def _convolved(first: Curve, second: Curve) -> Curve:
    length = len(first) + len(second) - 1
    size = 1 << length.bit_length()
    return np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size), size)[:length]
