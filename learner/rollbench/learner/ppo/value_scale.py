"""Scales PPO's value targets, so that learning does not depend on the size of the rewards."""

from torch import Tensor

from rollbench.learner.networks.layers import Layer

_SMALLEST_UNIT = 1e-8
_AVERAGED_UPDATES = 100  # the running mean square averages over about this number of updates


class ValueScale:
    """The unit of the value network's output: a running root mean square of the value targets.

    The unit is fixed at 1 if `adapts` is false. The usual estimate, a discounted sum of rewards per
    env, needs each env's unbroken history. Targets do not, so segments may come from any actor in
    any order. The value head is rescaled whenever the unit changes, which preserves its predictions
    (PopArt, van Hasselt et al. 2016). The unit starts near zero, so that the untrained network's
    outputs do not influence it.
    """

    def __init__(self, head: Layer, adapts: bool) -> None:
        self._head, self._adapts = head, adapts
        self.unit = head.bias.new_full((), _SMALLEST_UNIT if adapts else 1.0)
        self._updates = head.bias.new_zeros(())

    def state(self) -> list[Tensor]:
        return [self.unit, self._updates]

    def start(self, rewards: Tensor, discounts: Tensor) -> None:
        """Set the value head's bias to the constant value that best fits the first batch.

        Later calls change nothing. If values started at zero in an env whose rewards are all
        negative, unvisited states would look best, and bootstrapping at time limits would teach the
        policy to run away to them.
        """
        if not self._adapts:
            return
        level = rewards.mean() / (1 - discounts.mean()).clamp(min=1 / len(rewards))
        self._head.bias.add_((self._updates == 0) * level / self.unit)

    def observe(self, targets: Tensor) -> None:
        if not self._adapts:
            return
        share = self._updates.add_(1).clamp_(max=_AVERAGED_UPDATES).reciprocal()
        unit = self.unit.square().lerp(targets.square().mean(), share).sqrt()
        shrink = self.unit / unit.clamp_(min=_SMALLEST_UNIT)
        self._head.weight.mul_(shrink)
        self._head.bias.mul_(shrink)
        self.unit.copy_(unit)
