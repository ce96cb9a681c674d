"""Calls the replay's shards for an actor or the learner, and gives up on those that are lost."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import ray

from rollbench.core.data.messages import HandOff
from rollbench.core.data.rollout import Rollout
from rollbench.core.errors import RunFailed
from rollbench.replay.shards.references import NOWHERE, with_references
from rollbench.runtime.calls.caller import Caller, PendingCall
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.on_ray.beats import CoordinatorChannel, silence_allowed
from rollbench.runtime.on_ray.coordinator.membership import Directory
from rollbench.runtime.roles import SHARDS

_SLOW_SECONDS = 1.0  # A caller that has waited this long asks whether the shard is still there.
_RETRY_SECONDS = 0.1


class ShardCallers:
    """Only the supervisor decides that a shard is lost, so that all processes agree on it."""

    def __init__(self, channel: CoordinatorChannel, memory: SharedMemory) -> None:
        self._channel, self._memory = channel, memory
        self._callers: dict[int, Caller] = {}
        self._directory = Directory()

    def call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        """Do what `CallShards` describes. Once the run has ended, every shard counts as lost."""
        calls = {shard: self._begin(shard, method, each) for shard, each in arguments.items()}
        results = {shard: self._result(shard, call) for shard, call in calls.items()}
        return {shard: result for shard, result in results.items() if result is not None}

    def deposit(self, hand_off: HandOff, shard: int) -> HandOff:
        """Leave a hand-off's rollouts in a shard, and return it with references to them.

        If that shard is lost, another one takes the rollouts.
        """
        late = tuple((v, self._deposit(rollout, v, shard)) for v, rollout in hand_off.late)
        own = self._deposit(hand_off.rollout, hand_off.version, shard)
        return replace(hand_off, rollout=own, late=late)

    def close(self) -> None:
        for caller in self._callers.values():
            caller.close()

    def _deposit(self, rollout: Rollout, version: int, shard: int) -> Rollout:
        while len(rollout) and not self._directory.closed:
            if keys := self.call("deposit", {shard: (rollout, version)}):
                return with_references(rollout, shard, keys[shard])
            if live := list(self._look_up().addresses):
                shard = live[(self._channel.member.number or 0) % len(live)]
            else:
                time.sleep(_RETRY_SECONDS)
        return with_references(rollout, NOWHERE, 0)

    def _begin(self, shard: int, method: str, arguments: tuple[Any, ...]) -> PendingCall | None:
        """Start a call once the shard is up. Return None if it cannot be reached."""
        while shard not in self._directory.addresses and not self._directory.has_ended(shard):
            if shard not in self._look_up().addresses:
                time.sleep(_RETRY_SECONDS)
        if not self._directory.has_ended(shard):
            with suppress(ConnectionError):
                if shard not in self._callers:
                    self._callers[shard] = self._directory.addresses[shard].connect(self._memory)
                return self._callers[shard].call(method, *arguments)
        return None

    def _result(self, shard: int, call: PendingCall | None) -> Any:
        """Return a call's result, or None once the supervisor has given its shard up."""
        with suppress(ConnectionError):
            while call and not call.wait(_SLOW_SECONDS):
                if self._look_up().has_ended(shard):
                    call = None
            if call and (result := call.reply().value) is not None:
                return result
        self._await_end(shard)
        if caller := self._callers.pop(shard, None):
            caller.close()
        return None

    def _await_end(self, shard: int) -> None:
        patience = 3 * silence_allowed(self._channel.step_timeout)
        for _ in range(round(patience / _RETRY_SECONDS)):
            if self._directory.has_ended(shard) or self._look_up().has_ended(shard):
                return
            time.sleep(_RETRY_SECONDS)
        raise RunFailed(
            f"{self._channel.member.title} cannot reach {SHARDS.member(shard).title}, although "
            "that shard is running. Let the cluster's nodes reach each other's Ray workers."
        )

    def _look_up(self) -> Directory:
        directory: Directory = ray.get(self._channel.coordinator.directory.remote(SHARDS.name))
        self._directory = directory
        return directory
