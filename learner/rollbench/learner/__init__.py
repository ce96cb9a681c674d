"""PPO, SAC and DQN on a CPU or a GPU."""
