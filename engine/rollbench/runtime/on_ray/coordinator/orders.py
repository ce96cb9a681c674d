"""Passes the learner's evaluation orders to the actors, and their scores back."""

import threading
from dataclasses import dataclass

from rollbench.core.data.evaluation import Order, Play, Score
from rollbench.runtime.on_ray.coordinator.membership import Membership
from rollbench.runtime.roles import ACTORS


@dataclass(frozen=True)
class Assignment:
    """An actor's share of an order. The actor gets it in place of a rollout permit."""

    number: int  # identifies the order, since the actor may get it in several replies
    order: Order


class OrderRelay:
    """Shares one evaluation order at a time among the actors, and joins their scores."""

    def __init__(self) -> None:
        self.done = threading.Event()
        self.open: dict[int, Assignment] = {}  # by actor
        self._order: Order | None = None
        self._number = 0
        self._dealt = False
        self._scores: dict[int, Score] = {}

    @property
    def holds_permits(self) -> bool:
        """Whether an evaluation is under way, during which no actor may collect rollouts."""
        return isinstance(self._order, Play) or bool(self.open)

    def begin(self, order: Order) -> None:
        self._order, self._number, self._dealt, self._scores = order, self._number + 1, False, {}
        self.done.clear()

    def deal(self, members: Membership) -> None:
        """Share a new order among the live actors. If there are none, the order stays pending."""
        if self._order and not self._dealt and (actors := members.live(ACTORS.name)):
            shares = zip(actors, self._order.shares(len(actors)), strict=False)
            self.open = {actor: Assignment(self._number, share) for actor, share in shares}
            self._dealt = True

    def report(self, actor: int, score: Score) -> None:
        if actor in self.open:
            self._scores[actor] = score
            if score.finished:
                self._close(actor)

    def forget(self, actor: int) -> None:
        """Drop a lost actor's unfinished share, whose score would be biased to short episodes."""
        if actor in self.open:
            self._scores.pop(actor, None)
            self._close(actor)

    def score(self) -> Score:
        return Score.join([self._scores[actor] for actor in sorted(self._scores)])

    def _close(self, actor: int) -> None:
        del self.open[actor]
        if not self.open:
            self.done.set()
