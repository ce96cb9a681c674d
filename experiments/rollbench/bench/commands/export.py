"""The `export` command: converts a trained policy to an ONNX model."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch

from rollbench.core.errors import BadInput
from rollbench.core.models.policy import Acting
from rollbench.learner.networks.portable import PortablePolicy
from rollbench.results import atomic
from rollbench.results.policy_file import policy_path, read_policy


def export(
    source: Path, out: Path | None, network: str | None, acting: Acting | None = None
) -> tuple[Path, Acting]:
    """Write a saved policy as an ONNX model. `source` is the policy's file or its run folder.

    Returns the path that was written, and whether the model samples its actions or is greedy.
    """
    source = policy_path(source)
    out = out or source.with_suffix(".onnx")
    if out.suffix.lower() != ".onnx":
        raise BadInput(f"--out must end in .onnx (got {out.name!r})")
    if find_spec("onnxscript") is None:
        raise BadInput("export needs the ONNX packages. Install them: pip install onnx onnxscript")
    frozen = read_policy(source, network, acting)
    model = _as_onnx(PortablePolicy(frozen))
    try:
        atomic.write_bytes(out, model)
    except OSError as error:
        raise BadInput(f"cannot write {out}: {error.strerror}") from None
    return out, frozen.acting


def _as_onnx(policy: PortablePolicy) -> bytes:
    example = policy.example(rows=2)  # with one row, torch would fix the batch size at 1
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                policy,
                (example,),
                input_names=policy.input_names(),
                output_names=policy.output_names(),
                dynamic_shapes=([{0: "rows"}] * len(example),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise BadInput(f"torch cannot export this network: {error.__cause__ or error}") from None
    assert program
    return bytes(program.model_proto.SerializeToString())
