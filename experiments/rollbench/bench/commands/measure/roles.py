"""Tells training's streams of steps from evaluation's. docs/measure.md has the rules."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rollbench.bench.commands.measure.counts import Counts, Stream
from rollbench.bench.commands.measure.inside.layout import (
    CALLS,
    DECLARED,
    FOUND,
    FRESH,
    LIBRARY,
    REPORTED,
    TURNS,
)
from rollbench.core.data.spaces import Array
from rollbench.results.measure import Role

NAME_THE_ENV = 'getattr(sys, "rollbench_count", id)(env)'
REPORT_FROM_JAX = 'jax.debug.callback(getattr(sys, "rollbench_count", id), steps_per_update)'

_MOSTLY = 0.8
_LONG_GAP_SECONDS, _LONG_GAP_TIMES = 0.05, 10  # the second is times a stream's median gap
_LONG_TURN_CALLS = 5
_LEAST_TURNS = 3


@dataclass(frozen=True)
class Roles:
    of: dict[Stream, Role]
    unclear: str | None  # why the rate of those taken for training's cannot be trusted

    def having(self, role: Role) -> list[Stream]:
        return [stream for stream, its in self.of.items() if its == role]


@dataclass(frozen=True)
class _Habit:
    """How a stream's steps fall among the updates. A visit is a run of steps between updates."""

    stream: Stream
    visits: int
    plays_whole_episodes: bool  # Its visits begin with a new episode.
    ended_before_learning: bool

    @classmethod
    def of(cls, stream: Stream, updates: Array) -> "_Habit":
        if len(updates):
            breaks = np.diff(np.searchsorted(updates, stream.times)) > 0
        else:  # Where updates cannot be seen, long gaps stand in for them.
            gaps = np.diff(stream.times)
            usual = np.median(gaps) if len(gaps) else 0
            breaks = gaps > max(_LONG_GAP_SECONDS, _LONG_GAP_TIMES * float(usual))
        fresh = stream.rows[np.append(True, breaks), FRESH]
        ended_early = bool(len(updates) and stream.times[-1] < updates[0])
        return cls(stream, len(fresh), bool(fresh.mean() >= _MOSTLY), ended_early)

    @property
    def turns(self) -> int:
        return int(self.stream.totals[TURNS])

    @property
    def takes_long_turns(self) -> bool:
        return bool(self.stream.totals[CALLS] >= _LONG_TURN_CALLS * self.turns)


def assign(counts: Counts, served: set[str]) -> Roles:
    """Give each stream its role. `served` holds the keys of those that are behind another env."""
    roles: dict[Stream, Role] = {
        each: "behind another env" if each.key in served else "other" for each in counts.streams
    }
    if reported := [each for each in counts.streams if each.origin == REPORTED]:
        return Roles(roles | dict.fromkeys(reported, "training"), None)
    habits = [_Habit.of(each, counts.updates) for each in counts.streams if each.key not in served]
    declared = [each for each in habits if each.stream.totals[DECLARED]]
    training = declared or _trusted(habits)
    for is_evaluation in (_acts_as_evaluation, _is_named_as_evaluation):
        evaluation = {a for a in habits if any(is_evaluation(a, b) for b in training if b is not a)}
        if set(training) - evaluation:
            training = [each for each in training if each not in evaluation]
            roles |= {each.stream: "evaluation" for each in evaluation}
    roles |= {each.stream: "training" for each in training}
    return Roles(roles, None if declared else _why_unclear(training, counts))


def _trusted(habits: list[_Habit]) -> list[_Habit]:
    """Leave out classes that were merely found, if a library's env is clearly being trained on.

    Such a class may be a learned model of the env, whose steps are imagined.
    """
    known = [each for each in habits if each.stream.origin == LIBRARY]
    return known if any(not each.plays_whole_episodes for each in known) else habits


def _acts_as_evaluation(habit: _Habit, other: _Habit) -> bool:
    """Say whether a stream behaves as evaluation, beside another that behaves as training."""
    one, two = habit.stream, other.stream
    same_thread = one.thread == two.thread
    if one.times[-1] < two.times[0] or (same_thread and one.places == two.places):
        return False
    if habit.ended_before_learning and not same_thread:  # It may be a slower worker's start-up.
        return False
    # Evaluation plays its episodes with one policy, while updates interrupt training's episodes.
    if habit.plays_whole_episodes and not other.plays_whole_episodes:
        return other.visits >= habit.visits - 1
    # A thread that evaluates makes no update until it has gone back to training's env.
    never_learns = habit.visits <= habit.turns and habit.takes_long_turns
    is_another_env = same_thread and one.instance != two.instance
    return is_another_env and never_learns and other.visits > 1.5 * other.turns


def _is_named_as_evaluation(habit: _Habit, other: _Habit) -> bool:
    """Names are compared, since some trainers collect all their samples in an `evaluate`."""
    one, two = habit.stream, other.stream
    is_current = two.times[-1] > one.times[0] or np.ptp(two.times) > np.ptp(one.times)
    return bool(is_current and one.evaluation_names > two.evaluation_names)


def _why_unclear(training: list[_Habit], counts: Counts) -> str | None:
    advice = f"Add this line where training's env is made: {NAME_THE_ENV}"
    alternating = [
        each for each in training if each.turns >= _LEAST_TURNS and each.takes_long_turns
    ]
    for a, b in combinations(alternating, 2):
        one, two = a.stream, b.stream
        is_apart = one.places != two.places and one.instance != two.instance
        both_learn = a.visits > a.turns and b.visits > b.turns
        began = max(one.times[0], two.times[0])
        earlier_end, later_end = sorted((one.times[-1], two.times[-1]))
        both_go_on = earlier_end - began > later_end - earlier_end
        if one.thread == two.thread and is_apart and both_go_on and not both_learn:
            return (
                f"the command takes turns between {_where(one)} and {_where(two)}, and rollbench "
                f"cannot tell whether it trains on both. {advice}"
            )
    recurring = [each for each in training if each.visits > 1]
    if not recurring or not all(each.plays_whole_episodes for each in recurring):
        return None
    if counts.has_jax and not len(counts.updates):
        return (
            f"the command uses JAX, and only plays whole episodes of {_where(recurring[0].stream)}"
            f", as evaluation would. If training's steps are compiled, add this line to its "
            f"update: {REPORT_FROM_JAX}. Otherwise, add this one: {NAME_THE_ENV}"
        )
    if {each.stream.origin for each in recurring} == {FOUND, LIBRARY}:
        names = " and ".join(dict.fromkeys(_where(each.stream) for each in recurring))
        return f"the command steps {names}, and rollbench cannot tell which it trains on. {advice}"
    return None


def _where(stream: Stream) -> str:
    file, *_, line = stream.places[0].split(":") if stream.places else ("?", "?")
    return f"{stream.name} (stepped at {file}:{line})"
