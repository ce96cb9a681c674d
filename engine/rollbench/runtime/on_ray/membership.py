"""Which actors belong to a run, and since when."""

import threading
import time


class Membership:
    def __init__(self) -> None:
        self.gone: set[int] = set()
        self._dismissals: dict[int, threading.Event] = {}
        self._joined: dict[int, float] = {}

    def join(self, actor: int) -> threading.Event:
        """An event that is set when the actor should stop."""
        self._joined[actor] = time.perf_counter()
        return self._dismissals.setdefault(actor, threading.Event())

    def remove(self, actor: int) -> None:
        self.gone.add(actor)
        self._dismissals.pop(actor, threading.Event()).set()

    def dismiss_all(self) -> None:
        for dismissal in self._dismissals.values():
            dismissal.set()

    def live(self) -> list[int]:
        """The first actors come before their replacements, whose envs have less history."""
        return sorted(self._dismissals)

    def ages(self) -> dict[int, float]:
        """Seconds since each actor joined."""
        now = time.perf_counter()
        return {actor: now - since for actor, since in self._joined.items()}
