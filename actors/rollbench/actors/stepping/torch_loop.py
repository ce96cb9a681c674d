"""Runs the policy and a torch simulator in turn on the simulator's device."""

import gc
import time
from itertools import pairwise
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.on_torch import TorchEnvs
from rollbench.actors.envs.packing import refuse_mask
from rollbench.actors.inference.torch_network import TorchNetwork
from rollbench.actors.policies.network import NetworkPolicy
from rollbench.actors.policies.on_device import DeviceActing
from rollbench.actors.stepping.device_loop import DeviceLoop, DeviceSteps, flat_parts, shaped
from rollbench.core.data.spaces import Array
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.device import Compute
from rollbench.core.models.policy import PolicySpec


class TorchLoop(DeviceLoop):
    """Queues every step of a rollout on the device, and waits for the device only at the end."""

    def __init__(self, envs: TorchEnvs, environment: Environment, spec: PolicySpec) -> None:
        self._envs, self._spec, self._device = envs, spec, envs.device
        self._space, self._watches_masks = spec.spaces.observations, environment.watches_for_masks
        self._acting = DeviceActing(spec, torch, self._put)
        compute = Compute("cpu", threads=1, cuda_graph=False)
        self._network = TorchNetwork(spec, envs.device, compute)
        self._memory = self._held = (
            0 if envs.device.type == "cuda" else _held_bytes(envs.adapted_env)
        )

    def run(self, policy: NetworkPolicy, rows: range, first_obs: Array) -> DeviceSteps:
        if on_gpu := self._device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self._device)
        recorded, marks = self.queue(policy, rows, first_obs)
        rewards, terminated, truncated, outputs, actions, *observations = recorded
        done = (terminated != 0) | (truncated != 0)
        parts = len(self._space.parts)
        obs, final_obs = observations[:parts], [each[done] for each in observations[parts:]]
        host = [each.cpu().numpy() for each in (rewards, terminated != 0, done, outputs, actions)]
        in_use = self._held + len(policy.noise) * sum(each[0].nbytes for each in recorded)
        peak = torch.cuda.max_memory_allocated(self._device) if on_gpu else in_use
        self._memory = max(self._memory, peak)
        seconds = [a.elapsed_time(b) if on_gpu else b - a for a, b in pairwise(marks)]
        return DeviceSteps(
            [each.cpu().numpy() for each in obs],
            [each.cpu().numpy() for each in final_obs],
            *(host[0], host[1], host[2], None, host[3], host[4]),
            inference_share=sum(seconds[::2]) / sum(seconds),
        )

    def memory(self) -> int:
        """On a GPU, return torch's peak. On a CPU, leave out what a step needs only briefly."""
        return self._memory

    @torch.no_grad()
    def queue(
        self, policy: NetworkPolicy, rows: range, first_obs: Array
    ) -> tuple[list[Tensor], list[Any]]:
        """Queue the steps. Return what they record, and marks between the policy and the env."""
        parts, count = self._space.parts, self._envs.num_envs
        self._network.load(Weights(policy.version, policy.flat_weights))
        shift = self._put(self._spec.unpack(policy.flat_weights).full_shift())
        noise = self._put(policy.noise[rows.start : rows.stop])
        obs = [self._put(each.reshape(count, -1)) for each in self._space.split(first_obs)]
        steps, marks = [], [self._mark()]
        for row_noise in noise:
            images = [each for part, each in zip(parts, obs, strict=True) if part.kind == "image"]
            outputs = self._network.forward([self._acting.centred(obs, shift), *images])
            choice = self._acting.choose(outputs, obs, row_noise)
            marks.append(self._mark())
            step = self._envs.step_on_device(choice.for_env)
            if self._watches_masks:
                refuse_mask(step.info, batched=True)
            # Without final observations, a truncation bootstraps from the previous observation.
            final_obs = obs if step.final_obs is None else self._kept(step.final_obs)
            obs = self._kept(step.obs)
            numbers = [
                self._own(shaped(value, (count,), f"batch of {name}"))
                for name, value in zip(("rewards", "terminations", "truncations"), step[1:4])  # noqa: B905
            ]
            steps.append([*numbers, choice.outputs, choice.actions, *obs, *final_obs])
            marks.append(self._mark())
        return [torch.stack(column) for column in zip(*steps, strict=True)], marks

    def _kept(self, obs: Any) -> list[Tensor]:
        return list(map(self._own, flat_parts(self._space.parts, obs, self._envs.num_envs)))

    def _own(self, value: Tensor) -> Tensor:
        """Copy a result within the device, since the simulator's next step may overwrite it."""
        return torch.asarray(value, device=self._device, copy=True)

    def _put(self, array: Array) -> Tensor:
        return torch.tensor(np.asarray(array), device=self._device)

    def _mark(self) -> Any:
        """Return the time, or on a GPU an event that will hold the time when the GPU gets here."""
        if self._device.type != "cuda":
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(self._device))
        return event


def _held_bytes(simulator: object) -> int:
    """Return the bytes of the tensors that an object refers to, directly or through others."""
    seen, waiting, storages = set(), [simulator], {}
    while waiting:
        if id(each := waiting.pop()) in seen or isinstance(each, type | ModuleType | FunctionType):
            continue
        seen.add(id(each))
        if not isinstance(each, Tensor):
            waiting += gc.get_referents(each)
        elif each.layout == torch.strided:
            storages[each.untyped_storage().data_ptr()] = each.untyped_storage().nbytes()
    return sum(storages.values())
