"""Tests an encoder on dummy inputs before a run starts, and rejects one that cannot be trained."""

import traceback
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

from rollbench.core.data.spaces import Part
from rollbench.core.errors import BadInput
from rollbench.core.models.cnn import least_weights
from rollbench.core.models.encoder import build_encoder, constants, input_shapes, trained
from rollbench.core.models.policy import EncoderSpec
from rollbench.core.user_code.loading import UserCode

_ROWS = 3


def check_cnn_fits(parts: tuple[Part, ...], memory_limit: int) -> None:
    """Raise `BadInput` if the built-in CNN for these images would not fit in memory.

    Call this before `check_encoder`, which builds the CNN and so could itself run out of memory.
    """
    size = sum(least_weights(part.input_shape) for part in parts if part.kind == "image")
    # There are five float32 copies: weights, gradients, Adam's two moments, and published weights.
    if (needed := 5 * 4 * size) > memory_limit:
        raise BadInput(
            f"the built-in CNN for {input_shapes(parts)} needs over {needed / 2**30:,.1f} GiB of "
            f"memory, but this machine has {memory_limit / 2**30:.1f} GiB. Use smaller images, or "
            "pass a smaller network with --network."
        )


@cache  # a sweep checks the same encoder for each of its points
def check_encoder(source: UserCode | None, parts: tuple[Part, ...]) -> EncoderSpec:
    """Build and test the user's encoder, or the built-in CNN, and return its measured sizes.

    Raises `BadInput` if the encoder cannot be trained.
    """
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            for eval_mode in (False, True):
                module = build_encoder(EncoderSpec(0, 0, source, eval_mode), parts, 0)
                _check_tensors(module)
                if _is_deterministic(module, parts):
                    size = sum(tensor.numel() for tensor in trained(module) + constants(module))
                    return EncoderSpec(size, _width(module, parts), source, eval_mode)
            raise _UnusableNetwork(
                "must return the same features for the same observation, whatever else is in the "
                "batch, at least in eval mode. Otherwise the actors and the learner would compute "
                "different policies. Remove any randomness or mixing of rows from its forward()."
            )
    except BadInput:
        raise
    except _UnusableNetwork as problem:
        raise BadInput(f"--network {source} {problem}") from None
    except (Exception, SystemExit) as error:
        if source is None:
            raise
        raise BadInput(
            f"--network {source} raised {type(error).__name__}{_error_location(error, source)}: "
            f"{error}\n"
            f"The network is built by being called as {source.name}({input_shapes(parts)}). The "
            "resulting module must accept batches of float32 observations of that shape."
        ) from error


class _UnusableNetwork(Exception):
    """The user's network cannot be used. The message is the text that follows "--network NAME"."""


def _check_tensors(module: nn.Module) -> None:
    if not trained(module):
        raise _UnusableNetwork("has no parameters to train")
    for tensor in trained(module) + constants(module):
        if not tensor.is_cpu:
            raise _UnusableNetwork(
                "must be built on the CPU. The learner moves it to its own device."
            )
        if tensor.dtype != torch.float32 and (tensor.is_floating_point() or tensor.is_complex()):
            raise _UnusableNetwork(f"has a {tensor.dtype} parameter or buffer. Use float32.")
        if not tensor.is_floating_point() and not tensor.float().to(tensor.dtype).equal(tensor):
            raise _UnusableNetwork(
                "has an integer buffer with values that float32 cannot represent exactly. Weights "
                "are sent to the actors as float32, so keep such values within ±2^24."
            )


def _is_deterministic(module: nn.Module, parts: Sequence[Part]) -> bool:
    """Return whether the module is deterministic, keeps no state, and treats rows independently."""
    before = [tensor.clone() for tensor in module.state_dict().values() if torch.is_tensor(tensor)]
    features = _features(module, parts, _ROWS)
    after = [tensor for tensor in module.state_dict().values() if torch.is_tensor(tensor)]
    return all(map(torch.equal, before, after)) and all(
        torch.allclose(_features(module, parts, rows), features[:rows], rtol=1e-3, atol=1e-4)
        for rows in (_ROWS, _ROWS - 1, 1)
    )


def _width(module: nn.Module, parts: Sequence[Part]) -> int:
    features = _features(module, parts, _ROWS)
    if not features.requires_grad:
        raise _UnusableNetwork(
            "returns an output that does not depend on its parameters, so it cannot be trained. "
            "Check its forward() for detach() or no_grad()."
        )
    features.sum().backward()
    return features.shape[1]


def _features(module: nn.Module, parts: Sequence[Part], rows: int) -> Tensor:
    """Run the module on the first `rows` rows of a fixed random batch, and validate its output."""
    shapes, generator = input_shapes(parts), torch.Generator().manual_seed(0)

    def draw(shape: tuple[int, ...]) -> Tensor:
        return torch.rand(_ROWS, *shape, generator=generator)[:rows]

    out = module(
        {n: draw(s) for n, s in shapes.items()} if isinstance(shapes, dict) else draw(shapes)
    )
    if not isinstance(out, Tensor):
        raise _UnusableNetwork(
            f"must return one tensor of [rows, features], not a {type(out).__name__}"
        )
    if out.ndim != 2 or len(out) != rows or not out.numel() or out.dtype != torch.float32:
        raise _UnusableNetwork(
            f"must return float32 [rows, features], but for {rows} rows gave "
            f"{out.dtype} {list(out.shape)}"
        )
    if not out.isfinite().all():
        raise _UnusableNetwork(
            "returned NaN or infinite features for random inputs between 0 and 1"
        )
    return out


def _error_location(error: BaseException, source: UserCode) -> str:
    """Return " at FILE, line N" for the innermost frame of the user's code in a traceback."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).parent == Path(source.file).parent:
            return f" at {Path(frame.filename).name}, line {frame.lineno}"
    return ""
