"""Decides which of a measured trainer's env steps are for training, and which for evaluation."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rollbench.bench.commands.measure.counts import StepCounts, Stream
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
from rollbench.results.measure import EnvPurpose

NAME_THE_ENV = 'getattr(sys, "rollbench_count", id)(env)'
REPORT_FROM_JAX = 'jax.debug.callback(getattr(sys, "rollbench_count", id), steps_per_update)'

_MOSTLY = 0.8  # A stream plays whole episodes if this fraction of its visits begin with a new one.
# A gap between steps is long if it exceeds both 0.05 s and 10 times the stream's median gap.
_LONG_GAP_SECONDS, _LONG_GAP_TIMES = 0.05, 10
_LONG_TURN_CALLS = 5
_LEAST_TURNS = 3


@dataclass(frozen=True)
class StreamRoles:
    """The purpose of each stream of env steps, such as training or evaluation."""

    of: dict[Stream, EnvPurpose]
    unclear: str | None  # If the training envs could not be identified, this message says why.

    def having(self, role: EnvPurpose) -> list[Stream]:
        return [stream for stream, assigned in self.of.items() if assigned == role]


@dataclass(frozen=True)
class _StepPattern:
    """The way in which one stream's env steps are interleaved with the trainer's updates.

    A visit is a run of the stream's steps with no update in between. A turn is a run of its steps
    during which its thread stepped no other stream.
    """

    stream: Stream
    visits: int
    plays_whole_episodes: bool  # Most of the stream's visits begin with a new episode.
    ended_before_learning: bool

    @classmethod
    def of(cls, stream: Stream, updates: Array) -> "_StepPattern":
        if len(updates):
            breaks = np.diff(np.searchsorted(updates, stream.times)) > 0
        else:  # If updates cannot be observed, each long gap between steps is taken to be one.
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


def assign(counts: StepCounts, served: set[str]) -> StreamRoles:
    """Classify each stream of env steps as training, evaluation, behind another env, or other.

    `served` holds the keys of the streams that step only on behalf of another env.
    """
    roles: dict[Stream, EnvPurpose] = {
        each: "behind another env" if each.key in served else "other" for each in counts.streams
    }
    if reported := [each for each in counts.streams if each.origin == REPORTED]:
        return StreamRoles(roles | dict.fromkeys(reported, "training"), None)
    patterns = [
        _StepPattern.of(each, counts.updates) for each in counts.streams if each.key not in served
    ]
    declared = [each for each in patterns if each.stream.totals[DECLARED]]
    training = declared or _training_candidates(patterns)
    for is_evaluation in (_acts_as_evaluation, _is_named_as_evaluation):
        evaluation = {
            a for a in patterns if any(is_evaluation(a, b) for b in training if b is not a)
        }
        if set(training) - evaluation:
            training = [each for each in training if each not in evaluation]
            roles |= {each.stream: "evaluation" for each in evaluation}
    roles |= {each.stream: "training" for each in training}
    return StreamRoles(roles, None if declared else _why_unclear(training, counts))


def _training_candidates(patterns: list[_StepPattern]) -> list[_StepPattern]:
    """Return the streams that could be the trainer's real training envs.

    If an env from a known library is clearly being trained on, classes that merely have `step` and
    `reset` are left out. Such a class may be a learned world model, whose steps are imagined.
    """
    known = [each for each in patterns if each.stream.origin == LIBRARY]
    return known if any(not each.plays_whole_episodes for each in known) else patterns


def _acts_as_evaluation(pattern: _StepPattern, other: _StepPattern) -> bool:
    """Return whether the first stream behaves like evaluation and the second like training."""
    one, two = pattern.stream, other.stream
    same_thread = one.thread == two.thread
    if one.times[-1] < two.times[0] or (same_thread and one.places == two.places):
        return False
    if pattern.ended_before_learning and not same_thread:  # It may be a slower worker's start-up.
        return False
    # Evaluation plays its episodes with one policy, while updates interrupt training's episodes.
    if pattern.plays_whole_episodes and not other.plays_whole_episodes:
        return other.visits >= pattern.visits - 1
    # A thread that evaluates makes no update until it has gone back to the training env.
    never_learns = pattern.visits <= pattern.turns and pattern.takes_long_turns
    is_another_env = same_thread and one.instance != two.instance
    return is_another_env and never_learns and other.visits > 1.5 * other.turns


def _is_named_as_evaluation(pattern: _StepPattern, other: _StepPattern) -> bool:
    """Return whether the first stream's call stack has more names like `eval` than the second's.

    One such name is not enough, since some trainers collect all samples in a function `evaluate`.
    """
    one, two = pattern.stream, other.stream
    is_current = two.times[-1] > one.times[0] or np.ptp(two.times) > np.ptp(one.times)
    return bool(is_current and one.evaluation_names > two.evaluation_names)


def _why_unclear(training: list[_StepPattern], counts: StepCounts) -> str | None:
    """Return a message for the user if the training envs are ambiguous, and otherwise None."""
    advice = f"Add this line where your script creates its training env: {NAME_THE_ENV}"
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
                f"the command alternates between {_where(one)} and {_where(two)}, and rollbench "
                f"cannot tell whether it trains on both. {advice}"
            )
    recurring = [each for each in training if each.visits > 1]
    if not recurring or not all(each.plays_whole_episodes for each in recurring):
        return None
    if counts.has_jax and not len(counts.updates):
        return (
            f"the command uses JAX, and only plays whole episodes of {_where(recurring[0].stream)}"
            f", as evaluation would. If JAX compiles the training steps, add this line to the "
            f"update function: {REPORT_FROM_JAX}. Otherwise, add this line where your script "
            f"creates its training env: {NAME_THE_ENV}"
        )
    if {each.stream.origin for each in recurring} == {FOUND, LIBRARY}:
        names = " and ".join(dict.fromkeys(_where(each.stream) for each in recurring))
        return f"the command steps {names}, and rollbench cannot tell which it trains on. {advice}"
    return None


def _where(stream: Stream) -> str:
    file, *_, line = stream.places[0].split(":") if stream.places else ("?", "?")
    return f"{stream.name} (stepped at {file}:{line})"
