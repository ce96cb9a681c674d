"""The algorithms that --algo can name."""

from rollbench.algorithms import dqn, ppo, sac
from rollbench.algorithms.algorithm import Algorithm

ALGORITHMS: dict[str, Algorithm] = {each.ALGORITHM.name: each.ALGORITHM for each in (ppo, sac, dqn)}
