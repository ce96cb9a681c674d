"""The learner, which trains a policy by PPO, SAC, DQN or a user's algorithm, on a CPU or a GPU."""
