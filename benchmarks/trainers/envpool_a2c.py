"""A single-file A2C on 64 of EnvPool's Acrobots.

Like most such scripts, it also counts the steps in which an env only resets.
"""

import envpool
import own_count
import torch
from torch import nn

ENVS, ROLLOUT, DISCOUNT = 64, 32, 0.99

if __name__ == "__main__":
    envs = envpool.make("Acrobot-v1", env_type="gymnasium", num_envs=ENVS)
    network = nn.Sequential(nn.Linear(6, 64), nn.Tanh(), nn.Linear(64, 4))  # 3 logits and a value
    optimizer = torch.optim.Adam(network.parameters(), 3e-4)
    observation, _ = envs.reset()
    global_step = 0
    while True:
        rollout = []
        for _ in range(ROLLOUT):
            output = network(torch.as_tensor(observation))
            policy = torch.distributions.Categorical(logits=output[:, :3])
            action = policy.sample()
            observation, reward, terminated, truncated, _ = envs.step(action.numpy())
            global_step += ENVS
            goes_on = torch.as_tensor(~(terminated | truncated))
            rollout.append((policy.log_prob(action), output[:, 3], torch.tensor(reward), goes_on))
        returns, loss = network(torch.as_tensor(observation))[:, 3].detach(), 0
        for log_prob, value, reward, goes_on in reversed(rollout):
            returns = reward + DISCOUNT * goes_on * returns
            advantage = returns - value
            loss += (advantage.square() / 2 - log_prob * advantage.detach()).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        own_count.log(global_step)
