"""The messages of an evaluation: the learner's orders to the actors, and the scores they return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rollbench.core.data.weights import Weights
from rollbench.core.models.policy import Acting, PolicySpec


@dataclass(frozen=True)
class FrozenPolicy:
    """A snapshot of a policy's weights, and whether it acts greedily or samples its actions."""

    spec: PolicySpec
    weights: Weights
    acting: Acting = "greedy"


@dataclass(frozen=True)
class Play:
    """An order for actors to play evaluation episodes.

    The actors stop collecting training samples until they receive `Resume`.
    """

    policy: FrozenPolicy
    episodes: int
    longest: int  # the number of steps after which an episode is truncated
    envs: int  # env copies per actor
    most_actors: int = 1
    rounds: int = 1  # the fewest episodes that an env copy plays, if it plays any
    seat: int | None = None  # the policy's seat in a game; None means that it plays every seat
    opponent: FrozenPolicy | None = None  # plays the other seats; None means random moves

    @property
    def copies(self) -> int:
        """The number of an actor's env copies that take part in the evaluation."""
        return max(1, min(self.envs, self.episodes // self.rounds))

    def shares(self, actors: int) -> list["Order"]:
        """Divide the episodes among at most `actors` actors, and return an order for each one."""
        needed = math.ceil(self.episodes / (self.envs * self.rounds))
        count = min(actors, self.most_actors, needed)
        return [replace(self, episodes=len(range(i, self.episodes, count))) for i in range(count)]


@dataclass(frozen=True)
class Resume:
    """An order for actors to end an evaluation and prepare their envs for training again."""

    def shares(self, actors: int) -> list["Order"]:
        return [self] * actors


Order = Play | Resume


class Episode(NamedTuple):
    """The result of one evaluation episode."""

    score: float  # the game's own score if the env records one, and otherwise the return
    learner_return: float  # the return as the learner sees it; per life, if a game has several
    length: int
    outcome: int | None = None  # against an opponent: 1 for a win, 0 for a draw, −1 for a loss
    cut: bool = False


@dataclass(frozen=True)
class Score:
    """The episodes that actors have played so far for one evaluation order."""

    by_copy: list[list[Episode]] = field(default_factory=list)  # each env copy's, in order
    steps: int = 0  # env steps played, counted as samples are
    seconds: float = 0.0  # time that the slowest actor has spent on the order
    finished: bool = False
    # True if an `Episode` is a whole game of several lives, each of which is a training episode.
    has_lives: bool = False
    # The number of unfinished training samples that the actor will still hand off. None means that
    # the evaluation has not changed this number.
    pending: int | None = None

    @property
    def episodes(self) -> list[Episode]:
        return [episode for played in self.by_copy for episode in played]

    @staticmethod
    def join(scores: Sequence["Score"]) -> "Score":
        """Merge the evaluation scores of several actors into one.

        In a game with several lives, an actor that has not yet seen a whole game end reports single
        lives as episodes. Those are left out if another actor reports whole games.
        """
        has_lives = any(each.has_lives for each in scores)
        return Score(
            [played for each in scores if each.has_lives == has_lives for played in each.by_copy],
            sum(each.steps for each in scores),
            max((each.seconds for each in scores), default=0.0),
            all(each.finished for each in scores),
            has_lives,
        )
