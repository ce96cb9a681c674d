"""The algorithms that --algo can name."""

from rollbench.algorithms import dqn, ppo, sac

ALGORITHMS = {each.ALGORITHM.name: each.ALGORITHM for each in (ppo, sac, dqn)}
