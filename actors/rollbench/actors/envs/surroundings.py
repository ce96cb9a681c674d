"""The state of a process that envs may count on, and that is put back when the last is closed."""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from rollbench.actors.envs.source import EnvSource
from rollbench.core.user_code.loading import without_arguments

# Actors see no GPU, so a JAX that an env imports is set to the CPU in every process. One that the
# user has set up otherwise at least does not take most of the GPU's memory.
_JAX = {"JAX_PLATFORMS": "cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

_holders: list[EnvSource] = []  # batches of envs overlap, and need not close in order
_before = ExitStack()


@contextmanager
def surroundings(source: EnvSource) -> Iterator[None]:
    """The env's working folder, its modules loaded, and none of our command line."""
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
    """Before each copy is made, since the one before may have moved."""
    if folder := source.folder_here():
        os.chdir(folder)


def seed_globals(seeds: np.random.SeedSequence) -> None:
    """For envs that draw from the global generators, and may have seeded them on import."""
    python, numpy, torch_seed = seeds.generate_state(4)[1:].tolist()  # the first seeds an env
    random.seed(python)
    np.random.seed(numpy)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(torch_seed)


def _return_to(folder: Path) -> None:
    with suppress(FileNotFoundError):
        os.chdir(folder)
