"""The contents of the result.json of `ab`."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, computed_field

from rollbench.config.ab_settings import Scope
from rollbench.core.metrics.timers import Phase, Usage
from rollbench.results.common import Change, Estimate, RunResult


class Effort(BaseModel):
    """What one side did in one slice, or in several."""

    seconds: float = 0.0  # without `queued`
    queued: float = 0.0  # ready to run, but waiting for a core
    samples: float = 0.0
    episodes: int = 0  # that ended
    steps: int = 0  # of each env
    phases: dict[Phase, float] = {}  # seconds, likewise without `queued`

    def __add__(self, other: "Effort") -> "Effort":
        phases = (Usage(self.phases) + Usage(other.phases)).phases
        sums = {name: value + getattr(other, name) for name, value in self if name != "phases"}
        return Effort(phases=phases, **sums)


class Pair(BaseModel):
    """The same stretch of work on both sides, done in alternating slices."""

    base: Effort
    new: Effort
    whole: bool  # whether it ended with an episode on both sides, or was cut short
    set_aside: bool = False  # as a pause of the machine, or with the rest of its launch
    launch: int = 0  # each has new processes


class Version(BaseModel):
    name: str  # the git reference or the folder, as typed
    commit: str | None = None
    user_code: dict[str, str] | None = None
    error: str | None = None
    samples_per_second: Estimate | None = None  # its `median` is the rate over all the pairs
    functions: dict[str, float] = {}  # the user's own: seconds per sample, outside the pairs


class ScopeVerdict(BaseModel):
    """What was found in a scope that was measured before the one that the result details."""

    scope: Scope
    change: Change
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    seconds: float


class AbResult(RunResult):
    kind: Literal["ab"] = "ab"
    scope: Scope
    threshold: float
    budget: float
    base: Version
    new: Version
    change: Change = "inconclusive"
    ratio: float | None = None  # NEW ÷ BASE, of samples per second over all the pairs
    low: float | None = None  # a 95% interval, which like the p-value allows for stopping early
    high: float | None = None
    p_value: float | None = None
    seconds: float = 0.0  # of the budget
    pairs: list[Pair] = []
    earlier_scopes: list[ScopeVerdict] = []
    paced: bool = False  # whether the env keeps time by the wall clock, so both sides ran at once
    changed_files: list[str] = []  # that differ between the versions in a way that could matter
    # Those with a change that was not seen to run. Its lines are given if the file was loaded.
    unexercised: dict[str, list[int]] = {}
    unwatched: list[str] = []  # Python child processes whose imports could not be checked

    @computed_field  # type: ignore[prop-decorator]
    @property
    def regressed(self) -> bool:
        return self.change in ("slower", "failed")

    @property
    def inconclusive(self) -> bool:
        return self.change == "inconclusive"

    @property
    def scope_seconds(self) -> float:
        """The part of `seconds` that went into `pairs`."""
        return self.seconds - sum(each.seconds for each in self.earlier_scopes)

    @property
    def longest_launch(self) -> int:
        """The most steps that an env was timed for without a restart, on both sides."""
        steps: Counter[int] = Counter()
        for pair in self.pairs:
            steps[pair.launch] += min(pair.base.steps, pair.new.steps)
        return max(steps.values(), default=0)

    def totals(self) -> tuple[Effort, Effort]:
        """BASE's and NEW's, over the pairs that count."""
        kept = [pair for pair in self.pairs if not pair.set_aside]
        return sum((p.base for p in kept), Effort()), sum((p.new for p in kept), Effort())
