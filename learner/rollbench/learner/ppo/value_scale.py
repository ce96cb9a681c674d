"""The unit that PPO's value network predicts in."""

from torch import Tensor

from rollbench.learner.networks.layers import Layer

_SMALLEST_UNIT = 1e-8
_MEMORY = 100  # updates


class ValueScale:
    """A running root mean square of the value targets, or 1 if it does not adapt.

    The usual estimate, a discounted sum of rewards per environment, needs each environment's
    unbroken history. Targets need none, so segments may come from any actor in any order. The
    head is rescaled whenever the unit moves, which leaves its values as they were (van Hasselt
    et al. 2016). The unit starts near zero, so the untrained network adds no scale of its own.
    """

    def __init__(self, head: Layer, adapts: bool) -> None:
        self._head, self._adapts = head, adapts
        self.unit = head.bias.new_full((), _SMALLEST_UNIT if adapts else 1.0)
        self._updates = head.bias.new_zeros(())

    def state(self) -> list[Tensor]:
        return [self.unit, self._updates]

    def start(self, rewards: Tensor, discounts: Tensor) -> None:
        """Before the first update only, every value becomes the constant that fits the batch best.

        From zero, an env whose rewards are all negative makes unvisited states look best, and a
        time limit's bootstrap then teaches the policy to run away to them.
        """
        if not self._adapts:
            return
        level = rewards.mean() / (1 - discounts.mean()).clamp(min=1 / len(rewards))
        self._head.bias.add_((self._updates == 0) * level / self.unit)

    def observe(self, targets: Tensor) -> None:
        if not self._adapts:
            return
        share = self._updates.add_(1).clamp_(max=_MEMORY).reciprocal()
        unit = self.unit.square().lerp(targets.square().mean(), share).sqrt()
        shrink = self.unit / unit.clamp_(min=_SMALLEST_UNIT)
        self._head.weight.mul_(shrink)
        self._head.bias.mul_(shrink)
        self.unit.copy_(unit)
