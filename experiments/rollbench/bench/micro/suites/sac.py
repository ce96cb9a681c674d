"""Times the SAC learner alone: forward passes of its actor and critics, and one gradient step."""

from collections.abc import Iterator
from functools import partial

from rollbench.bench.micro import jobs
from rollbench.bench.micro.on_device import (
    TINY_LEARNING_RATE,
    Forward,
    Updates,
    sac_actor,
    sac_critics,
)
from rollbench.bench.micro.suite import Recipe, Suite, SuiteContext


def recipes(context: SuiteContext) -> Iterator[Recipe]:
    s = context.settings
    for rows in s.batches:
        settings = jobs.job_settings(
            context,
            algo="sac",
            batch_size=rows,
            replay_capacity=rows,
            steps_per_update=1,
            learning_rate=TINY_LEARNING_RATE,
        )
        job = jobs.job(context, settings)
        for name, networks in (("actor", sac_actor), ("critic", sac_critics)):
            forward = partial(Forward, s, job.collector.policy, rows, networks)
            yield Recipe(f"{name} forward, batch {rows:,}", "rows", forward)
        yield Recipe(f"update, batch {rows:,}", "rows", partial(Updates, job))


SUITE = Suite(
    recipes,
    lambda s: (
        "A call is a forward pass of the actor or of both critics in plain torch, or a whole "
        "update of the critics, the actor, the temperature and the target networks."
    ),
)
