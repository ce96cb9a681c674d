"""Which actors belong to a run, and when each was last heard from."""

import threading
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Contact:
    """Seconds since an actor was first heard from, and since it last was."""

    age: float
    silence: float


class Membership:
    def __init__(self) -> None:
        self.gone: set[int] = set()
        self._dismissals: dict[int, threading.Event] = {}
        self._joined: dict[int, float] = {}
        self._heard: dict[int, float] = {}

    def join(self, actor: int) -> threading.Event:
        """An event that is set when the actor should stop."""
        self._joined[actor] = self._heard[actor] = time.perf_counter()
        return self._dismissals.setdefault(actor, threading.Event())

    def heard_from(self, actor: int) -> None:
        self._heard[actor] = time.perf_counter()

    def remove(self, actor: int) -> None:
        self.gone.add(actor)
        self._dismissals.pop(actor, threading.Event()).set()

    def dismiss_all(self) -> None:
        for dismissal in self._dismissals.values():
            dismissal.set()

    def contacts(self) -> dict[int, Contact]:
        now = time.perf_counter()
        return {a: Contact(now - since, now - self._heard[a]) for a, since in self._joined.items()}
