"""The candidates that a search may try, and where a move leads among them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from rollbench.analysis.moves import Move
from rollbench.bench.experiment import Experiment
from rollbench.bench.harness.setup import DEFAULT_ACTORS
from rollbench.config.job import learner_threads
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput

_LEAST_READY = 1 / 16
_MOST_THREADS = 16
_ENVS_AT_ONCE = 8  # to begin with, since one env gains nothing from a thread or a subprocess


class Candidate(NamedTuple):
    """The settings that are searched."""

    actors: int
    envs_per_actor: int
    vectorization: str
    step_ready: float
    rollout_length: int | None  # None is the default for so many envs
    learner_threads: int
    device: str
    backend: str

    @property
    def envs(self) -> int:
        return self.actors * self.envs_per_actor

    @property
    def at_once(self) -> bool:
        return self.vectorization in ("threads", "async")

    @property
    def stepping(self) -> int:
        """The envs that can be in a step at the same time."""
        actors = 1 if self.backend == "serial" else self.actors
        return actors * (1 if self.vectorization == "sync" else self.envs_per_actor)

    @property
    def subprocesses(self) -> int:
        return self.envs if self.vectorization == "async" else 0

    @property
    def processes(self) -> int:
        """Besides the learner's."""
        return self.subprocesses + (0 if self.backend == "serial" else self.actors + 1)


def held(settings: Settings) -> dict[str, tuple[Any, ...]]:
    """The choices that the user left, for each searched setting that they gave."""
    given = {n: getattr(settings, n) for n in Candidate._fields if n in settings.model_fields_set}
    return {n: v if isinstance(v, tuple) else (v,) for n, v in given.items() if v != "auto"}


@dataclass(frozen=True)
class Space:
    held: dict[str, tuple[Any, ...]]
    limits: TuneSettings
    cores: float

    @classmethod
    def of(cls, experiment: Experiment, settings: Settings, limits: TuneSettings) -> "Space":
        choices = held(settings)
        if fixed := experiment.setup.environment.fixed_envs:
            choices["envs_per_actor"] = (fixed,)
        if experiment.site.address:
            choices["backend"] = ("ray",)
        return cls(choices, limits, experiment.machine.usable_cores)

    def defaults(self, settings: Settings, vectorization: str) -> Candidate:
        """What `train` would run, within the limits."""
        usual = Candidate(**settings.model_dump(include=set(Candidate._fields)))._replace(
            actors=1 if settings.backend == "serial" else DEFAULT_ACTORS,
            envs_per_actor=Settings.model_fields["envs_per_actor"].default[0],
            vectorization=vectorization,
        )
        usual = self.within(usual)
        threads = learner_threads(settings.overridden({"actors": usual.actors}), self.cores)
        return usual._replace(learner_threads=threads)

    def within(self, wanted: Candidate) -> Candidate:
        """The nearest that the user allows. Raises `BadInput` if there is none."""
        wanted = wanted._replace(actors=self._nearest("actors", wanted.actors, wanted))
        envs = self._nearest("envs_per_actor", wanted.envs_per_actor, wanted)
        if not self._allows(found := wanted._replace(envs_per_actor=envs)):
            raise BadInput(
                f"--actors {found.actors} with --envs-per-actor {envs} is already past "
                "--max-actors, --max-envs or --max-envs-per-process"
            )
        return found

    def moved(self, start: Candidate, rollout_length: int, move: Move) -> Candidate | None:
        """`rollout_length` is the one that `start` ran with."""
        name, change = move.setting, move.change
        if isinstance(change, str):
            end = start._replace(**{name: change})  # type: ignore[arg-type]
        elif name == "step_ready":
            end = start._replace(step_ready=start.step_ready * change)
        else:
            now = rollout_length if name == "rollout_length" else getattr(start, name)
            value = self._nearest(name, now * change, start, beyond=now)
            end = start._replace(**{name: value}) if value != now else start  # type: ignore[arg-type]
        if end == start:
            return None
        if end.backend != start.backend == "ray":
            end = end._replace(actors=min(self.held.get("actors", (1,))))
            move = move._replace(same_envs=True)
        envs = start.envs / end.actors if move.same_envs else end.envs_per_actor
        if name == "vectorization":
            envs = max(envs, _ENVS_AT_ONCE)
        end = end._replace(envs_per_actor=self._nearest("envs_per_actor", envs, end))
        if end.envs != start.envs and "rollout_length" not in self.held:
            end = end._replace(rollout_length=None)
        useless = end.at_once and name == "vectorization" and end.envs_per_actor == 1
        return end if self._allows(end) and not useless else None

    def _nearest(self, name: str, wanted: float, rest: Candidate, beyond: int = 0) -> int:
        """Of a user's list, the nearest on the side of `beyond` that `wanted` is."""
        most = max(1, self._most(name, rest))
        if name not in self.held:
            return min(most, max(1, round(wanted)))
        choices = [v for v in self.held[name] if v <= most and (v - beyond) * (wanted - beyond) > 0]
        nearest = min(choices, key=lambda v: abs(math.log(v / wanted)), default=None)
        return int(nearest or beyond or min(self.held[name]))

    def _most(self, name: str, rest: Candidate) -> int:
        limits = self.limits
        if name == "actors":
            return min(limits.max_actors, limits.max_envs)
        if name == "learner_threads":
            return min(int(self.cores), _MOST_THREADS)
        if name == "rollout_length":
            return 10**6
        if rest.vectorization == "async":
            return min(limits.max_envs, limits.max_actors) // rest.actors
        sharing = rest.actors if rest.backend == "serial" else 1
        in_a_process = (limits.max_envs_per_process or limits.max_envs) // sharing
        return min(limits.max_envs // rest.actors, in_a_process)

    def _allows(self, each: Candidate) -> bool:
        least_ready = max(_LEAST_READY, 1 / each.envs_per_actor) if each.at_once else 1
        return (
            all(getattr(each, name) in choices for name, choices in self.held.items())
            and each.actors <= self.limits.max_actors
            and each.envs_per_actor <= self._most("envs_per_actor", each)
            and (each.backend == "ray" or each.actors == 1 or "actors" in self.held)
            and (each.step_ready >= least_ready or "step_ready" in self.held)
        )
