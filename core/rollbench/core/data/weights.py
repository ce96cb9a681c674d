"""A policy's weights, as they travel from the learner to the actors."""

from dataclasses import dataclass

from rollbench.core.data.spaces import Floats


@dataclass(frozen=True)
class Weights:
    """`version` counts the learner's finished updates. `flat` is laid out by `PolicySpec`."""

    version: int
    flat: Floats
