"""Passes the learner's evaluation orders to the actors, and their scores back."""

import threading
from dataclasses import dataclass

from rollbench.core.data.evaluation import Order, Play, Score
from rollbench.runtime.on_ray.membership import Membership


@dataclass(frozen=True)
class Assignment:
    """An actor's share of an order. The actor gets it in place of a rollout permit."""

    number: int  # of the order, since each of the actor's open requests is answered with it
    order: Order


class OrderRelay:
    """It lives in the replay's process, and has one order at a time."""

    def __init__(self) -> None:
        self.done = threading.Event()
        self.open: dict[int, Assignment] = {}  # by actor
        self._order: Order | None = None
        self._number = 0
        self._dealt = False
        self._scores: dict[int, Score] = {}

    @property
    def holds_permits(self) -> bool:
        """No actor collects until all have resumed, so that the pause is no training time."""
        return isinstance(self._order, Play) or bool(self.open)

    def begin(self, order: Order) -> None:
        self._order, self._number, self._dealt, self._scores = order, self._number + 1, False, {}
        self.done.clear()

    def deal(self, members: Membership) -> None:
        """Shares a new order among the live actors. Without any, it waits for a replacement."""
        if self._order and not self._dealt and (actors := members.live()):
            shares = zip(actors, self._order.shares(len(actors)), strict=False)
            self.open = {actor: Assignment(self._number, share) for actor, share in shares}
            self._dealt = True

    def report(self, actor: int, score: Score) -> None:
        if actor in self.open:
            self._scores[actor] = score
            if score.finished:
                self._close(actor)

    def forget(self, actor: int) -> None:
        """The actor is dead. Its unfinished share is dropped, as short episodes would fill it."""
        if actor in self.open:
            self._scores.pop(actor, None)
            self._close(actor)

    def score(self) -> Score:
        return Score.join([self._scores[actor] for actor in sorted(self._scores)])

    def _close(self, actor: int) -> None:
        del self.open[actor]
        if not self.open:
            self.done.set()
