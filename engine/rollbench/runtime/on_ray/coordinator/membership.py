"""Tracks which processes belong to a run, and when each of them joined."""

import threading
import time
from dataclasses import dataclass, field
from typing import Any

from rollbench.core.data.messages import Member


@dataclass(frozen=True)
class Directory:
    """Says where a role's live processes can be reached, and which ones never will be again."""

    addresses: dict[int, Any] = field(default_factory=dict)  # by the process's number
    gone: frozenset[int] = frozenset()
    closed: bool = False  # whether the run is over

    def has_ended(self, number: int) -> bool:
        return self.closed or number in self.gone


class Membership:
    def __init__(self) -> None:
        self.gone: set[Member] = set()
        self._dismissals: dict[Member, threading.Event] = {}
        self._joined: dict[Member, float] = {}
        self._addresses: dict[Member, object] = {}

    def join(self, member: Member, address: object) -> threading.Event:
        """Add a process, and return an event that is set when it should stop."""
        self._joined[member], self._addresses[member] = time.perf_counter(), address
        return self._dismissals.setdefault(member, threading.Event())

    def remove(self, member: Member) -> None:
        self.gone.add(member)
        self._dismissals.pop(member, threading.Event()).set()

    def dismiss_all(self) -> None:
        for dismissal in self._dismissals.values():
            dismissal.set()

    def live(self, role: str) -> list[int]:
        """List the numbers of a role's live processes, with the originals before replacements."""
        return sorted(member.number or 0 for member in self._dismissals if member.role == role)

    def directory(self, role: str, closed: bool) -> Directory:
        live = [member for member in self._dismissals if member.role == role]
        gone = frozenset(member.number or 0 for member in self.gone if member.role == role)
        return Directory({each.number or 0: self._addresses[each] for each in live}, gone, closed)

    def ages(self) -> dict[Member, float]:
        """Return the seconds since each process joined."""
        now = time.perf_counter()
        return {member: now - since for member, since in self._joined.items()}
