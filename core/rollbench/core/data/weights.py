"""A policy's weights, as they travel from the learner to the actors."""

from dataclasses import dataclass

from rollbench.core.data.spaces import Floats


@dataclass(frozen=True)
class Weights:
    """One version of a policy's weights, as a flat array whose layout `PolicySpec` defines.

    `version` is the number of updates that the learner had finished when it published them.
    """

    version: int
    flat: Floats
