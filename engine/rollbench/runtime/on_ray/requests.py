"""Requests that the table cannot serve yet. Each waits on its own thread, and blocks no other."""

import time
from collections import deque
from queue import SimpleQueue

from rollbench.replay.replay import Replay
from rollbench.runtime.on_ray.orders import OrderRelay
from rollbench.runtime.on_ray.protocol import Reply, RolloutPermit, pack
from rollbench.runtime.on_ray.relays import WeightsRelay


class Request:
    """A call whose thread waits until another call's thread answers it."""

    def __init__(self, actor: int = -1, version: int = -1) -> None:
        self.actor = actor
        self.version = version  # of the weights that the caller has
        self._since: float | None = None
        self._answers: SimpleQueue[Reply[object]] = SimpleQueue()

    def answer(self, value: object) -> None:
        held = 0.0 if self._since is None else time.perf_counter() - self._since
        self._answers.put(Reply(value, held))

    def reply(self) -> object:
        self._since = time.perf_counter()
        reply = self._answers.get()
        weights = reply.value.weights if isinstance(reply.value, RolloutPermit) else None
        return reply if weights and weights.stored else pack(reply)


class Requests:
    def __init__(self) -> None:
        self.permits: deque[Request] = deque()
        self.draws: dict[int, Request] = {}  # by number, since Ray keeps no order among them
        self._next_draw = 0

    def serve(self, replay: Replay, weights: WeightsRelay, orders: OrderRelay) -> None:
        while self._next_draw in self.draws and (draw := replay.draw()):
            self.draws.pop(self._next_draw).answer(draw)
            self._next_draw += 1
        if orders.holds_permits:
            # An actor awaits its replies in turn, so each of them must bring it the order.
            for request in [each for each in self.permits if each.actor in orders.open]:
                self.permits.remove(request)
                request.answer(orders.open[request.actor])
            return
        while weights.latest and self.permits and replay.reserve(self.permits[0].actor):
            request = self.permits.popleft()
            newer = weights.newer_than(request.version)
            request.answer(RolloutPermit(newer, replay.table.wanted()))

    def refuse(self, actor: int) -> None:
        for request in [each for each in self.permits if each.actor == actor]:
            self.permits.remove(request)
            request.answer(None)

    def refuse_all(self) -> None:
        while self.permits or self.draws:
            (self.permits.pop() if self.permits else self.draws.popitem()[1]).answer(None)
