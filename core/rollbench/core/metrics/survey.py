"""What a sweep finds out about an env and the network before its first window."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recurring:
    """A cost that comes back every so many steps: a reset, or a pause."""

    seconds: float  # the mean of one
    gaps: list[int]  # steps from one to the next; if there were many, the means of equal groups
    first: int  # steps up to and including the first

    @property
    def mean_gap(self) -> float:
        return sum(self.gaps) / len(self.gaps)

    @property
    def regular(self) -> bool:
        """Whether copies that start together pay it together, for ever."""
        return len(self.gaps) > 1 and max(self.gaps) - min(self.gaps) <= 1


@dataclass(frozen=True)
class Survey:
    """How the time of one copy of the env, stepped alone, is spread over its life."""

    steps: int  # these are outside every ledger
    seconds: float
    step_seconds: float  # the mean, without the slow start, resets and pauses
    by_age: list[float]  # a step's relative cost in equal parts of the longest episode
    resets: Recurring | None  # None if no episode ended
    pauses: Recurring | None
    slow_steps: int  # at the start of the env's life
    slow_seconds: float  # that those took in excess

    @property
    def sample_seconds(self) -> float:
        """The env's time for a sample in the long run."""
        recurring = filter(None, (self.resets, self.pauses))
        return self.step_seconds + sum(each.seconds / each.mean_gap for each in recurring)


@dataclass(frozen=True)
class Queueing:
    """What it costs actors to step at the same instant, rather than one after another."""

    actors: int
    steps: int  # these are outside every ledger
    seconds: float  # by which each sample ahead of it delays a step
    error: float  # the standard error of that
    variation: float  # of the step time alone: its standard deviation over its mean


@dataclass(frozen=True)
class Link:
    """The network between the actors' hosts and the replay's, as Ray's calls see it."""

    round_trip_seconds: float
    bytes_per_second: float
