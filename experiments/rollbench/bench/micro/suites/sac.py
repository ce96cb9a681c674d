"""The SAC learner alone: its actor, its critics, and one gradient step."""

from collections.abc import Iterator
from functools import partial

from rollbench.bench.micro import jobs
from rollbench.bench.micro.on_device import (
    STANDING_STILL,
    Forward,
    Updates,
    sac_actor,
    sac_critics,
)
from rollbench.bench.micro.suite import Context, Recipe, Suite


def recipes(context: Context) -> Iterator[Recipe]:
    s = context.settings
    for rows in s.batches:
        settings = jobs.job_settings(
            context,
            algo="sac",
            batch_size=rows,
            replay_capacity=rows,
            steps_per_update=1,
            learning_rate=STANDING_STILL,
        )
        job = jobs.job(context, settings)
        for name, networks in (("actor", sac_actor), ("critic", sac_critics)):
            forward = partial(Forward, s, job.collector.policy, rows, networks)
            yield Recipe(f"{name} forward, batch {rows:,}", "rows", forward)
        yield Recipe(f"update, batch {rows:,}", "rows", partial(Updates, job))


SUITE = Suite(
    recipes,
    lambda s: (
        "A call is the actor or both critics in plain torch, or the learner's whole update: one "
        "step of the critics, the actor, the temperature and the targets."
    ),
)
