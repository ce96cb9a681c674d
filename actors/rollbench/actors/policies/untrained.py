"""Weights for a policy that must act before any learner has published its own."""

import numpy as np

from rollbench.core.data.weights import Weights
from rollbench.core.models.policy import PolicySpec


def untrained_weights(policy: PolicySpec) -> Weights:
    """Return weights for an untrained policy, whose actions are random.

    An encoder keeps its own initial weights and buffers, because zeros would make a network that
    divides by one of them return NaN. The layers after it are zero, so the actions do not depend on
    the encoder's output.
    """
    flat = np.zeros(policy.size, np.float32)
    if policy.encoder:
        # This import loads torch, so it happens only if there is an encoder.
        from rollbench.core.models.encoder import build_encoder, constants, trained

        module = build_encoder(policy.encoder, policy.spaces.observations.parts, 0)
        tensors = trained(module) + constants(module)
        arrays = policy.unpack(flat)
        arrays.scale[:] = 1
        arrays.encoder[:] = np.concatenate([t.detach().float().numpy().ravel() for t in tensors])
    return Weights(0, flat)
