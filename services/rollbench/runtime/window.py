"""The measuring window: when it opens, when it closes, and the rates within it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from rollbench.core.checkpoint import Checkpoint
from rollbench.core.device_report import DeviceReport
from rollbench.core.hyperparameters import PPOSettings
from rollbench.core.ledger import Ledger
from rollbench.core.measurements import Evaluation, HostLoad, Repeat
from rollbench.core.messages import Draw, Host, Snapshot
from rollbench.core.timers import Usage
from rollbench.runtime.learning import Run
from rollbench.runtime.progress import Totals
from rollbench.runtime.resources import host_cpu_seconds

WARM_UP_UPDATES = 2
LEAST_UPDATES = 3


@dataclass(frozen=True)
class Measure:
    seconds: float

    def start(self, run: Run) -> "Window":
        return Window(self, run)


@dataclass(frozen=True)
class _Edge:
    time: float
    totals: Totals
    learner: Usage
    host_cpu: float
    device: DeviceReport
    others: Callable[[], Snapshot]


class Window:
    def __init__(self, task: Measure, run: Run) -> None:
        self.stage = "warming up"
        self.curve: tuple[Evaluation, ...] = ()
        self.checkpoint: Checkpoint | None = None
        self._task = task
        self._run = run
        self._edges: list[_Edge] = []
        self._backlog_ends = math.inf  # in samples trained
        self._burst = math.ceil(run.job.round_size / run.job.samples_per_update)
        self._lump = math.ceil(run.job.round_size / run.job.actors / run.job.samples_per_update)
        self._since_wait = 0
        self._lag_max = 0

    def reached(self, draw: Draw, waited: bool) -> bool:
        totals = self._run.totals
        self._since_wait = 0 if waited else self._since_wait + 1
        # Where one round of rollouts feeds several updates, they come in bursts. Both edges go
        # on a burst's first update, so that the window holds whole bursts and their waits.
        # A learner that never waits is fed a rollout at a time, and gets whole ones of those.
        steady = self._since_wait >= self._burst and self._since_wait % self._lump == 0
        on_edge = waited or steady
        if not self._edges:
            if self._warm(draw, waited) and on_edge:
                self._mark()
                self.stage = "measuring"
            return False
        self._lag_max = max(self._lag_max, draw.tally.lag_max)
        opening = self._edges[0]
        if (
            on_edge
            and totals.updates - opening.totals.updates >= LEAST_UPDATES
            and self._run.timer.clock() - opening.time >= self._task.seconds
        ):
            self._mark()
        return len(self._edges) == 2

    def figures(self) -> Repeat:
        opening, closing = self._edges
        before, after = opening.others(), closing.others()
        start, end = opening.totals, closing.totals
        seconds, trained = closing.time - opening.time, end.trained - start.trained
        rows, used = end.rows - start.rows, end.used - start.used

        # Each actor is timed on its own clock, between hand-offs, so these rates have no lumps.
        collected, spans, cores = 0.0, [], dict.fromkeys(after.latest.keys() - before.gone, 0.0)
        for actor in cores:
            span = after.latest[actor] - before.latest.get(actor, Usage())
            if span.samples:
                throughout = actor in before.latest and actor not in after.gone
                length = span.seconds if throughout else seconds
                collected += span.samples / length
                cores[actor] = span.cpu / length
            else:  # it handed nothing off in the window, so its latest rollout must speak for it
                span = after.latest[actor] - after.previous[actor]
            spans.append(span)
        actors = Usage.total(spans)
        if self._run.supply.parallel:
            sustainable = sum(span.samples / span.busy for span in spans)
        else:
            sustainable = actors.samples / actors.busy

        learner, replay = closing.learner - opening.learner, after.replay - before.replay
        hosts = _loads(
            self._run.supply.host,
            learner.cpu / seconds + replay.cpu / replay.seconds,
            (closing.host_cpu - opening.host_cpu) / seconds,
            [(after.hosts[actor], used) for actor, used in cores.items()],
        )
        device, algorithm = closing.device, self._run.job.algorithm
        if device.gpu_busy_seconds is not None:
            busy = device.gpu_busy_seconds - (opening.device.gpu_busy_seconds or 0.0)
            device = replace(device, gpu_busy_seconds=busy)
        if used:
            lag, reuse = (end.lag_sum - start.lag_sum) / used, rows / used
        else:  # one lump of inserts outlasted the window, so only the whole run can tell
            lag, reuse = end.policy_lag, end.samples_per_insert(self._run.job.prefill)
        return Repeat(
            seconds=seconds,
            updates=end.updates - start.updates,
            trained=trained,
            gradient_rows=rows * (algorithm.epochs if isinstance(algorithm, PPOSettings) else 1),
            samples_per_second=min(trained / seconds, sustainable),
            collected_per_second=min(collected, sustainable),
            policy_lag=lag,
            max_policy_lag=self._lag_max,
            samples_per_insert=reuse,
            episode_return=after.episodes.mean_since(before.episodes),
            actors=actors,
            replay=replay,
            learner=learner,
            hosts=hosts,
            memory_bytes={},
            device=device,
            ledger=Ledger(),
        )

    def _warm(self, draw: Draw, waited: bool) -> bool:
        totals = self._run.totals
        # With one batch prefetched, the third is drawn as the first update ends: what is queued
        # behind it piled up during start-up.
        if totals.updates == WARM_UP_UPDATES + 1:
            self._backlog_ends = totals.trained + draw.tally.backlog
        consumed = waited or totals.trained >= self._backlog_ends
        return totals.updates >= WARM_UP_UPDATES and draw.all_actors_seen and consumed

    def _mark(self) -> None:
        run = self._run
        self._edges.append(
            _Edge(
                run.timer.clock(),
                run.totals,
                run.timer.usage(run.totals.trained),
                host_cpu_seconds(run.supply.host.cores),
                run.learner.report(),
                run.supply.snapshot(),
            )
        )


def _loads(
    home: Host, ours: float, anyones: float, actors: list[tuple[Host, float]]
) -> list[HostLoad]:
    """At `home`, learner and replay use `ours` cores, and all processes together `anyones`."""
    loads = []
    for host in dict.fromkeys([home, *(host for host, _ in actors)]):
        here = [used for where, used in actors if where == host]
        used = max(sum(here) + ours, anyones) if host == home else sum(here)
        loads.append(HostLoad(host.address, host.cores, used, len(here), host == home))
    return loads
