"""An encoder as the learner runs it: on stored observations, and on its device."""

from typing import Any

from torch import Tensor

from rollbench.core.encoder import build_encoder, constants, encoder_input, trained
from rollbench.core.policy import OBS_CLIP, PolicySpec
from rollbench.learner.networks.preprocessing import Preprocessor


def network_input(spec: PolicySpec, preprocessor: Preprocessor, obs: Tensor) -> Any:
    """From `[n, width]` as stored: `[n, features]` for the MLP, or what an encoder takes."""
    vector = preprocessor.encode(
        obs, preprocessor.shift.new_empty(len(obs), len(preprocessor.shift))
    )
    if spec.clips:
        vector.clamp_(-OBS_CLIP, OBS_CLIP)
    if spec.encoder is None:
        return vector
    return encoder_input(spec.spaces.observations.parts, vector, preprocessor.images(obs))


class Encoder:
    """It widens each minibatch as it comes, since a whole batch of images as floats is huge."""

    def __init__(self, spec: PolicySpec, preprocessor: Preprocessor, seed: int) -> None:
        assert spec.encoder is not None
        self._spec, self._preprocessor = spec, preprocessor
        self._module = module = build_encoder(
            spec.encoder.source, spec.spaces.observations.parts, seed
        )
        # Chosen while their values can be read without waiting for a device.
        chosen = set(map(id, constants(module)))
        carried = [id(tensor) in chosen for tensor in (*module.parameters(), *module.buffers())]
        module.to(preprocessor.shift.device)
        moved = zip((*module.parameters(), *module.buffers()), carried, strict=True)
        self.constants = [tensor.detach() for tensor, travels in moved if travels]
        self.trained = trained(module)

    def __call__(self, obs: Tensor) -> Tensor:
        """`[n, width]` as stored, to `[n, features]`."""
        features: Tensor = self._module(network_input(self._spec, self._preprocessor, obs))
        return features

    def published(self) -> list[Tensor]:
        return [tensor.reshape(-1).float() for tensor in self.trained + self.constants]
