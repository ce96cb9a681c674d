"""A training run's diagnostics, averaged over stretches of it, so that their number is bounded."""

from dataclasses import dataclass, field

MOST_READINGS = 200
BY_EPISODE = ("episode_return", "episode_length")  # the others are means over updates


@dataclass(frozen=True)
class DiagnosticsReading:
    """Of the stretch that ends at so many samples and seconds."""

    samples: int = 0
    seconds: float = 0.0
    updates: int = 0
    episodes: int = 0  # that ended in it
    values: dict[str, float] = field(default_factory=dict)

    def __add__(self, later: "DiagnosticsReading") -> "DiagnosticsReading":
        updates, episodes = self.updates + later.updates, self.episodes + later.episodes
        values = dict(self.values)
        for name, value in later.values.items():
            share = later.episodes / episodes if name in BY_EPISODE else later.updates / updates
            earlier = values.get(name, value)
            values[name] = earlier + share * (value - earlier)
        return DiagnosticsReading(later.samples, later.seconds, updates, episodes, values)


class Readings:
    """When there are too many, neighbours are joined, and later ones cover twice the updates."""

    def __init__(self, earlier: tuple[DiagnosticsReading, ...], recent_seconds: float) -> None:
        self.all = list(earlier)
        self.recent: DiagnosticsReading | None = (
            None  # the latest stretch of about `recent_seconds`
        )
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
        if self._gathering.updates:
            self.recent, self._gathering = self._gathering, DiagnosticsReading()
