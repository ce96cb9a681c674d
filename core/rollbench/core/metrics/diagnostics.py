"""A training run's diagnostics, averaged over intervals so that a long run stores few of them."""

from dataclasses import dataclass, field

MOST_READINGS = 200
BY_EPISODE = ("episode_return", "episode_length")
"""The diagnostics that are averaged over episodes. All others are averaged over updates."""


@dataclass(frozen=True)
class DiagnosticsReading:
    """The mean diagnostics, such as losses and episode returns, over one interval of training."""

    samples: int = 0
    """The samples that had been trained on by the end of the interval."""
    seconds: float = 0.0
    """The seconds from the start of training to the end of the interval."""
    updates: int = 0
    """The number of updates in the interval."""
    episodes: int = 0
    """The number of training episodes that ended in the interval."""
    values: dict[str, float] = field(default_factory=dict)
    """The mean of each diagnostic by its name, taken over episodes for `episode_return` and
    `episode_length`, and over updates for the others.
    """

    def __add__(self, later: "DiagnosticsReading") -> "DiagnosticsReading":
        updates, episodes = self.updates + later.updates, self.episodes + later.episodes
        values = dict(self.values)
        for name, value in later.values.items():
            share = later.episodes / episodes if name in BY_EPISODE else later.updates / updates
            earlier = values.get(name, value)
            values[name] = earlier + share * (value - earlier)
        return DiagnosticsReading(later.samples, later.seconds, updates, episodes, values)


class Readings:
    """The diagnostics of a whole training run, kept as at most `MOST_READINGS` intervals.

    When the list is full, neighbouring intervals are merged in pairs, and each later interval
    covers twice as many updates. `recent` is the latest finished interval of about
    `recent_seconds`, for live displays.
    """

    def __init__(self, earlier: tuple[DiagnosticsReading, ...], recent_seconds: float) -> None:
        self.all = list(earlier)
        self.recent: DiagnosticsReading | None = None
        self._stride = max((each.updates for each in earlier), default=1)
        self._recent_seconds, self._gathering = recent_seconds, DiagnosticsReading()

    def add(self, update: DiagnosticsReading) -> None:
        if len(self.all) == MOST_READINGS and self.all[-1].updates >= self._stride:
            self.all = [a + b for a, b in zip(self.all[::2], self.all[1::2], strict=True)]
            self._stride *= 2
        if self.all and self.all[-1].updates < self._stride:
            self.all[-1] += update
        else:
            self.all.append(update)
        self._gathering += update
        if not self.recent or update.seconds - self.recent.seconds >= self._recent_seconds:
            self.close_recent()

    def close_recent(self) -> None:
        """Publish the updates since the previous call as `recent`, if there were any."""
        if self._gathering.updates:
            self.recent, self._gathering = self._gathering, DiagnosticsReading()
