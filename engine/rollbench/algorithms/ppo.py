"""Proximal policy optimization (Schulman et al. 2017), with V-trace for policy lag."""

from functools import partial

from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.algorithms.algorithm import Algorithm, on_engine
from rollbench.core.options.learning import OnPolicyOptions
from rollbench.learner.ppo.options import PPOOptions
from rollbench.replay.segment_table import SegmentTable

ALGORITHM = Algorithm(
    name="ppo",
    options=PPOOptions,
    acting_options=OnPolicyOptions,
    defaults={"batch_size": 2048},
    policy=StochasticSpec,
    table=SegmentTable,
    learner=partial(on_engine, "rollbench.learner.ppo.update:PPOUpdate"),
    # Without a bonus, self-play settles on a few lines of play and is lost on any other.
    self_play_defaults={"entropy_coef": 0.2},
)
