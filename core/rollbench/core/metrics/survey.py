"""The measurements of the env and the network that a sweep takes outside its windows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recurring:
    """A delay that an env incurs repeatedly: a reset, or an unusually slow step (a pause)."""

    seconds: float
    """The mean length of one delay, in seconds."""
    gaps: list[int]
    """The numbers of steps from one delay to the next, or the means of equal groups of them if
    there were many.
    """
    first: int
    """The number of steps up to and including the first delay."""

    @property
    def mean_gap(self) -> float:
        return sum(self.gaps) / len(self.gaps)

    @property
    def regular(self) -> bool:
        """Whether the delay has a fixed period, so that it hits all env copies at once."""
        return len(self.gaps) > 1 and max(self.gaps) - min(self.gaps) <= 1


@dataclass(frozen=True)
class Survey:
    """The timings of one env copy, stepped alone to see how its cost varies over time."""

    steps: int
    """The steps that the survey took, which no ledger counts."""
    seconds: float
    """The seconds that the survey took."""
    step_seconds: float
    """The mean seconds of a step, leaving out the slow start, resets and pauses."""
    by_age: list[float]
    """The relative cost of a step in each of several equal parts of the longest episode, or a
    single value if the cost does not change within an episode.
    """
    resets: Recurring | None
    """The duration and spacing of the resets, or null if no episode ended."""
    pauses: Recurring | None
    """The duration and spacing of unusually slow steps, or null if there were none."""
    slow_steps: int
    """The number of slow steps that a newly made env takes before it reaches its usual speed."""
    slow_seconds: float
    """The extra seconds that those slow steps took in total."""

    @property
    def sample_seconds(self) -> float:
        """The env's mean seconds per sample in the long run, including resets and pauses."""
        recurring = filter(None, (self.resets, self.pauses))
        return self.step_seconds + sum(each.seconds / each.mean_gap for each in recurring)


@dataclass(frozen=True)
class Queueing:
    """The delay that actors cause each other by stepping at the same instant.

    A delay shows that the envs share something, such as a server or a lock.
    """

    actors: int
    """The number of actors that took part in the measurement."""
    steps: int
    """The steps that the measurement took, which no ledger counts."""
    seconds: float
    """The seconds by which a step is delayed for each sample that is ahead of it in the queue."""
    error: float
    """The standard error of that delay, in seconds."""
    variation: float
    """The standard deviation of the step time divided by its mean, when an actor steps alone."""


@dataclass(frozen=True)
class Link:
    """The network between the actors' hosts and the replay's host, measured with Ray calls."""

    round_trip_seconds: float
    """The seconds from sending a small call to receiving its reply."""
    bytes_per_second: float
    """The bandwidth towards the replay, in bytes per second."""
