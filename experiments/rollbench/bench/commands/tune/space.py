"""Defines the candidates that a search may try, and applies a change of one setting to them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from rollbench.analysis.tuning_moves import CENTRAL, Move
from rollbench.bench.experiment import Experiment
from rollbench.bench.harness.env_counts import usual_envs
from rollbench.bench.harness.setup import DEFAULT_ACTORS
from rollbench.config.planning import learner_threads
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput

_LEAST_STEP_READY = 1 / 16
_MOST_THREADS = _MOST_SHARDS = 16
# A switch to threads or subprocesses starts with this many envs per actor, since one gains nothing.
_ENVS_AT_ONCE = 8
_LARGE_MLP = 50_000  # a built-in MLP with fewer weights is not worth moving out of the actors


class Candidate(NamedTuple):
    """One combination of values for the settings that `tune` searches over."""

    actors: int
    envs_per_actor: int
    vectorization: str
    step_ready: float
    rollout_length: int | None  # None means the default length for this number of envs
    learner_threads: int
    device: str
    backend: str
    inference: str = "actor"
    replay_shards: int = 1

    @property
    def envs(self) -> int:
        return self.actors * self.envs_per_actor

    @property
    def at_once(self) -> bool:
        """Whether an actor steps its envs concurrently, in threads or in subprocesses."""
        return self.vectorization in ("threads", "async")

    @property
    def stepping(self) -> int:
        """The number of envs that can be in the middle of a step at the same time."""
        actors = 1 if self.backend == "serial" else self.actors
        return actors * (1 if self.vectorization == "sync" else self.envs_per_actor)

    @property
    def subprocesses(self) -> int:
        return self.envs if self.vectorization == "async" else 0

    @property
    def processes(self) -> int:
        """The number of processes for the candidate's actors, its envs and its replay."""
        replay = 1 + (self.replay_shards if self.replay_shards > 1 else 0)
        return self.subprocesses + (0 if self.backend == "serial" else self.actors + replay)


def user_choices(settings: Settings) -> dict[str, tuple[Any, ...]]:
    """Return the values that the search may use for each setting that the user gave.

    For example, --actors 2,4 yields {"actors": (2, 4)}.
    """
    given = {n: getattr(settings, n) for n in Candidate._fields if n in settings.model_fields_set}
    return {n: v if isinstance(v, tuple) else (v,) for n, v in given.items() if v != "auto"}


