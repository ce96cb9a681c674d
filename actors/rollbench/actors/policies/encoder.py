"""Runs a torch encoder in an actor. This is the only module of the actors that imports torch."""

import torch

from rollbench.core.data.spaces import Array, Floats
from rollbench.core.models.encoder import (
    build_encoder,
    constants,
    encoder_input,
    load_tensors,
    trained,
)
from rollbench.core.models.policy import PolicySpec


class ActorEncoder:
    """Runs the policy's encoder on one CPU thread, with NumPy arrays as input and output."""

    def __init__(self, spec: PolicySpec) -> None:
        assert spec.encoder is not None
        self._space = spec.spaces.observations
        self._parts = self._space.parts
        self._module = build_encoder(spec.encoder, self._parts, 0)
        self._tensors = trained(self._module) + constants(self._module)

    def load(self, flat: Floats) -> None:
        load_tensors(self._tensors, flat)

    @torch.no_grad()
    def __call__(self, obs: Array, vector: Floats) -> Floats:
        """Return the encoder's features for a batch of observations.

        `obs` holds the stored observations, from which the images are taken. `vector` holds their
        other parts, normalised, with shape `[n, features]`.
        """
        # The thread count is restored afterwards, because a learner may share this process.
        threads = torch.get_num_threads()
        if threads > 1:
            torch.set_num_threads(1)
        try:
            arrays = zip(self._parts, self._space.split(obs), strict=True)
            images = [torch.from_numpy(array) for part, array in arrays if part.kind == "image"]
            features = self._module(encoder_input(self._parts, torch.from_numpy(vector), images))
        finally:
            if threads > 1:
                torch.set_num_threads(threads)
        result: Floats = features.numpy()
        return result
