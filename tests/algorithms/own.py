"""Algorithms as users might write them, well and badly."""

import copy

import torch


class Q(torch.nn.Module):
    acts_like = "dqn"

    def __init__(self, policy, options):
        super().__init__()
        self.policy, self.target = policy, copy.deepcopy(policy)
        self.optimizer = torch.optim.Adam(policy.parameters(), options.learning_rate)
        self.steps = torch.zeros(())

    def update(self, batch):
        self.steps += 1
        best = self.target(batch.next_obs).amax(1).detach()
        q = self.policy(batch.obs).gather(1, batch.actions).squeeze(1)
        errors = q - batch.rewards - batch.discounts * best
        self.optimizer.zero_grad()
        (batch.weights * errors.square()).mean().backward()
        self.optimizer.step()
        return errors


class Spy:
    """Notes how far its log-probabilities are from the actor's, and moves the policy at random."""

    acts_like = "ppo"

    def __init__(self, policy, options, gaps_in):
        self.policy, self.file = policy, gaps_in

    @torch.no_grad()
    def update(self, batch):
        log_probs, _ = self.policy.log_probs_and_entropy(batch.obs, batch.actions, batch.masks)
        with open(self.file, "a") as file:  # noqa: PTH123
            print(
                float((log_probs - batch.log_probs).abs().max()), float(log_probs.std()), file=file
            )
        for tensor in self.policy.parameters():
            tensor += 0.05 * torch.randn_like(tensor) * tensor.requires_grad


class Faulty:
    acts_like = "sac"

    def __init__(self, policy, options, how):
        self.how = how

    def update(self, batch):
        if self.how == "raise":
            raise ZeroDivisionError("in my loss")
        return batch.rewards.sum() if self.how == "scalar" else batch.rewards / 0


class Unlabelled:
    def update(self, batch):
        pass
