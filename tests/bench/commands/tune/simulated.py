"""A runtime on a fake clock, whose rate for each setting is known in advance."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

from rollbench.core.metrics.ledger import Ledger
from tests import pipelines

LUCK = 1.1
"""The factor by which the first window of each setting overstates its rate."""


def true_rate(vectorization, envs):
    """Model an env that waits: threads gain from more envs up to 32, and then contend."""
    if vectorization == "sync":
        return 250
    rate = 200 * min(envs, 32 * 32 / envs)
    return rate if vectorization == "threads" else rate / 2


class SimulatedRuntime:
    def __init__(self, monkeypatch):
        self.now = 0.0
        self._windows = Counter()
        self._repeat = pipelines.point(
            actors=pipelines.usage(cpu=0.05, env_step=0.98, inference=0.01),
            learner=pipelines.usage(cpu=0.05, update=0.01, blocked=0.99),
        ).repeats[0]
        bench = "rollbench.bench"
        monkeypatch.setattr(f"{bench}.experiment.launch", lambda *_: nullcontext(self))
        monkeypatch.setattr(f"{bench}.harness.points.machine_speed", lambda: 1.0)
        for module in ("tune", "measuring"):
            monkeypatch.setattr(f"{bench}.commands.tune.{module}.time", self)

    def monotonic(self):
        return self.now

    def trial(self, job, make):
        return [None]  # no survey

    def rate(self, job):
        return true_rate(job.collector.environment.vectorization, job.collector.envs)

    def run(self, job, task, watch):
        setting = job.collector.environment.vectorization, job.collector.envs, job.sizing.inference
        # After the lucky window, the rates alternate between 1% too high and 1% too low.
        noise = 1 + 0.01 * (-1) ** job.repeat if self._windows[setting] else LUCK
        self._windows[setting] += 1
        self.now += task.seconds
        rate, repeat = self.rate(job) * noise, self._repeat
        samples = round(rate * task.seconds)
        return replace(
            repeat,
            trained=rate,
            samples_per_second=rate,
            collected_per_second=rate,
            actors=replace(repeat.actors, samples=rate),
            learner=replace(repeat.learner, samples=rate),
            ledger=Ledger(collected=samples, used=samples),
        )


class CostlyNetwork(SimulatedRuntime):
    """Models actors that spend their time on inference, which a server speeds up by `gain`."""

    def __init__(self, monkeypatch, gain):
        super().__init__(monkeypatch)
        self._gain = gain
        self._repeat = pipelines.point(
            actors=pipelines.usage(cpu=0.99, env_step=0.09, inference=0.9),
            learner=pipelines.usage(cpu=0.05, update=0.01, blocked=0.99),
        ).repeats[0]

    def rate(self, job):
        return 1000 * (self._gain if job.sizing.inference == "central" else 1)


def time_networks(monkeypatch, pays):
    """Fake the timings behind `--inference auto`, so that central wins for a spec that `pays`."""

    def seconds(spec, rows, threads):
        return 1.0 if threads is None else (0.01 if pays(spec) else 100.0)

    monkeypatch.setattr("rollbench.config.inference._seconds", seconds)
