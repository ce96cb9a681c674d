# PPO for MuJoCo's tasks: rollbench train Hopper-v5 --config examples/mujoco-ppo.yaml
# docs/performance.md has the returns that it reaches.
max_steps: 1_000_000
actors: 2
envs_per_actor: 8
batch_size: 2048
minibatch_size: 256
epochs: 10
learning_rate: 5e-4
initial_std: 0.6  # at 1, HalfCheetah stalls near a return of 1,500
entropy_coef: 0.01  # without it, the noise dies away before Hopper has learnt to hop
gamma: 0.995  # at 0.99, Hopper learns to run fast and fall before the episode ends
max_policy_lag: 0
eval_every: 100_000
eval_episodes: 20
