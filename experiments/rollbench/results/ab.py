"""The contents of the result.json of `ab`."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, computed_field

from rollbench.config.ab_settings import Scope
from rollbench.core.metrics.timers import Phase, Usage
from rollbench.results.common import Change, Estimate, RunResult


class Effort(BaseModel):
    """The work that one side of `ab` did in one slice, or the sum over several slices."""

    seconds: float = 0.0
    """The seconds that the work took, not counting `queued`."""
    queued: float = 0.0
    """The seconds for which the side was ready to run but waited for a core."""
    samples: float = 0.0
    """The number of samples that the side collected."""
    episodes: int = 0
    """The number of episodes that ended."""
    steps: int = 0
    """The number of steps that each env copy took."""
    phases: dict[Phase, float] = {}
    """The seconds spent in each phase, not counting `queued`."""

    def __add__(self, other: "Effort") -> "Effort":
        phases = (Usage(self.phases) + Usage(other.phases)).phases
        sums = {name: value + getattr(other, name) for name, value in self if name != "phases"}
        return Effort(phases=phases, **sums)


class Pair(BaseModel):
    """The same env steps, taken by both sides in alternating slices."""

    base: Effort
    """The work that BASE did in this pair."""
    new: Effort
    """The work that NEW did in this pair."""
    whole: bool
    """Whether the pair holds whole episodes on both sides, rather than being cut short."""
    set_aside: bool = False
    """Whether the pair is left out of the verdict, because the machine paused during it or because
    its launch disagreed with the others.
    """
    launch: int = 0
    """The number of the launch that the pair belongs to; each launch starts new processes for both
    sides.
    """


class Version(BaseModel):
    """One of the two versions of the user's code that `ab` compares."""

    name: str
    """The git reference or the folder, as the user typed it."""
    commit: str | None = None
    """The version's git commit, or null if it has none."""
    user_code: dict[str, str] | None = None
    """A hash of each of the version's own Python files, or null if they were not recorded."""
    error: str | None = None
    """Why this version failed, or null if it did not fail."""
    samples_per_second: Estimate | None = None
    """The version's samples per second, whose `median` is the rate over all pairs together, or null
    if no pair was measured.
    """
    functions: dict[str, float] = {}
    """The seconds per sample in each of the user's functions, profiled separately from the pairs,
    or empty unless the speed changed.
    """


class ScopeVerdict(BaseModel):
    """The verdict on a scope that `ab` measured before the result's main scope."""

    scope: Scope
    """The scope that was measured: `env` or `pipeline`."""
    change: Change
    """The verdict on NEW against BASE in this scope."""
    ratio: float | None = None
    """NEW's samples per second divided by BASE's, or null if too little was measured."""
    low: float | None = None
    """The lower end of the ratio's 95% interval, or null if too little was measured."""
    high: float | None = None
    """The upper end of the ratio's 95% interval, or null if too little was measured."""
    seconds: float
    """The seconds of the budget that this scope used."""


class AbResult(RunResult):
    """The result of `ab`, which times two versions of the user's code in alternation."""

    kind: Literal["ab"] = "ab"
    """Always `ab`."""
    scope: Scope
    """What was timed: `env` is the env, its wrappers and inference, and `pipeline` adds the replay
    and the learner.
    """
    threshold: float
    """The smallest relative change in speed that counts as a change, such as 0.05 for 5%."""
    budget: float
    """The most seconds that the run was allowed to measure for."""
    base: Version
    """The version that NEW is compared with."""
    new: Version
    """The version under test."""
    change: Change = "inconclusive"
    """The verdict on NEW: `faster`, `slower`, `no change`, `inconclusive` or `failed`."""
    ratio: float | None = None
    """NEW's samples per second divided by BASE's, over all pairs, or null if too little was
    measured.
    """
    low: float | None = None
    """The lower end of the ratio's 95% interval, which allows for stopping early, or null if too
    little was measured.
    """
    high: float | None = None
    """The upper end of the ratio's 95% interval, which allows for stopping early, or null if too
    little was measured.
    """
    p_value: float | None = None
    """The p-value of the difference in speed, which allows for stopping early, or null if too
    little was measured.
    """
    seconds: float = 0.0
    """The seconds of the budget that the run used, in all scopes."""
    pairs: list[Pair] = []
    """The raw timings of each pair of slices in `scope`."""
    earlier_scopes: list[ScopeVerdict] = []
    """The verdict of each scope that was measured before `scope`."""
    paced: bool = False
    """Whether both sides ran at the same time, because the env paces itself by the wall clock."""
    changed_files: list[str] = []
    """The files that differ between the two versions in a way that could affect the run."""
    unexercised: dict[str, list[int]] = {}
    """The files with a change that was not seen to run, each with the line numbers of that change
    if the file was loaded.
    """
    unwatched: list[str] = []
    """The Python child processes whose imports could not be checked."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def regressed(self) -> bool:
        """Whether NEW was slower than BASE or failed."""
        return self.change in ("slower", "failed")

    @property
    def inconclusive(self) -> bool:
        return self.change == "inconclusive"

    @property
    def scope_seconds(self) -> float:
        """The seconds of the budget that went into `scope`, without the earlier scopes."""
        return self.seconds - sum(each.seconds for each in self.earlier_scopes)

    @property
    def longest_launch(self) -> int:
        """The most steps for which both sides timed an env copy without restarting it."""
        steps: Counter[int] = Counter()
        for pair in self.pairs:
            steps[pair.launch] += min(pair.base.steps, pair.new.steps)
        return max(steps.values(), default=0)

    def totals(self) -> tuple[Effort, Effort]:
        """Return BASE's and NEW's total work over the pairs that were not set aside."""
        kept = [pair for pair in self.pairs if not pair.set_aside]
        return sum((p.base for p in kept), Effort()), sum((p.new for p in kept), Effort())
