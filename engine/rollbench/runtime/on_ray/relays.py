"""What the replay's process passes on: weights to the actors, and progress to the driver."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rollbench.core.data.spaces import Floats
from rollbench.replay.replay import Replay
from rollbench.runtime.on_ray.beats import Beat
from rollbench.runtime.on_ray.protocol import WeightsRef
from rollbench.runtime.progress import LearnerState, Progress


@dataclass(frozen=True)
class Feedback:
    """Rides on the learner's next request."""

    weights: WeightsRef
    errors: Floats | None  # of the update that made these weights; None for the initial ones
    state: LearnerState


@dataclass(frozen=True)
class Status:
    """What the driver polls. Between runs there are only beats."""

    beats: list[Beat]  # since it last asked
    progress: Progress | None = None
    ages: dict[int, float] = field(default_factory=dict)  # seconds since each actor joined
    stopping: bool = False


class WeightsRelay:
    """Publishes each version in order, whatever order Ray delivers them in."""

    def __init__(self) -> None:
        self.latest: WeightsRef | None = None
        self._early: dict[int, Feedback] = {}

    def receive(self, feedback: Feedback) -> Iterator[Feedback]:
        """Yields the feedback whose turn has now come."""
        self._early[feedback.weights.version] = feedback
        while due := self._early.pop(self.latest.version + 1 if self.latest else 0, None):
            self.latest = due.weights
            yield due

    def newer_than(self, version: int) -> WeightsRef | None:
        return self.latest if self.latest and self.latest.version > version else None


class ProgressRelay:
    """Keeps the learner's latest state, and any checkpoint until it has been read."""

    def __init__(self, save_table: bool) -> None:
        self._save_table = save_table
        self.actor_pace: float | None = None
        self._state = LearnerState()

    def update(self, state: LearnerState) -> None:
        self._state = replace(state, checkpoint=state.checkpoint or self._state.checkpoint)

    def read(self, replay: Replay, stalled: float) -> Progress:
        state, self._state = self._state, replace(self._state, checkpoint=None)
        state = state.with_table(replay) if self._save_table else state
        return Progress.of(replay, state, self.actor_pace, stalled)