@dataclass(frozen=True)
class SearchSpace:
    """The candidates that the user's settings and limits allow."""

    user_choices: dict[str, tuple[Any, ...]]
    limits: TuneSettings
    cores: float
    attached: bool = False  # whether the search runs on a cluster
    large_network: bool = True  # whether central inference could pay
    tensor_envs: int | None = None  # for a tensor simulator, the envs that `train` gives its actor

    @classmethod
    def of(cls, experiment: Experiment, settings: Settings, limits: TuneSettings) -> "SearchSpace":
        choices = user_choices(settings)
        if fixed := experiment.setup.environment.fixed_envs:
            choices["envs_per_actor"] = (fixed,)
        if experiment.site.address:
            choices["backend"] = ("ray",)
        policy, attached = experiment.jobs[0].collector.policy, experiment.site.address is not None
        large_network = policy.encoder is not None or policy.size >= _LARGE_MLP
        is_tensor = experiment.setup.environment.library is not None
        tensor_envs = usual_envs(settings, actors=1) if is_tensor else None
        cores = experiment.machine.usable_cores
        return cls(choices, limits, cores, attached, large_network, tensor_envs)

    def has_server(self, each: Candidate) -> bool:
        """Return whether a candidate needs an inference server. A lone local actor has none."""
        is_alone = each.backend == "serial" or (each.actors == 1 and not self.attached)
        return each.inference == "central" and not is_alone

    def defaults(self, settings: Settings, vectorization: str) -> Candidate:
        """Return the candidate that `train` would run by default, reduced to fit the limits.

        Its `inference` is still "auto", unless the user chose a mode.
        """
        usual = Candidate(**settings.model_dump(include=set(Candidate._fields)))._replace(
            actors=1 if settings.backend == "serial" or self.tensor_envs else DEFAULT_ACTORS,
            envs_per_actor=self.tensor_envs or Settings.model_fields["envs_per_actor"].default[0],
            vectorization=vectorization,
        )
        usual = self.within(usual)
        threads = learner_threads(settings.overridden({"actors": usual.actors}), self.cores)
        return usual._replace(learner_threads=threads)

    def within(self, wanted: Candidate) -> Candidate:
        """Return the allowed candidate closest to `wanted`. Raises `BadInput` if there is none."""
        wanted = wanted._replace(actors=self._nearest("actors", wanted.actors, wanted))
        envs = self._nearest("envs_per_actor", wanted.envs_per_actor, wanted)
        if not self._allows(found := wanted._replace(envs_per_actor=envs)):
            raise BadInput(
                f"--actors {found.actors} with --envs-per-actor {envs} is already past "
                "the limit of --max-actors, --max-envs or --max-envs-per-process. Ask for fewer, "
                "or raise the limit."
            )
        return found

    def moved(self, start: Candidate, rollout_length: int, move: Move) -> Candidate | None:
        """Apply a move, such as doubling the actors, and return the resulting candidate.

        Returns None if the move changes nothing or its result is not allowed. `rollout_length` is
        the length that `start` actually ran with.
        """
        name, change = move.setting, move.change
        if isinstance(change, str):
            end = start._replace(**{name: change})  # type: ignore[arg-type]
        elif name == "step_ready":
            end = start._replace(step_ready=start.step_ready * change)
        else:
            now = rollout_length if name == "rollout_length" else getattr(start, name)
            value = self._nearest(name, now * change, start, beyond=now)
            end = start._replace(**{name: value}) if value != now else start  # type: ignore[arg-type]
        if end == start or (move == CENTRAL and not self.large_network):
            return None
        if end.backend != start.backend == "ray":
            end = end._replace(actors=min(self.user_choices.get("actors", (1,))))
            move = move._replace(same_envs=True)
        envs = start.envs / end.actors if move.same_envs else end.envs_per_actor
        if name == "vectorization":
            envs = max(envs, _ENVS_AT_ONCE)
        end = end._replace(envs_per_actor=self._nearest("envs_per_actor", envs, end))
        if end.envs != start.envs and "rollout_length" not in self.user_choices:
            end = end._replace(rollout_length=None)
        useless = end.at_once and name == "vectorization" and end.envs_per_actor == 1
        return end if self._allows(end) and not useless else None

    def _nearest(self, name: str, wanted: float, others: Candidate, beyond: int = 0) -> int:
        """Return the allowed value of a setting that is closest to `wanted`.

        If the user listed values, only those count that lie on the same side of `beyond` as
        `wanted` does, so that a move keeps its direction.
        """
        most = max(1, self._most(name, others))
        if name not in self.user_choices:
            return min(most, max(1, round(wanted)))
        choices = [
            v for v in self.user_choices[name] if v <= most and (v - beyond) * (wanted - beyond) > 0
        ]
        nearest = min(choices, key=lambda v: abs(math.log(v / wanted)), default=None)
        return int(nearest or beyond or min(self.user_choices[name]))

    def _most(self, name: str, others: Candidate) -> int:
        """Return the largest value that the limits allow for a setting, given the others."""
        limits = self.limits
        if name == "actors":
            return min(limits.max_actors, limits.max_envs)
        if name == "learner_threads":
            return min(int(self.cores), _MOST_THREADS)
        if name == "replay_shards":
            return _MOST_SHARDS if self.attached else min(_MOST_SHARDS, int(self.cores))
        if name == "rollout_length":
            return 10**6
        if others.vectorization == "async":
            return min(limits.max_envs, limits.max_actors) // others.actors
        sharing = others.actors if others.backend == "serial" else 1
        in_a_process = (limits.max_envs_per_process or limits.max_envs) // sharing
        return min(limits.max_envs // others.actors, in_a_process)

    def _allows(self, each: Candidate) -> bool:
        least_ready = max(_LEAST_STEP_READY, 1 / each.envs_per_actor) if each.at_once else 1
        return (
            all(getattr(each, name) in choices for name, choices in self.user_choices.items())
            and each.actors <= self.limits.max_actors
            and each.envs_per_actor <= self._most("envs_per_actor", each)
            and (each.backend == "ray" or each.actors == 1 or "actors" in self.user_choices)
            and (each.backend == "ray" or each.replay_shards == 1)
            and (each.step_ready >= least_ready or "step_ready" in self.user_choices)
        )
