"""Ape-X DQN (Horgan et al. 2018): double and dueling Q, n-step returns and prioritized replay."""

from functools import partial

from rollbench.actors.policies.epsilon_greedy import EpsilonGreedySpec
from rollbench.algorithms.algorithm import Algorithm, learner_for_update
from rollbench.learner.dqn.options import DQNOptions, EpsilonOptions
from rollbench.replay.shards.transitions import TRANSITION_SHARDING
from rollbench.replay.transition_table import TransitionTable

ALGORITHM = Algorithm(
    name="dqn",
    options=DQNOptions,
    acting_options=EpsilonOptions,
    defaults={
        "hidden": (128, 128),
        "batch_size": 64,
        "steps_per_update": 64,
        "learning_rate": 2e-3,
        "samples_per_insert": 32.0,
        "n_step": 3,
        "max_steps": 500_000,
        "eval_every": 5000,
    },
    policy=EpsilonGreedySpec,
    table=TransitionTable,
    sharding=TRANSITION_SHARDING,
    learner=partial(learner_for_update, "rollbench.learner.dqn.update:DQNUpdate"),
)
