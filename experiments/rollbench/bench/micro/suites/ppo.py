"""The PPO learner alone: its forward pass, and one epoch."""

from collections.abc import Iterator
from functools import partial

from rollbench.bench.micro import jobs
from rollbench.bench.micro.on_device import STANDING_STILL, Forward, Updates, ppo_networks
from rollbench.bench.micro.suite import Context, Recipe, Suite
from rollbench.core.errors import BadInput


def recipes(context: Context) -> Iterator[Recipe]:
    s = context.settings
    for rows in s.batches:
        minibatch = min(rows, s.minibatch_size)
        if rows % minibatch:
            raise BadInput(f"--minibatch-size {minibatch} must divide {rows}, one of --batches")
        settings = jobs.job_settings(
            context,
            batch_size=rows,
            minibatch_size=minibatch,
            rollout_length=rows,
            epochs=1,
            learning_rate=STANDING_STILL,
        )
        job = jobs.job(context, settings)
        forward = partial(Forward, s, job.collector.policy, rows, ppo_networks)
        yield Recipe(f"forward, batch {rows:,}", "rows", forward)
        yield Recipe(f"update, batch {rows:,}", "rows", partial(Updates, job))


SUITE = Suite(
    recipes,
    lambda s: (
        "A call is the policy and value networks in plain torch, or the learner's whole update: "
        f"returns, then one epoch in minibatches of {s.minibatch_size:,}."
    ),
)
