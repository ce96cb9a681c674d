"""The table's front desk: sequence numbers, and the counters that ride along with rollouts."""

from collections import defaultdict

from rollbench.core.messages import Draw, Episodes, HandOff, Snapshot
from rollbench.core.spaces import Floats
from rollbench.core.timers import PhaseTimer, Usage
from rollbench.replay.table import Table


class Received:
    """The sequence numbers that came from one actor, in whatever order."""

    def __init__(self) -> None:
        self._next = 0
        self._gaps: set[int] = set()

    def add(self, sequence: int) -> bool:
        """Whether it is new."""
        if sequence < self._next:
            new = sequence in self._gaps
            self._gaps.discard(sequence)
            return new
        self._gaps.update(range(self._next, sequence))
        self._next = sequence + 1
        return True

    def missing(self, sent: int) -> list[int]:
        return [*self._gaps, *range(self._next, sent)]


class Hub:
    """Time inside the table is the replay's `replay` phase, and all other time is `blocked`."""

    def __init__(self, table: Table, actors: int) -> None:
        self.table = table
        self.received: dict[int, Received] = defaultdict(Received)
        self.episodes = Episodes()
        self.samples = 0
        self._actors = actors
        self._timer = PhaseTimer()
        self._latest: dict[int, Usage] = {}
        self._previous: dict[int, Usage] = {}

    def receive(self, hand_off: HandOff) -> None:
        actor = hand_off.actor
        if not self.received[actor].add(hand_off.sequence):
            return
        self._timer.lap("blocked")
        self.table.insert(hand_off.rollout, hand_off.version)
        self._timer.lap("replay")
        self.samples += len(hand_off.rollout)
        self.episodes += hand_off.episodes
        latest = self._latest.get(actor, Usage())
        if hand_off.usage.seconds > latest.seconds:
            self._previous[actor], self._latest[actor] = latest, hand_off.usage

    def draw(self) -> Draw | None:
        self._timer.lap("blocked")
        drawn = self.table.draw()
        self._timer.lap("replay")
        return drawn and Draw(*drawn, all_actors_seen=len(self._latest) == self._actors)

    def settle(self, errors: Floats) -> None:
        self._timer.lap("blocked")
        self.table.settle(errors)
        self._timer.lap("replay")

    def snapshot(self) -> Snapshot:
        self._timer.lap("blocked")
        usage = self._timer.usage(self.samples)
        return Snapshot(dict(self._latest), dict(self._previous), usage, self.episodes)
