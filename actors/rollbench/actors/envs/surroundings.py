"""Sets up the process-wide state that envs rely on, and restores it after the last one closes."""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from rollbench.actors.envs.source import EnvSource
from rollbench.core.user_code.loading import without_arguments

# JAX uses the CPU unless the env is placed on a GPU. There it must not preallocate most of the
# memory, which the other actors and the learner share.
_JAX = {
    "JAX_PLATFORMS": "cpu",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # Computing on the caller's thread lets the timers see when it waits for a core.
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "false",
}

_holders: list[EnvSource] = []  # one entry per open batch of envs; they may close in any order
_before = ExitStack()


@contextmanager
def surroundings(source: EnvSource) -> Iterator[None]:
    """Prepare this process for the env, for the duration of the block.

    This enters the env's working folder, imports its module, and hides rollbench's arguments from
    `sys.argv`. The folder and the global random generators are restored afterwards.
    """
    if not _holders:
        _before.enter_context(without_arguments())
        _before.callback(_return_to, Path.cwd())
        _before.callback(random.setstate, random.getstate())
        _before.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            _before.callback(torch.set_rng_state, torch.get_rng_state())
        for name in _JAX.keys() - os.environ.keys():
            os.environ[name] = _JAX[name]
            _before.callback(os.environ.pop, name, None)
        if source.device != "auto":
            _before.callback(os.environ.update, JAX_PLATFORMS=os.environ["JAX_PLATFORMS"])
            # With no platform named, JAX takes a GPU if it can, and does not fail if it cannot.
            os.environ["JAX_PLATFORMS"] = "cpu" if source.device == "cpu" else ""
    _holders.append(source)
    try:
        enter_folder(source)
        source.adapter()
        yield
    finally:
        _holders.pop()
        if not _holders:
            _before.close()


def enter_folder(source: EnvSource) -> None:
    """Change to the env's working folder.

    Call this before creating each copy, because the previous copy may have changed the folder.
    """
    if folder := source.folder_here():
        os.chdir(folder)


def seed_globals(seeds: np.random.SeedSequence) -> None:
    """Seed the global random generators of Python, NumPy and, if it is imported, torch.

    Some envs draw from these generators, and may have given them a fixed seed on import.
    """
    python, numpy, torch_seed = seeds.generate_state(4)[1:].tolist()  # the first seeds an env
    random.seed(python)
    np.random.seed(numpy)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(torch_seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(torch_seed)


def _return_to(folder: Path) -> None:
    with suppress(FileNotFoundError):
        os.chdir(folder)
