"""Times the replay buffer alone: inserts, sampling and priority updates."""

import random
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from rollbench.bench.micro.suite import Recipe, Suite, SuiteContext
from rollbench.bench.micro.work import Calls
from rollbench.bench.micro.workers import BenchWorker
from rollbench.config.micro_settings import MicroSettings
from rollbench.core.data import frames
from rollbench.core.data.rollout import Ints, Rollout
from rollbench.core.data.spaces import BoxActions, Observations, Spaces
from rollbench.core.errors import BadInput
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.transitions import TransitionRing, transition_bytes

_BETA_ANNEALING_SAMPLES = 10**18  # so large that β stays at its initial value
_SHARE_OF_MEMORY = 0.75
_ERROR_BATCHES = 64
_INSERTS_PER_WRITER = 16  # enough per call that the cost of starting the writers is negligible


def recipes(context: SuiteContext) -> Iterator[Recipe]:
    s = context.settings
    _check(s, context.machine.memory_bytes)
    uniform = cache(partial(full_table, s, 0.0))  # the insert and draw cases share one buffer
    for capacity in s.capacities:
        table = partial(uniform, capacity)
        for name, work in (("insert", Inserts), ("draw", Draws)):
            yield Recipe(f"uniform {name}, {capacity:,}", "transitions", partial(work, s, table))
    for capacity in s.priority_capacities:
        table = partial(full_table, s, s.priority_alpha, capacity)
        yield Recipe(f"prioritized cycle, {capacity:,}", "transitions", partial(Cycles, s, table))
    for count in s.writers:
        name = f"insert through Ray × {count}, {max(s.capacities):,}"
        yield Recipe(name, "transitions", partial(Writers, context, count))


def full_table(s: MicroSettings, alpha: float, capacity: int) -> TransitionRing:
    """Return a replay buffer that is filled to its capacity with random transitions."""
    prioritization = Prioritization(alpha, s.priority_beta, _BETA_ANNEALING_SAMPLES)
    table = TransitionRing(_spaces(s), capacity, prioritization, np.random.default_rng(s.seed))
    rollout = _rollout(s, min(capacity, 1024))
    while table.inserted < capacity:
        table.insert(_with_new_frames(rollout))
    return table


class _OnTable(Calls):
    def __init__(self, settings: MicroSettings, table: Callable[[], TransitionRing]) -> None:
        super().__init__()
        self.table = table()
        self._size = settings.batch_size
        self._handled = 0
        self.facts.bytes_per_transition = transition_bytes(_spaces(settings))

    def count(self) -> float:
        return self._handled

    def draw(self) -> Ints:
        """Draw one batch and return its keys. Images are copied out, as the learner copies them."""
        keys, batch = self.table.draw(1, self._size)
        if frames.is_cut(batch.obs):
            frames.join([*batch.obs.flat, *batch.next_obs.flat], (-1,))
        return keys


class Inserts(_OnTable):
    """Times inserts. Each call inserts one rollout into a full replay buffer."""

    def __init__(self, settings: MicroSettings, table: Callable[[], TransitionRing]) -> None:
        super().__init__(settings, table)
        self._rollout = _rollout(settings, settings.rollout_length)
        self._handled = len(self._rollout)

    def call(self) -> None:
        self.table.insert(_with_new_frames(self._rollout))


class Draws(_OnTable):
    """Times uniform sampling. Each call draws one batch from a full replay buffer."""

    def call(self) -> None:
        self._handled = len(self.draw())


class Cycles(_OnTable):
    """Times prioritized replay. Each call draws a weighted batch and updates its priorities."""

    def __init__(self, settings: MicroSettings, table: Callable[[], TransitionRing]) -> None:
        super().__init__(settings, table)
        rng = np.random.default_rng(settings.seed)
        self._errors = rng.standard_exponential((_ERROR_BATCHES, self._size), np.float32)
        self._turn = 0

    def call(self) -> None:
        began = self.clock()
        keys = self.draw()
        drawn = self.clock()
        self.table.update(keys, self._errors[self._turn % _ERROR_BATCHES])
        self.parts["draw"] += drawn - began
        self.parts["update"] += self.clock() - drawn
        self._turn += 1
        self._handled = len(keys)


