"""Measures the env without a learner: how its step time varies, and if copies delay each other."""

import time
from dataclasses import replace
from functools import partial

from rollbench.actors.inspection import queueing
from rollbench.actors.inspection.surveying import TakeSurvey
from rollbench.actors.stepping.interface import EVERY_ENV
from rollbench.bench.harness.setup import Setup
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.metrics.coverage import Coverage
from rollbench.core.metrics.survey import Queueing, Survey
from rollbench.core.metrics.timers import Usage
from rollbench.results.sweep import Point
from rollbench.runtime.interface import Runtime
from rollbench.runtime.window import LONGEST, WindowTask

_SURVEY_LENGTH = 5  # the survey lasts this many times --seconds, if enough episodes have ended
_ROLLOUT_LENGTH = 256
_MOST_QUEUEING_ACTORS = 8
_NOTICE_SECONDS = 0.3  # the time allowed for the start signal to reach every actor


def survey_key(setup: Setup) -> str:
    """Return a key that is equal for setups that run the same env, and can share a survey."""
    workload = setup.settings.model_dump_json(include={"env_kwargs", "wrapper", "checkpoint"})
    return f"{workload} {setup.environment.vectorization == 'native'}"


def take_survey(runtime: Runtime, job: Job, seconds: float) -> Survey | None:
    """Step one copy of the env alone, to see how its step time varies over an episode.

    Returns None for a vector env of a fixed size, since a single copy of it cannot be created, and
    for a tensor simulator, since one copy says nothing about the cost of a batch.
    """
    environment = job.collector.environment
    if (environment.fixed_envs or 1) > 1 or environment.library:
        return None
    if environment.vectorization == "threads":  # The survey times the env, and not its thread.
        in_turn = replace(environment, vectorization="sync")
        job = replace(job, collector=replace(job.collector, environment=in_turn))
    trial = TakeSurvey(_SURVEY_LENGTH * seconds, LONGEST * seconds)
    (survey,) = runtime.trial(_resized(job, actors=1, envs=1), lambda: trial)
    return survey


def window_for(job: Job, survey: Survey | None, settings: Settings) -> WindowTask:
    """Return the rule for how long to measure a job, using the survey to cover its resets."""
    how, envs = job.collector.environment.vectorization, job.collector.envs
    in_lock_step = how in ("threads", "async") and job.collector.readiness.least(envs) == envs
    at_once, batched = envs if in_lock_step else 1, 1 if how == "sync" else envs
    coverage = Coverage.of(survey, at_once, batched) if survey else None
    return WindowTask(settings.seconds, coverage, settings.quick_seconds)


def find_queueing(
    runtime: Runtime, job: Job, alone: Point, survey: Survey, seconds: float
) -> Queueing | None:
    """Test whether envs in different actors wait for a shared resource, such as one server.

    `alone` is the measured point with the fewest actors, which supplies the normal step time.
    Returns None if the job has only one actor, or if the test would take too long.
    """
    in_turn = job.collector.environment.vectorization == "sync"
    actors, envs = min(job.actors, _MOST_QUEUEING_ACTORS), 1 if in_turn else job.collector.envs
    usage = Usage.total(each.actors for each in alone.repeats)
    samples = envs * job.collector.environment.width  # the samples in one step of an actor
    step = samples * usage.share("env_step") * usage.seconds / usage.samples
    turn = 1.3 * step * max(survey.by_age) + 1e-3
    period = queueing.Meet.round_seconds(actors, turn)
    rounds = max(queueing.LEAST_ROUNDS, int(2 * seconds / period))
    settling = min(survey.slow_steps, int(_SURVEY_LENGTH * seconds / turn)) + 2
    wait = _NOTICE_SECONDS + settling * turn + min(survey.slow_seconds, _SURVEY_LENGTH * seconds)
    if actors < 2 or rounds * period > 2 * LONGEST * seconds:
        return None
    meet = partial(queueing.Meet, actors, turn, rounds, settling)
    timings = runtime.trial(_resized(job, actors, envs), lambda: meet(time.time() + wait))
    return queueing.analyse(timings, samples)


def _resized(job: Job, actors: int, envs: int) -> Job:
    """Return the job with these numbers of actors and envs, short rollouts and lock-step envs."""
    length = min(job.collector.rollout_length, _ROLLOUT_LENGTH)
    collector = replace(job.collector, envs=envs, rollout_length=length, readiness=EVERY_ENV)
    if job.sizing.inference == "central" and job.checkpoint is None:
        # Untrained actions are random, so a tiny MLP acts like the real network, without torch.
        tiny = replace(collector.policy, hidden=(1,), encoder=None)
        collector = replace(collector, policy=tiny)
    return replace(job, actors=actors, collector=collector)
