"""Times the whole actor-learner pipeline on an env whose steps cost almost nothing."""

from collections.abc import Iterator
from functools import cache, partial

from rollbench.bench.micro import jobs
from rollbench.bench.micro.pipeline import PipelineWork
from rollbench.bench.micro.suite import Recipe, Suite, SuiteContext
from rollbench.config.job import Job
from rollbench.config.settings import algorithm_title
from rollbench.results.figures import counted
from rollbench.runtime.interface import Runtime
from rollbench.runtime.launch import launch

_SAC_CAPACITY = 10_000  # small enough for large observations


def recipes(context: SuiteContext) -> Iterator[Recipe]:
    s, machine = context.settings, context.machine
    settings = jobs.job_settings(
        context,
        algo=s.algo,
        algo_kwargs=s.algo_kwargs,
        actors=s.actors,
        batch_size=s.batch_size,
        replay_capacity=_SAC_CAPACITY,
        rollout_length=s.rollout_length,
        # Allow enough lag for one rollout from every actor. A sweep would ask the user to do this.
        max_policy_lag=max(4, max(s.actors) * s.rollout_length // s.batch_size),
    )

    @cache
    def runtime() -> Runtime:
        return context.own(launch(settings, machine.usable_cores, len(machine.gpus)))

    def build(job: Job) -> PipelineWork:
        return PipelineWork(runtime(), job)

    for actors in s.actors:
        job = jobs.job(context, settings, actors)
        yield Recipe(counted(actors, "actor"), "samples", partial(build, job))


SUITE = Suite(
    recipes,
    lambda s: (
        f"A call is one {algorithm_title(s.algo)} update of the running pipeline, on batches of "
        f"{s.batch_size:,} from rollouts of {s.rollout_length:,}. The shares divide up the "
        "learner's time."
    ),
)
