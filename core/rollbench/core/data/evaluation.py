"""The messages of an evaluation: the learner's orders to the actors, and the scores they return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rollbench.core.data.weights import Weights
from rollbench.core.models.policy import Acting, PolicySpec


@dataclass(frozen=True)
class FrozenPolicy:
    """A policy that is no longer trained, and the way in which it acts."""

    spec: PolicySpec
    weights: Weights
    acting: Acting = "greedy"


@dataclass(frozen=True)
class Play:
    """An order to play episodes. The actors stop collecting until they get `Resume`."""

    policy: FrozenPolicy
    episodes: int
    longest: int  # steps after which an episode is cut off
    envs: int  # of each actor
    most_actors: int = 1
    rounds: int = 1  # the fewest episodes that a copy plays, if it plays any
    seat: int | None = None  # that the policy takes in a game; with None it takes them all
    opponent: FrozenPolicy | None = None  # in the other seats; with None, they move at random

    @property
    def copies(self) -> int:
        """How many of an actor's envs play."""
        return max(1, min(self.envs, self.episodes // self.rounds))

    def shares(self, actors: int) -> list["Order"]:
        """An order for each of the actors that are needed, out of so many."""
        needed = math.ceil(self.episodes / (self.envs * self.rounds))
        count = min(actors, self.most_actors, needed)
        return [replace(self, episodes=len(range(i, self.episodes, count))) for i in range(count)]


@dataclass(frozen=True)
class Resume:
    """An order to make the envs ready for training again."""

    def shares(self, actors: int) -> list["Order"]:
        return [self] * actors


Order = Play | Resume


class Episode(NamedTuple):
    score: float  # the game's own score if the env records one, and otherwise the return
    learner_return: float  # the rewards that the learner sees, for each life if there are several
    length: int
    outcome: int | None = None  # against an opponent: 1 for a win, 0 for a draw, −1 for a loss
    cut: bool = False


@dataclass(frozen=True)
class Score:
    """What has come of an order so far."""

    by_copy: list[list[Episode]] = field(default_factory=list)  # each in the order of play
    steps: int = 0  # samples' worth
    seconds: float = 0.0  # that the slowest actor has spent on it
    finished: bool = False
    has_lives: bool = False  # whether an `Episode` is a game of several of the learner's episodes
    # The samples under way that the actor will hand off as training's. None if that is unchanged.
    pending: int | None = None

    @property
    def episodes(self) -> list[Episode]:
        return [episode for played in self.by_copy for episode in played]

    @staticmethod
    def join(scores: Sequence["Score"]) -> "Score":
        """An actor that has not seen a game end yet has scored single lives, which are left out."""
        has_lives = any(each.has_lives for each in scores)
        return Score(
            [played for each in scores if each.has_lives == has_lives for played in each.by_copy],
            sum(each.steps for each in scores),
            max((each.seconds for each in scores), default=0.0),
            all(each.finished for each in scores),
            has_lives,
        )
