"""Algorithms as users might write them, well and badly."""

import copy

import torch


class Q(torch.nn.Module):
    acts_like = "dqn"

    def __init__(self, policy, options):
        super().__init__()
        self.policy, self.targets = policy, [copy.deepcopy(policy)]
        self.kind = torch.optim.Adam
        self.optimizer = torch.optim.Adam(policy.parameters(), options.learning_rate)
        self.steps = torch.zeros(())

    def update(self, batch):
        self.steps += 1
        next_q = self.targets[0](batch.next_obs).detach()
        if batch.next_masks is not None:
            next_q = next_q.masked_fill(~batch.next_masks, -1e9)
        best = next_q.amax(1)
        q = self.policy(batch.obs).gather(1, batch.actions).squeeze(1)
        errors = q - batch.rewards - batch.discounts * best
        self.optimizer.zero_grad()
        (batch.weights * errors.square()).mean().backward()
        self.optimizer.step()
        return errors


class Spy:
    """An algorithm that logs its gap to the actor's log-probabilities, and updates at random."""

    acts_like = "ppo"

    def __init__(self, policy, options, gaps_in):
        self.policy, self.file = policy, gaps_in
        for tensor in list(policy.encoder.parameters())[:1]:
            tensor.requires_grad_(False)

    @torch.no_grad()
    def update(self, batch):
        log_probs, _ = self.policy.log_probs_and_entropy(batch.obs, batch.actions, batch.masks)
        with open(self.file, "a") as file:  # noqa: PTH123
            print(
                float((log_probs - batch.log_probs).abs().max()), float(log_probs.std()), file=file
            )
        for tensor in self.policy.parameters():
            tensor += 0.05 * torch.randn_like(tensor) * tensor.requires_grad


class Bandit:
    """An algorithm for one-step episodes: it fits Q(s, a), and follows its gradient in a."""

    acts_like = "sac"

    def __init__(self, policy, options):
        self.policy, self.critic = policy, policy.new_network(1, extra_inputs=policy.action_size)
        self.optimizers = [
            torch.optim.Adam(n.parameters(), options.learning_rate) for n in (self.critic, policy)
        ]

    def update(self, batch):
        means = self.policy(batch.obs)[:, : self.policy.action_size]
        for optimizer, loss in zip(
            self.optimizers,
            (
                lambda: (
                    (self.critic(batch.obs, batch.actions)[:, 0] - batch.rewards).square().mean()
                ),
                lambda: -self.critic(batch.obs, means.tanh()).mean(),
            ),
            strict=True,
        ):
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()


class Faulty:
    acts_like = "sac"

    def __init__(self, policy, options, how):
        self.how = how
        if how == "replace":
            policy.layers[0].bias = torch.nn.Parameter(policy.layers[0].bias + 1)

    def update(self, batch):
        if self.how == "raise":
            raise ZeroDivisionError("in my loss")
        return batch.rewards.sum() if self.how == "scalar" else batch.rewards / 0


class Unlabelled:
    def update(self, batch):
        pass
