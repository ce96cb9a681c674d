"""Soft actor-critic (Haarnoja et al. 2018), with prioritized replay."""

from functools import partial

from rollbench.actors.policies.squashed import SquashedSpec
from rollbench.algorithms.algorithm import Algorithm, learner_for_update
from rollbench.core.options.learning import OffPolicyOptions
from rollbench.learner.sac.options import SACOptions
from rollbench.replay.shards.transitions import TRANSITION_SHARDING
from rollbench.replay.transition_table import TransitionTable

ALGORITHM = Algorithm(
    name="sac",
    options=SACOptions,
    acting_options=OffPolicyOptions,
    defaults={"hidden": (256, 256), "max_steps": 100_000, "eval_every": 1000},
    policy=SquashedSpec,
    table=TransitionTable,
    sharding=TRANSITION_SHARDING,
    learner=partial(learner_for_update, "rollbench.learner.sac.update:SACUpdate"),
)
