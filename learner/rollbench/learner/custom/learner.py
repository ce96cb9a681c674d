"""The learner that passes each batch to a user's algorithm, and publishes the trained policy."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollbench.core.data import batches, frames
from rollbench.core.data.batches import UpdateOutcome
from rollbench.core.data.spaces import Array
from rollbench.core.data.weights import Weights
from rollbench.core.errors import BadInput
from rollbench.core.metrics.device import Compute, DeviceReport
from rollbench.core.models.cuda import matmul_precision
from rollbench.core.models.encoder import batch_norms, gathering_statistics, move_encoder
from rollbench.core.models.policy import PolicySpec
from rollbench.core.options.learning import AlgorithmOptions, OffPolicyOptions
from rollbench.learner.compute.cpu_executor import denormals_flushed
from rollbench.learner.compute.device import cpu_reason, resolve_device
from rollbench.learner.compute.matmul import KERNEL
from rollbench.learner.compute.operators import compiled_operators
from rollbench.learner.compute.pipeline import checked_outcome
from rollbench.learner.custom.batch import Batch, arrays_by_step
from rollbench.learner.custom.network import PolicyNetwork, published_views
from rollbench.learner.custom.state import restore_state, save_state
from rollbench.learner.networks.encoder import network_input
from rollbench.learner.networks.preprocessing import build_preprocessor


class CustomLearner:
    """The `Learner` for a user's own algorithm.

    It never uses a CUDA graph, because the algorithm may read tensor values or vary their shapes.
    """

    def __init__(
        self,
        make: Callable[[PolicyNetwork, AlgorithmOptions], Any],
        spec: PolicySpec,
        options: AlgorithmOptions,
        compute: Compute,
        seed: int,
    ) -> None:
        self._spec, self._gamma, self._device = spec, options.gamma, resolve_device(compute.device)
        self._report = DeviceReport(
            self._device.type,
            compute.threads,
            name=torch.cuda.get_device_name(self._device) if self._device.type == "cuda" else None,
            tf32=compute.tf32 and self._device.type == "cuda",
            cpu_reason=cpu_reason(compute.device),
            kernel=KERNEL if self._device.type == "cpu" else None,
        )
        torch.set_num_threads(compute.threads)
        torch.manual_seed(seed)
        self._preprocessor = preprocessor = build_preprocessor(
            spec.spaces.observations, spec.normalizes, self._device
        )
        if isinstance(options, OffPolicyOptions):
            preprocessor.hide_until_observed()
        self._policy = PolicyNetwork(spec)
        move_encoder(self._policy, self._device)
        self._views = published_views(self._policy)
        self._addresses = [tensor.data_ptr() for tensor in self._policy.parameters()]
        self._algorithm = make(self._policy, options)
        ours = [preprocessor.shift, preprocessor.scale, *self._views, *preprocessor.state()]
        self._saved = {"ours": ours, "self": self._algorithm}
        self._weights = Weights(0, self._published().cpu().numpy())

    def weights(self) -> Weights:
        return self._weights

    def stage(self, batch: batches.ReplayBatch) -> None:
        self._staged = [
            {name: self._tensor(name, array) for name, array in step.items()}
            for step in arrays_by_step(batch, self._gamma)
        ]

    def launch(self) -> None:
        """Run the user's algorithm on the staged batch, and wait until the GPU has finished.

        Without the wait, the update's time would be attributed to copying the next batch.
        """
        with matmul_precision(self._report.tf32), denormals_flushed(), compiled_operators():
            errors = list(map(self._train, self._staged))
        obs = self._staged[0]["obs"]
        self._preprocessor.observe(obs)
        if layers := batch_norms(self._policy):
            with gathering_statistics(layers), matmul_precision(self._report.tf32):
                self._policy(network_input(self._spec, self._preprocessor, obs))
        self._outputs = torch.cat([self._published(), *errors]).cpu().numpy()

    def finish(self) -> UpdateOutcome:
        outcome = checked_outcome(self._outputs, self._weights)
        self._weights = outcome.weights
        return outcome

    def report(self) -> DeviceReport:
        return self._report

    def state(self) -> dict[str, Array]:
        return {"networks": np.array(self._spec.summary), **save_state(self._saved)}

    def restore(self, state: Mapping[str, Array]) -> None:
        try:
            restore_state(self._saved, state)
        except (KeyError, ValueError, RuntimeError) as error:
            name = type(self._algorithm).__name__
            raise BadInput(
                f"the checkpoint does not fit {name}: {type(error).__name__}: {error}"
            ) from None
        self._weights = Weights(0, self._published().cpu().numpy())

    def _tensor(self, name: str, array: Array) -> Tensor:
        array = frames.join(array.flat, (len(array), -1)) if frames.is_cut(array) else array
        tensor = torch.tensor(array, device=self._device)
        if name in ("obs", "next_obs"):
            return tensor.reshape(len(array), -1).to(self._preprocessor.dtype)
        return tensor.long() if tensor.dtype == torch.int32 else tensor

    def _train(self, columns: dict[str, Tensor]) -> Tensor:
        preprocessor, rows = self._preprocessor, len(columns["rewards"])
        inputs = {
            n: network_input(self._spec, preprocessor, columns[n]) for n in ("obs", "next_obs")
        }
        masks = {
            "masks": preprocessor.masks(columns["obs"]),
            "next_masks": preprocessor.masks(columns["next_obs"]),
        }
        fields: dict[str, Any] = columns | inputs | masks
        errors = self._algorithm.update(Batch(**fields))
        if errors is None:
            return torch.ones(rows, device=self._device)
        if not isinstance(errors, Tensor) or errors.numel() != rows:
            raise BadInput(
                f"{type(self._algorithm).__name__}.update must return None, or a tensor with an "
                f"error for each of the batch's {rows} rows (got {errors!r:.80})"
            )
        return errors.detach().reshape(rows).abs().to(self._device, torch.float32)

    def _published(self) -> Tensor:
        if [tensor.data_ptr() for tensor in self._policy.parameters()] != self._addresses:
            raise BadInput(
                f"{type(self._algorithm).__name__} must train the policy's parameters in place. "
                "It must not add parameters, replace them, or move them to another device."
            )
        flat = [view.reshape(-1).float() for view in self._views]
        return torch.cat(self._preprocessor.published(flat))
