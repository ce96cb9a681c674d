"""The replay: a table of samples, and an account of what each actor has reserved and sent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rollbench.core.data.evaluation import Score
from rollbench.core.data.messages import Draw, Episodes, HandOff, Host, Snapshot
from rollbench.core.data.spaces import Floats
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.replay.accounts import Account
from rollbench.replay.table import Table

_RECENT_EPISODES = 20


class Replay:
    """Passes rollouts into a table and batches out of it, and counts every sample on the way.

    Its timer counts time inside the table as the `replay` phase, and all other time as `blocked`.
    """

    def __init__(self, table: Table, actors: int) -> None:
        self.table = table
        self.samples = 0
        self._draws = 0
        self.recent_return: float | None = None
        self._unseen = set(range(actors))
        self._accounts: defaultdict[int, Account] = defaultdict(Account)
        self._episodes = self._older_episodes = Episodes()
        self.timer = PhaseTimer()

    def join(self, actor: int, host: Host) -> None:
        self._accounts[actor].host = host

    def reserve(self, actor: int) -> bool:
        """Reserve room for one of this actor's rollouts, and return whether there was any."""
        room = self.table.reserve()
        self._accounts[actor].reserved += room
        return room

    def wanted(self) -> int | None:
        """Return how many samples the next rollout needs, if a full one would overfill a batch."""
        return self.table.wanted()

    def has_forgotten(self, actor: int) -> bool:
        return self._accounts[actor].gone

    def forget(self, actor: int) -> int:
        """Free a lost actor's reservations, and return how many rollouts it had yet to send."""
        account = self._accounts[actor]
        owed, account.reserved, account.gone = account.reserved, 0, True
        self.table.release(owed)
        self._unseen.discard(actor)
        return owed

    def receive(self, hand_off: HandOff) -> None:
        account = self._accounts[hand_off.actor]
        if not account.accepts(hand_off.sequence):
            return
        self.timer.lap("blocked")
        for version, rollout in hand_off.late:
            self.table.insert(rollout, version, reserved=False)
        self.table.insert(hand_off.rollout, hand_off.version)
        self.timer.lap("replay")
        self._unseen.discard(hand_off.actor)
        self.timer.note("received", hand_off.actor, hand_off.sequence, self.samples)
        self.samples += hand_off.samples
        account.received += hand_off.samples
        account.reserved -= 1
        if hand_off.sequence == account.next_sequence - 1:
            account.previous, account.latest = account.latest, hand_off.usage
            account.host_cpu = hand_off.host_cpu or account.host_cpu
            account.envs, account.under_way = hand_off.envs, hand_off.under_way
        self._episodes += hand_off.episodes
        if self._episodes.count - self._older_episodes.count >= _RECENT_EPISODES:
            self.recent_return = self._episodes.mean_since(self._older_episodes)
            self._older_episodes = self._episodes
        elif not self._older_episodes.count:
            self.recent_return = self._episodes.mean_since(self._older_episodes)

    def note_score(self, actor: int, score: Score) -> None:
        """Update the count of an actor's unfinished steps, which an evaluation may have changed."""
        if score.pending is not None:
            self._accounts[actor].under_way = score.pending

    def draw(self) -> Draw | None:
        self.timer.lap("blocked")
        drawn = self.table.draw()
        self.timer.lap("replay")
        if drawn is None:
            return None
        draw = Draw(*drawn, all_actors_seen=not self._unseen, episodes=self._episodes)
        self.timer.note("drawn", self._draws, self.samples - draw.stats.backlog)
        self._draws += 1
        return draw

    def settle(self, errors: Floats) -> None:
        """Set the priorities of the oldest batch in training from its rows' errors."""
        self.timer.lap("blocked")
        self.table.settle(errors)
        self.timer.lap("replay")

    def snapshot(self) -> Snapshot:
        self.timer.lap("blocked")
        seen = {actor: each for actor, each in self._accounts.items() if each.next_sequence}
        return Snapshot(
            latest={actor: each.latest for actor, each in seen.items()},
            previous={actor: each.previous for actor, each in seen.items()},
            # The wait for a core is counted for one thread, and our calls may come on any thread.
            replay=replace(self.timer.usage(self.samples), starved=0.0),
            episodes=self._episodes,
            hosts={actor: each.host for actor, each in seen.items() if each.host},
            gone=frozenset(actor for actor, each in self._accounts.items() if each.gone),
            host_cpu={actor: each.host_cpu for actor, each in seen.items() if each.host_cpu},
            envs={actor: each.envs for actor, each in seen.items() if each.envs},
        )

    def ledger(self, sizes: Mapping[int, Sequence[int]]) -> Ledger:
        """Count the samples that were collected, dropped, lost or left in the table.

        `sizes` has the size of every rollout that each surviving actor says it sent. The learner
        adds the samples that it took.
        """
        actors = self._accounts.keys() | sizes.keys()
        return sum((self._accounts[a].ledger(sizes.get(a)) for a in actors), self.table.ledger())
