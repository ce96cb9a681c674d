"""Counts env steps inside a command's own Python processes, which load a copy of this file.

They may be of another environment, so it uses only the standard library of Python 3.8. Each thread
that steps an env writes one file of doubles: its totals, kept current in shared memory, and then a
mark whenever a step begins `MARK_SECONDS` after the last.
"""

from __future__ import annotations

import functools
import mmap
import os
import sys
import tempfile
import threading
from importlib.machinery import PathFinder
from time import monotonic
from typing import Any, Callable  # noqa: UP035

MARK_SECONDS = 0.005
TIME, STEPS, EPISODES, STEP_SECONDS, RESET_SECONDS, ENVS = FIELDS = range(6)  # of a row
HAS_TORCH, LEARNED = "has-torch", "learned"  # files; the second holds the first update's time

_FOLDER = os.path.dirname(__file__)  # noqa: PTH120


class _Tally:
    def __init__(self, env: object) -> None:
        descriptor, _ = tempfile.mkstemp(".steps", dir=_FOLDER)
        self.file = os.fdopen(descriptor, "r+b", buffering=0)
        self.file.write(bytes(8 * len(FIELDS)))
        self.totals: Any = memoryview(mmap.mmap(self.file.fileno(), 0)).cast("d")
        self.inside = False  # a call; those that it makes, as to super(), are not counted
        self.next_mark = 0.0
        self.envs: dict[int, int] = {}  # the copies in each that has stepped
        self.resetting: dict[int, int] = {}  # the copies whose next step is a filler
        name = getattr(getattr(env, "spec", None), "id", None) or type(env).__name__
        _note(f"{os.getpid()}.env", str(name))

    def mark(self, now: float) -> None:
        self.next_mark = now + MARK_SECONDS
        self.totals[TIME], self.totals[ENVS] = now, sum(self.envs.values())
        self.file.write(self.totals.tobytes())


class _Thread(threading.local):
    tally: _Tally | None = None


_thread = _Thread()


def _step(step: Any, env: Any, args: Any, kwargs: Any) -> Any:
    tally = _thread.tally or _begin(env)
    if tally.inside:
        return step(env, *args, **kwargs)
    began = monotonic()
    if began > tally.next_mark:
        tally.mark(began)
    tally.inside = True
    try:
        result = step(env, *args, **kwargs)
    finally:
        tally.inside = False
    totals = tally.totals
    totals[STEP_SECONDS] += monotonic() - began
    totals[STEPS] += 1
    tally.envs[id(env)] = 1
    return result


def _step_batch(step: Any, env: Any, args: Any, kwargs: Any) -> Any:
    tally = _thread.tally or _begin(env)
    result = _step(step, env, args, kwargs)
    if not tally.inside:
        ended = int((result[2] | result[3] if len(result) == 5 else result[2]).sum())
        tally.envs[id(env)] = env.num_envs
        tally.totals[STEPS] += env.num_envs - 1 - tally.resetting.get(id(env), 0)
        tally.totals[EPISODES] += ended
        mode = getattr(env, "metadata", {}).get("autoreset_mode", "NextStep")
        fills = len(result) == 5 and getattr(mode, "value", mode) == "NextStep"
        tally.resetting[id(env)] = ended * fills
    return result


def _reset(reset: Any, env: Any, args: Any, kwargs: Any) -> Any:
    tally = _thread.tally
    if tally is None or tally.inside:
        return reset(env, *args, **kwargs)
    began, tally.inside = monotonic(), True
    try:
        return reset(env, *args, **kwargs)
    finally:
        tally.inside = False
        tally.totals[RESET_SECONDS] += monotonic() - began
        tally.totals[EPISODES] += 1
        tally.resetting.pop(id(env), None)


def _begin(env: object) -> _Tally:
    _thread.tally = _Tally(env)
    return _thread.tally


def _count_class(cls: type, batched: bool = False) -> None:
    """The class is changed, and not its instances, so that types, wrappers and pickles are not."""
    for name, timed in (("step", _step_batch if batched else _step), ("reset", _reset)):
        method = getattr(cls, name, None)
        if method and not hasattr(method, "_rollbench_counts"):
            setattr(cls, name, _through(timed, method))


def _through(timed: Any, method: Any) -> Any:
    @functools.wraps(method)
    def counted(self: Any, *args: Any, **kwargs: Any) -> Any:
        return timed(method, self, args, kwargs)

    counted._rollbench_counts = True  # type: ignore[attr-defined]
    return counted


def count(env: Any) -> None:
    """For an env that is not Gymnasium's. One with `num_envs` is a batch."""
    _count_class(type(env), hasattr(env, "num_envs"))


def _patch_envs(core: Any) -> None:
    def on_subclass(cls: Any, /, **options: Any) -> None:
        super(core.Env, cls).__init_subclass__(**options)
        # A class that cloudpickle rebuilds is empty at first, and then gets the counted methods.
        if not issubclass(cls, core.Wrapper) and cls.step is not core.Env.step:
            _count_class(cls)

    core.Env.__init_subclass__ = classmethod(on_subclass)


def _patch_make_vec(registration: Any) -> None:
    if (make_vec := getattr(registration, "make_vec", None)) is None:
        return

    @functools.wraps(make_vec)
    def counted(*args: Any, **kwargs: Any) -> Any:
        envs = make_vec(*args, **kwargs)
        if not hasattr(envs.unwrapped, "env_fns"):  # otherwise each of those counts for itself
            count(envs.unwrapped)
        return envs

    registration.make_vec = counted


def _patch_optimizers(optimizer: Any) -> None:
    """A pause between rollouts cannot be seen before the first, but an update's absence can."""
    if not hasattr(optimizer, "register_optimizer_step_post_hook"):
        return
    told: list[None] = []

    def stepped(*_: object) -> None:
        if not told:
            told.append(None)
            _note(LEARNED, str(monotonic()))

    optimizer.register_optimizer_step_post_hook(stepped)
    _note(HAS_TORCH, "")


def _note(name: str, text: str) -> None:
    with open(f"{_FOLDER}/{name}", "a", encoding="utf-8", errors="replace") as file:  # noqa: PTH123
        file.write(f"{text}\n")


_PATCHES: dict[str, Callable[[Any], None]] = {
    "gymnasium.core": _patch_envs,
    "gym.core": _patch_envs,
    "gymnasium.envs.registration": _patch_make_vec,
    "torch.optim.optimizer": _patch_optimizers,
}


class _Patcher:
    """Patches a module just after it is imported."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in _PATCHES else None
        if spec:
            run = spec.loader.exec_module

            def patched(module: Any) -> None:
                run(module)
                if module.__name__ == name:
                    _PATCHES[name](module)

            spec.loader.exec_module = patched
        return spec


def install() -> None:
    """Called by a sitecustomize.py beside this file, which hides any other."""
    sys.meta_path.insert(0, _Patcher())
    sys.rollbench_count = count  # type: ignore[attr-defined]
    os.register_at_fork(after_in_child=lambda: setattr(_thread, "tally", None))
    hidden = PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != _FOLDER])
    if hidden and hidden.loader:
        from importlib.util import module_from_spec

        hidden.loader.exec_module(module_from_spec(hidden))
