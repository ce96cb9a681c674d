"""Advantage actor-critic (Mnih et al. 2016), as an algorithm of your own.

    rollbench train CartPole-v1 --algo examples/a2c.py:A2C --target-return 475
    rollbench sweep CartPole-v1 --algo examples/a2c.py:A2C --algo-kwargs '{"entropy_coef": 0}'

docs/training.md describes the protocol.
"""

import torch
from torch import Tensor

from rollbench.bench import AlgorithmOptions, Batch, PolicyNetwork


class A2C:
    # Actors sample from the policy as they do for PPO, and each batch holds new episode segments.
    acts_like = "ppo"

    def __init__(
        self,
        policy: PolicyNetwork,
        options: AlgorithmOptions,
        gae_lambda: float = 0.95,
        value_coef: float = 0.5,
        entropy_coef: float = 0.01,
        max_grad_norm: float = 0.5,
    ) -> None:
        """Build the critic and optimizer. The arguments after `options` come from --algo-kwargs."""
        self.gae_lambda = gae_lambda
        self.value_coef = value_coef
        self.entropy_coef = entropy_coef
        self.max_grad_norm = max_grad_norm
        # Attributes that are modules, optimizers or tensors go into checkpoints.
        self.policy = policy
        self.critic = policy.new_network(outputs=1)
        # With only one gradient step per batch, A2C needs higher learning rates than PPO does.
        self.optimizer = torch.optim.Adam(
            [
                {"params": policy.parameters(), "lr": 3 * options.learning_rate},
                {"params": self.critic.parameters(), "lr": 10 * options.learning_rate},
            ]
        )

    def update(self, batch: Batch) -> Tensor:
        """Take one gradient step, and return each row's advantage as its replay priority."""
        log_probs, entropy = self.policy.log_probs_and_entropy(
            batch.obs, batch.actions, batch.masks
        )
        values = self.critic(batch.obs).squeeze(1)
        with torch.no_grad():
            # Actors use slightly older weights, so down-weight actions that are now less likely.
            ratios = (log_probs - batch.log_probs).exp().clamp(max=1)
            advantages = self.advantages(batch, values)
            targets = values + ratios * advantages

        # Scaling the advantages to unit variance would magnify a good policy's noise.
        losses = (
            -ratios * (advantages - advantages.mean()) * log_probs
            + self.value_coef * (values - targets).square()
            - self.entropy_coef * entropy
        )
        self.optimizer.zero_grad()
        (batch.weights * losses).mean().backward()
        for network in (self.policy, self.critic):
            torch.nn.utils.clip_grad_norm_(network.parameters(), self.max_grad_norm)
        self.optimizer.step()
        return advantages

    def advantages(self, batch: Batch, values: Tensor) -> Tensor:
        """Compute generalized advantage estimates (Schulman et al. 2016) along each segment."""
        next_values = self.critic(batch.next_obs).squeeze(1)
        sums = (batch.rewards + batch.discounts * next_values - values).tolist()
        decays = (self.gae_lambda * batch.discounts).masked_fill(batch.last, 0).tolist()
        for row in reversed(range(len(sums) - 1)):
            sums[row] += decays[row] * sums[row + 1]
        return values.new_tensor(sums)
