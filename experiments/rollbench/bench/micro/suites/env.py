"""Times the env alone under random actions, as a single copy and in batches."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.bench.micro.stepping import Stepping
from rollbench.bench.micro.suite import Recipe, Suite, SuiteContext
from rollbench.core.errors import BadInput


def recipes(context: SuiteContext) -> Iterator[Recipe]:
    s, usual = context.settings, context.environment
    plain = _unvectorized(context)

    def build(environment: Environment, envs: int) -> Stepping:
        seeds, first = np.random.SeedSequence(s.seed), context.reserve_indices(envs)
        return context.own(closing(Stepping(environment, envs, seeds, first_index=first)))

    yield Recipe("single", "steps", partial(build, plain or usual, 1), 1)
    for envs in s.envs:
        if plain:
            yield Recipe(f"sync × {envs:,}", "steps", partial(build, plain, envs), envs)
        if usual.vectorization == "native":
            yield Recipe(f"native × {envs:,}", "steps", partial(build, usual, envs), envs)


def _unvectorized(context: SuiteContext) -> Environment | None:
    """Return the env as separate copies, or None if it exists only as a vector env."""
    if context.environment.vectorization == "sync":
        return context.environment
    try:
        return context.described("sync")
    except BadInput:
        return None


SUITE = Suite(
    recipes,
    lambda s: (
        f"A call steps every copy of {s.env} once. Resets are timed separately, except in a "
        "native vector env, where they count as steps. For a tensor simulator, a call is a short "
        "rollout on its device."
    ),
)
