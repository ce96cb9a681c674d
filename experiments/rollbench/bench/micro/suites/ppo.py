"""Times the PPO learner alone: the forward pass of its networks, and one epoch of training."""

from collections.abc import Iterator
from functools import partial

from rollbench.bench.micro import jobs
from rollbench.bench.micro.on_device import TINY_LEARNING_RATE, Forward, Updates, ppo_networks
from rollbench.bench.micro.suite import Recipe, Suite, SuiteContext
from rollbench.core.errors import BadInput


def recipes(context: SuiteContext) -> Iterator[Recipe]:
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
            learning_rate=TINY_LEARNING_RATE,
        )
        job = jobs.job(context, settings)
        forward = partial(Forward, s, job.collector.policy, rows, ppo_networks)
        yield Recipe(f"forward, batch {rows:,}", "rows", forward)
        yield Recipe(f"update, batch {rows:,}", "rows", partial(Updates, job))


SUITE = Suite(
    recipes,
    lambda s: (
        "A call is a forward pass of the policy and value networks in plain torch, or a whole "
        f"update, which computes returns and trains one epoch in minibatches of "
        f"{s.minibatch_size:,}."
    ),
)
