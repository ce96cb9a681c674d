"""Proximal policy optimization (Schulman et al. 2017), with V-trace for policy lag."""

from functools import partial

from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.algorithms.algorithm import Algorithm, learner_for_update
from rollbench.core.options.learning import OnPolicyOptions
from rollbench.learner.ppo.options import PPOOptions
from rollbench.replay.segment_table import SegmentTable
from rollbench.replay.shards.segments import SEGMENT_SHARDING

ALGORITHM = Algorithm(
    name="ppo",
    options=PPOOptions,
    acting_options=OnPolicyOptions,
    defaults={"batch_size": 2048},
    policy=StochasticSpec,
    table=SegmentTable,
    sharding=SEGMENT_SHARDING,
    learner=partial(learner_for_update, "rollbench.learner.ppo.update:PPOUpdate"),
    # Without an entropy bonus, self-play repeats a few openings and plays badly in all others.
    self_play_defaults={"entropy_coef": 0.2},
)
