"""Validates settings against the env and the machine, and plans the jobs that they describe."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbench.actors.envs.environment import Environment
from rollbench.bench.harness import first_look, paths, preflight
from rollbench.bench.harness.code_hashes import code_hashes
from rollbench.bench.harness.env_counts import OpenSizes
from rollbench.bench.harness.opponents import find_opponent
from rollbench.config.inference import choose_inference, inference_threads
from rollbench.config.job import Job
from rollbench.config.planning import learner_threads, plan
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, PastLagBound
from rollbench.results import checkpoints
from rollbench.results.common import Configuration, Machine
from rollbench.results.figures import configuration, joined
from rollbench.runtime.budget import TrainingTask
from rollbench.runtime.evaluation import EvaluationRules

DEFAULT_ACTORS = 2
"""The number of actors that `train` uses by default, and that `tune` starts its search from."""

_FIRST_LOOK_SETTINGS = {"env_kwargs", "wrapper", "vectorization", "autoreset", "env_device"}


class Site:
    """The machine or cluster where a run takes place, with a cache of the envs validated for it."""

    def __init__(self, machine: Machine, address: str | None, resumed: Path | None) -> None:
        self.machine, self.address = machine, address
        self.resumed = resumed  # the folder of the training run that is being resumed
        self._looks: dict[tuple[str, bool, bool], Environment | BadInput] = {}

    def look(self, settings: Settings) -> Environment:
        """Validate the env and return its description, once for each way of creating that env."""
        key = (
            settings.model_dump_json(include=_FIRST_LOOK_SETTINGS),
            max(settings.envs_per_actor) > 1,
            settings.backend == "serial" and max(settings.actors) > 1,
        )
        if key not in self._looks:
            try:
                self._looks[key] = first_look.look(settings, attached=self.address is not None)
            except BadInput as error:
                self._looks[key] = error
        if isinstance(found := self._looks[key], BadInput):
            raise found
        return found


class Setup:
    """One variant's validated settings, its env, and the job for each of its points.

    The constructor raises `BadInput` for every mistake that can be found before Ray starts.
    """

    def __init__(
        self,
        site: Site,
        settings: Settings,
        overrides: Mapping[str, Any],
        open_sizes: OpenSizes | None = None,
    ) -> None:
        self.overrides = dict(overrides)  # the settings that distinguish this variant
        self._site, machine = site, site.machine
        self._typed = settings.model_dump(mode="json", include=set(paths.PATH_SETTINGS))
        settings = paths.located(settings)
        if site.address is None:
            preflight.check_machine(settings, machine)
        else:
            preflight.check_address(site.address, settings.backend)
        local = site.look(settings)
        self._inputs = None
        if start := settings.checkpoint or site.resumed:
            self._inputs = checkpoints.trained_inputs(start, local)
        self.warnings = [*settings.unused(), *local.warnings]
        if self._inputs:
            self.warnings += self._inputs.warnings(local.spaces, settings.normalize)
            local = replace(local, spaces=self._inputs.spaces)
        self.settings = first_look.with_env_defaults(settings, local)
        self.environment = replace(local, source=local.source.shipped()) if site.address else local
        if local.library and open_sizes:
            self.settings = open_sizes.chosen(self.settings, local, self._fits)
        self.points = self._points_within_lag_bound()
        threads = learner_threads(self._at_points(), machine.usable_cores)
        self.settings = self.settings.model_copy(
            update={"learner_threads": threads, "vectorization": local.vectorization}
        )
        self.user_code = code_hashes(settings, local.files)
        self._choose_inference(threads)
        self.jobs = list(map(self.plan, self.points))
        if site.address is None:
            preflight.check_memory(self.jobs[-1], machine)
        path, policy = settings.checkpoint, self.jobs[0].collector.policy
        self.checkpoint = None if path is None else checkpoints.to_start_from(path, policy)
        self._opponent = find_opponent(settings, self._typed["opponent"], self.jobs[0].collector)

    def resize(self, changes: Mapping[str, Any]) -> None:
        """Change the sizes of the batch and the rollouts at every point."""
        self.settings = self.settings.overridden(changes)
        self.jobs = list(map(self.plan, self.points))

    def _points_within_lag_bound(self) -> list[dict[str, Any]]:
        """Return the points that can run, and warn of the others. At least one must remain."""
        points, refusals = [], []
        # The largest point comes first, so that the advice in its error holds for all the points.
        for point in reversed(self.settings.points()):
            try:
                self.plan(point)
                points.append(point)
            except PastLagBound as error:
                refusals.append((configuration(Configuration(**point)), error))
        if not points:
            raise refusals[0][1]
        if refusals:
            names = joined([name for name, _ in reversed(refusals)])
            self.warnings.append(f"The sweep leaves out {names}. {refusals[0][1]}")
        return points[::-1]

    def _at_points(self) -> Settings:
        """Return the settings with only those actor counts that will run."""
        actors = tuple(sorted({point["actors"] for point in self.points}))
        return self.settings.model_copy(update={"actors": actors})

    def _fits(self, point: Mapping[str, Any]) -> bool:
        """Return whether the algorithm and this machine's memory allow a point of these sizes."""
        try:
            job = self.plan(point)
            if self._site.address is None:
                preflight.check_memory(job, self._site.machine)
        except BadInput:
            return False
        return True

    def _choose_inference(self, threads_of_learner: int) -> None:
        """Replace `--inference auto` in the settings with one choice for all of their points."""
        settings, machine = self._at_points(), self._site.machine
        threads = inference_threads(settings, machine.usable_cores, threads_of_learner)
        job, attached = self.plan(self.points[-1]), self._site.address is not None
        if not attached:  # timing builds the network, so first refuse one that no mode has room for
            preflight.check_memory(replace(job, actors=1), machine)
        # The driver of a cluster may have no GPU itself, so there the device must be asked for.
        gpu = settings.device == "cuda" or (settings.device == "auto" and bool(machine.gpus))
        # A policy that can act on the simulator's device should not leave it. A torch simulator on
        # the CPU is no different from other envs in that respect.
        environment = self.environment
        is_apart = environment.library == "jax" or environment.device != "cpu"
        stays = is_apart and environment.acts_on_device(job.collector.policy)
        mode = "actor" if stays and settings.inference == "auto" else settings.inference
        choice = choose_inference(
            settings.model_copy(update={"inference": mode, "inference_threads": threads}),
            job.collector.policy,
            job.collector.columns,
            machine.usable_cores,
            gpu,
            attached,
        )
        if choice == "actor" and settings.inference_threads and not self.overrides:
            self.warnings.append(
                "--inference-threads is ignored, because each actor runs the network on one "
                "thread. It applies to --inference central."
            )
        update = {"inference_threads": threads} if choice == "central" else {}
        self.settings = self.settings.model_copy(update={"inference": choice, **update})

    def plan(self, changes: Mapping[str, Any]) -> Job:
        """Return the job for these settings with `changes` applied, such as another actor count.

        A change to a setting that this setup already overrides is ignored.
        """
        settings = self.settings.overridden(
            {name: value for name, value in changes.items() if name not in self.overrides}
        )
        if self._inputs and self._inputs.normalized is not None:
            settings = settings.model_copy(update={"normalize": self._inputs.normalized})
        memory, attached = self._site.machine.memory_bytes, self._site.address is not None
        return plan(settings, self.environment, memory, attached)

    def config(self) -> dict[str, Any]:
        """Return every setting, with defaults filled in and paths as the user typed them."""
        return self.settings.model_dump(mode="json") | self._typed

    def threads(self) -> dict[str, int]:
        """Return each role's compute threads, and those of central inference if it is used."""
        sizing = self.jobs[0].sizing
        threads = {"actors": 1, "replay": 1, "learner": sizing.learner_threads}
        is_central = sizing.inference != "actor"
        return threads | ({"inference": sizing.inference_threads} if is_central else {})

    def training_task(self) -> TrainingTask:
        """Return the settings that say when training stops and how it is evaluated."""
        s = self.settings
        rules = EvaluationRules(
            s.eval_episodes, s.eval_episode_steps, s.eval_actors, self._opponent
        )
        return TrainingTask(s.max_steps, s.target_return, s.eval_every, rules)
