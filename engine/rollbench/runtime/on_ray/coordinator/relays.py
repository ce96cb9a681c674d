"""Passes the learner's weights on to the actors, and its progress on to the driver."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rollbench.core.data.checkpoint import Checkpoint
from rollbench.core.data.messages import Member
from rollbench.core.data.spaces import Floats
from rollbench.core.data.weights import Weights
from rollbench.runtime.on_ray.beats import Beat
from rollbench.runtime.progress import LearnerState, Progress


@dataclass(frozen=True)
class Feedback:
    """The results of one update, which the learner sends with its next request for a batch."""

    weights: Weights
    errors: Floats | None  # the rows' errors, which set priorities; None with the initial weights
    state: LearnerState


@dataclass(frozen=True)
class RunStatus:
    """The coordinator's reply to the driver's poll. Between runs it holds only heartbeats."""

    beats: list[Beat]  # those that arrived since the previous poll
    progress: Progress | None = None
    ages: dict[Member, float] = field(default_factory=dict)  # seconds since each process joined
    stopping: bool = False


class WeightsRelay:
    """Publishes the versions of the weights in order, even if they arrive out of order."""

    def __init__(self) -> None:
        self.latest: Weights | None = None
        self._early: dict[int, Feedback] = {}

    def receive(self, feedback: Feedback) -> Iterator[Feedback]:
        """Store this feedback, and yield each one whose earlier versions have all arrived."""
        self._early[feedback.weights.version] = feedback
        while due := self._early.pop(self.latest.version + 1 if self.latest else 0, None):
            self.latest = due.weights
            yield due

    def newer_than(self, version: int) -> Weights | None:
        return self.latest if self.latest and self.latest.version > version else None


class ProgressRelay:
    """Keeps the learner's latest state for the driver, and keeps a checkpoint until it is read."""

    def __init__(self) -> None:
        self.actor_pace: float | None = None
        self._state = LearnerState()

    def update(self, state: LearnerState) -> None:
        self._state = replace(state, checkpoint=state.checkpoint or self._state.checkpoint)

    def keep(self, checkpoint: Checkpoint) -> None:
        self._state = replace(self._state, checkpoint=checkpoint)

    def read(self) -> LearnerState:
        state, self._state = self._state, replace(self._state, checkpoint=None)
        return state
