"""Tests the plain losses and the optimizers against worked numbers and torch's own classes."""

import math

import pytest
import torch
from torch import distributions, tensor

from rollbench.learner.compute.adam import Adam, FusedAdam
from rollbench.learner.compute.cpu_kernels import CompiledAdam
from rollbench.learner.networks.head import Head
from rollbench.learner.networks.layers import Parameters
from rollbench.learner.ppo.plain import PPORows, ppo_loss
from rollbench.learner.sac.plain import (
    SACMinibatch,
    actor_loss,
    critic_loss,
    soft_targets,
    squashed_draw,
)
from tests.learner.cases import CPU, PPO, changed

UNUSED = torch.empty(0)


def draws(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def test_ppo_loss_gives_the_worked_number():
    rows = PPORows(
        x=UNUSED,
        actions=UNUSED,
        log_probs=tensor([0.4, 0.4, 0.4, 0.4]).log(),
        advantages=tensor([2.0, -2, 1, -1]),
        targets=tensor([1.0, 1, 1, 1]),
        weights=tensor([1, 0.5, 1, 0.25]),
    )
    log_probs = tensor([0.6, 0.6, 0.2, 0.2]).log()
    # Ratios 1.5, 1.5, 0.5, 0.5 gain 2.4 (clipped), −3, 0.5, −0.8 (clipped). Half the squared
    # errors are 0, 2, 0.5, 0, and the bonus is 0.1. So the rows lose −2.5, 4.9, −0.1, 0.7.
    settings = changed(PPO, entropy_coef=0.2)
    loss = ppo_loss(log_probs, torch.full((4,), 0.5), tensor([1.0, 3, 0, 1]), rows, settings)
    assert loss.item() == pytest.approx((-2.5 + 2.45 - 0.1 + 0.175) / 4, abs=1e-6)


def test_ppo_heads_match_torch_distributions():
    outputs, actions, log_std = draws(3, 6, 4)
    normal = distributions.Independent(distributions.Normal(outputs, log_std[0].exp()), 1)
    torch.testing.assert_close(
        Head((), log_std[0]).log_probs_and_entropy(outputs, actions),
        (normal.log_prob(actions), normal.entropy()),
    )
    categorical, indices = distributions.Categorical(logits=outputs), actions.argmax(1)
    torch.testing.assert_close(
        Head((4,), UNUSED).log_probs_and_entropy(outputs, indices[:, None]),
        (categorical.log_prob(indices), categorical.entropy()),
    )


def test_the_squashed_head_matches_torch_distributions():
    means, log_std, noise = 0.5 * draws(3, 6, 4)
    log_std[0, 0] = 3
    normal = distributions.Normal(means, log_std.clamp(max=2).exp())
    squashed = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    actions, log_probs = squashed_draw(torch.cat([means, log_std], 1), noise)
    torch.testing.assert_close(actions, (means + normal.scale * noise).tanh())
    torch.testing.assert_close(log_probs, squashed.log_prob(actions).sum(1), rtol=0, atol=1e-4)


def test_sac_losses_give_the_worked_numbers():
    q, log_probs = tensor([[4.0, 7], [5, 6]]), tensor([-2.0, 1])
    rows = SACMinibatch(
        UNUSED, UNUSED, UNUSED, tensor([1.0, 2]), tensor([0.9, 0]), tensor([1, 0.5])
    )
    # 1 + 0.9·(4 + 0.5·2), and the bare reward where the episode terminated.
    assert soft_targets(rows, q, log_probs, tensor(0.5)).tolist() == pytest.approx([5.5, 2])
    # ½·(1 + 0.5·4)/2 for one twin, and ½·(9 + 0)/2 for the other.
    assert critic_loss(tensor([[1.0, -2], [3, 0]]), rows.weights).item() == 3
    # (−1 − 4 + 0.5 − 6)/2 for the policy. The entropy, 0.5, is 3.5 above its target.
    log_temperature = tensor(math.log(0.5), requires_grad=True)
    loss = actor_loss(q, log_probs, log_temperature, size=3)
    loss.backward()
    assert loss.item() == pytest.approx(-5.25 + 3.5 * math.log(0.5))
    assert log_temperature.grad.item() == 3.5


@pytest.mark.parametrize("optimizer_class", [Adam, FusedAdam, CompiledAdam])
def test_adam_and_clipping_match_torch(optimizer_class):
    parameters, theirs = Parameters([(50,)], CPU), torch.zeros(50, requires_grad=True)
    ours = optimizer_class(parameters, eps=1e-3, max_norm=2)
    reference = torch.optim.Adam([theirs], lr=0.1, eps=1e-3)
    for grad, size in zip(draws(4, 50).float(), (1, 0.01, 5, 0.1), strict=True):
        theirs.grad = size * grad
        parameters.tensors[0].grad.copy_(theirs.grad)
        torch.nn.utils.clip_grad_norm_([theirs], 2)
        reference.step()
        ours.step(tensor(0.1))
    torch.testing.assert_close(parameters.tensors[0], theirs.detach())
