"""Builds whole sweep results for a pipeline with known costs, as `sweep` would analyse them."""

import random
from dataclasses import dataclass, replace
from functools import cache

from benchmarks.rig import point_of
from rollbench.analysis.advice.advising import Whereabouts, add_advice
from rollbench.analysis.verdict import judge
from rollbench.config.settings import Settings
from rollbench.core.metrics.measurements import HostLoad
from rollbench.results import store
from tests import fakes, pipelines
from tests.jobs import job
from tests.pipelines import usage

planned = cache(job)


@dataclass(frozen=True)
class Pipeline:
    """The costs are seconds per sample, except `call`, which an actor's envs pay together."""

    wait: float = 0.0
    compute: float = 1e-5
    call: float = 3e-5
    row: float = 1e-6
    learner: float = 1e-6
    cores: int = 8
    noise: float = 0.01

    def point(self, actors, envs, repeats, rng, options):
        found = planned("Synthetic-v0", actors, envs, **options)
        inference = self.call / envs + self.row
        cpu = self.compute + inference
        rate = min(actors / (self.wait + cpu), 1 / self.learner, self.cores / (cpu + self.learner))

        def repeat():
            speed = rng.lognormvariate(0, self.noise)
            used = rate * (cpu + self.learner)
            acting = {"env_step": rate * (self.wait + self.compute), "inference": rate * inference}
            idle = max(0.0, actors - sum(acting.values()))
            training = rate * self.learner
            return pipelines.point(
                usage(cpu=rate * cpu, starved=1e-9, blocked=idle, **acting),
                usage(cpu=training, update=training, blocked=max(0.0, 1 - training)),
                rate=rate,
                drift=[speed],
                hosts=[HostLoad("here", self.cores, used, actors, True)],
            ).repeats[0]

        point = point_of(found, [repeat() for _ in range(repeats)])
        point.sizing = replace(point.sizing, call_share=self.call / envs / inference)
        return point

    def swept(self, folder, actors=(1, 2), envs=8, repeats=3, seed=0, **options):
        rng, config = random.Random(seed), {"env": "Synthetic-v0", "hidden": 8, **options}
        settings = Settings.parse(config | {"actors": actors, "envs_per_actor": envs})
        points = [self.point(count, envs, repeats, rng, options) for count in actors]
        for point in points:
            point.bottleneck, point.verdict = judge(point, settings, points[0])
        result = fakes.sweep(*points, config=settings.model_dump(mode="json"))
        add_advice(result, Whereabouts(folder))
        store.save(result, folder)
        return result
