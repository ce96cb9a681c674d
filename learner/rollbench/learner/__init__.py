"""PPO and SAC on a CPU or a GPU."""