class Writers(Calls):
    """Times several Ray workers that insert into a replay buffer held by another worker.

    The buffer itself counts the inserted transitions.
    """

    def __init__(self, context: SuiteContext, count: int) -> None:
        super().__init__()
        self._table = context.ray_worker(partial(_SharedTable, context.settings))
        self._table.receive()
        build = partial(_Writer, context.settings, self._table)
        self._writers = [context.ray_worker(build) for _ in range(count)]
        for writer in self._writers:
            writer.receive()
        self.facts.bytes_per_transition = transition_bytes(_spaces(context.settings))

    def call(self) -> None:
        for writer in self._writers:
            writer.send("write")
        for writer in self._writers:
            writer.receive()

    def count(self) -> float:
        self._table.send("take_count")
        return float(self._table.receive())


class _SharedTable:
    def __init__(self, settings: MicroSettings) -> None:
        self._table = full_table(settings, 0.0, max(settings.capacities))
        self._counted = self._table.inserted

    def insert(self, rollout: Rollout) -> None:
        self._table.insert(rollout)

    def take_count(self) -> int:
        before, self._counted = self._counted, self._table.inserted
        return self._counted - before

    def close(self) -> None:
        pass


class _Writer:
    def __init__(self, settings: MicroSettings, table: BenchWorker) -> None:
        self._rollout = _rollout(settings, settings.rollout_length)
        self._table = table

    def write(self) -> None:
        """Insert several rollouts, keeping two requests in flight at a time as an actor does."""
        self._table.send("insert", _with_new_frames(self._rollout))
        for _ in range(_INSERTS_PER_WRITER - 1):
            self._table.send("insert", _with_new_frames(self._rollout))
            self._table.receive()
        self._table.receive()

    def close(self) -> None:
        pass


def _spaces(s: MicroSettings) -> Spaces:
    size = s.action_size
    actions = BoxActions((size,), (-1.0,) * size, (1.0,) * size)
    return Spaces(Observations(s.obs_shape, s.obs_dtype), actions)


def _rollout(s: MicroSettings, rows: int) -> Rollout:
    rng = np.random.default_rng(s.seed)
    obs = rng.integers(0, 100, (rows + 1, *s.obs_shape), np.uint8).astype(s.obs_dtype)
    actions = rng.random((rows, s.action_size), np.float32)
    zeros, last = np.zeros(rows, np.float32), np.arange(rows) == rows - 1
    return Rollout(obs[:-1], actions, zeros, np.zeros(rows, bool), last, obs[-1:])


def _with_new_frames(rollout: Rollout) -> Rollout:
    """Change a few bytes of each image in the rollout, so that the buffer cannot deduplicate it."""
    if rollout.obs.dtype == np.uint8:
        marks = rollout.obs.reshape(len(rollout), -1)[:, :8]
        marks[:] = np.frombuffer(random.randbytes(marks.size), np.uint8).reshape(marks.shape)
    return rollout


def _check(s: MicroSettings, memory: int) -> None:
    """Raise `BadInput` if the suite's options conflict, or its buffers cannot fit in memory."""
    if s.writers and s.backend != "ray":
        raise BadInput("--writers insert through Ray, so they cannot be used with --backend serial")
    if s.rollout_length > min(s.capacities):
        raise BadInput(
            f"an insert of --rollout-length {s.rollout_length} does not fit the smallest of "
            f"--capacities, {min(s.capacities)}"
        )
    rows = sum(s.capacities) + sum(s.priority_capacities) + len(s.writers) * max(s.capacities)
    # `transition_bytes` is not used here, because it fails for a transition over 2 GiB.
    spaces = _spaces(s)
    copies = 1 if frames.shares_frames(spaces) else 2
    needed = rows * (copies * spaces.observations.nbytes + 4 * s.action_size + 18)
    if needed > _SHARE_OF_MEMORY * memory:
        raise BadInput(
            f"the replay suite's {rows:,} transitions need {needed / 2**30:,.1f} GiB, and this "
            f"machine has {memory / 2**30:.1f} GiB. Lower --capacities and "
            "--priority-capacities."
        )


SUITE = Suite(
    recipes,
    lambda s: (
        f"A call inserts {s.rollout_length:,} transitions or draws {s.batch_size:,}. A prioritized "
        "cycle draws them with importance weights and updates their priorities. Each replay buffer "
        "is full, and its capacity is in the case's name."
    ),
)
