"""Counts the calls that a trainer makes to its envs.

Only the outermost call on a thread counts, because its result is what the trainer receives. The
calls that it makes in turn, to wrapped envs or to a vector env's copies, pass straight through.
"""

from __future__ import annotations

import functools
import os
import weakref
from contextlib import suppress
from threading import get_ident, local
from time import monotonic
from types import FunctionType
from typing import Any

from . import outcome
from .layout import (
    CALLS,
    DECLARED,
    ENVS,
    EPISODES,
    FOUND,
    LIBRARY,
    ON_DEVICE,
    REPORTED,
    RESET_SECONDS,
    STEP_SECONDS,
    STEPS,
    TURNS,
)
from .streams import StreamWriter, callers


class _EnvState:
    """The state that the step counter keeps for one env object."""

    def __init__(self, env: object) -> None:
        self.has_fillers = outcome.has_fillers(env)
        self.stream: StreamWriter | None = None
        self.streams: list[StreamWriter] = []  # These are all the streams that have stepped it.
        self.copies = 0
        self.fresh = True  # No copy is in the middle of an episode.
        self.fillers = 0  # This many copies will spend their next step on a reset.
        self.sent = 0.0  # The pending asynchronous step began at this time.


class _ThreadState(local):
    """The state that the step counter keeps for one thread."""

    inside = False  # This is true while the thread is inside a counted call.
    last: StreamWriter | None = None
    calls = 0

    def __init__(self) -> None:
        self.streams: dict[object, StreamWriter] = {}

    def __reduce__(self) -> str:
        """Pickle this object by name, because a thread-local object cannot be pickled by value.

        cloudpickle copies a script's classes with their counted methods, which refer to it.
        """
        return "_thread"


class _ReportedSteps:
    """A stand-in for the env of a trainer that reports its own step counts."""


_thread = _ThreadState()
_envs: dict[int, _EnvState] = {}
_declared: set[int] = set()
_reported: list[StreamWriter] = []


def _state_of(env: object) -> _EnvState:
    key = id(env)
    if key not in _envs:
        _envs[key] = _EnvState(env)
        with suppress(TypeError):  # A class with slots may allow no weak reference.
            weakref.finalize(env, _forget, key).atexit = False
    return _envs[key]


def _forget(key: int) -> None:
    _declared.discard(key)
    if state := _envs.pop(key, None):
        for stream in state.streams:
            stream.copies.pop(key, None)


def _stream_for(env: Any, state: _EnvState, origin: str, now: float) -> StreamWriter:
    """Return the writer that records this env's steps from the current call stack.

    Reading the stack takes microseconds, so it is read only when an episode begins, or when the
    env's current writer is due to save its totals.
    """
    stream = state.stream
    if stream and not state.fresh and now <= stream.next_mark and stream.thread == get_ident():
        return stream
    frames = callers()
    key = type(env), *((frame.f_code, frame.f_lineno) for frame in frames)
    if key not in _thread.streams:
        _thread.streams[key] = StreamWriter(env, origin, frames)
    stream = state.stream = _thread.streams[key]
    if stream not in state.streams:
        state.streams.append(stream)
        state.copies = 0  # This makes `_record` tell the new stream the number of copies.
    if _declared and not _declared.isdisjoint(_identities(env)):
        stream.totals[DECLARED] = 1
    return stream


def _record(env: Any, result: Any, began: float, origin: str) -> None:
    ended = monotonic()
    copies, finished = outcome.read(env, result)
    if not copies:
        return
    state = _state_of(env)
    stream = _stream_for(env, state, origin, began)
    totals = stream.totals
    if copies != state.copies:
        state.copies = stream.copies[id(env)] = copies
        totals[ENVS] = max(totals[ENVS], sum(list(stream.copies.values())))
    if finished is None:
        finished, totals[ON_DEVICE] = 0, 1
    if began > stream.next_mark:
        stream.mark(began, state.fresh)
    stream.note_call(state.sent or began, ended, True)
    if state.has_fillers is None and outcome.rules_out_fillers(result, state.fillers):
        state.has_fillers, state.fillers = False, 0
    totals[STEPS] += max(0, copies - state.fillers)
    totals[EPISODES] += finished
    totals[STEP_SECONDS] += ended - began
    totals[CALLS] += 1
    if _thread.last is not stream:
        _thread.last = stream
        totals[TURNS] += 1
    _thread.calls += 1
    state.fresh, state.sent = finished == copies, 0.0
    state.fillers = 0 if state.has_fillers is False else finished


def _outermost(method: Any, env: Any, args: Any, kwargs: Any) -> Any:
    _thread.inside = True
    try:
        return method(env, *args, **kwargs)
    finally:
        _thread.inside = False


def _step(method: Any, env: Any, args: Any, kwargs: Any) -> Any:
    began = monotonic()
    result = _outermost(method, env, args, kwargs)
    _record(env, result, began, LIBRARY)
    return result


def _send(method: Any, env: Any, args: Any, kwargs: Any) -> Any:
    state = _state_of(env)
    state.sent = began = monotonic()
    result = _outermost(method, env, args, kwargs)
    if state.stream:
        state.stream.totals[STEP_SECONDS] += monotonic() - began
    return result


def _reset(method: Any, env: Any, args: Any, kwargs: Any) -> Any:
    began = monotonic()
    result = _outermost(method, env, args, kwargs)
    _record_reset(env, began)
    return result


def _record_reset(env: object, began: float) -> None:
    ended, state = monotonic(), _state_of(env)
    if stream := state.stream:
        stream.note_call(began, ended, False)
        stream.totals[RESET_SECONDS] += ended - began
        stream.totals[EPISODES] += not state.fresh and state.copies == 1  # A reset ended it early.
    state.fresh, state.fillers = True, 0


def _step_of_found(method: Any, env: Any, args: Any, kwargs: Any) -> Any:
    """Call and count `step` on a class that is not from a known env library.

    Such a class may be an agent or a runner that steps a real env. If it does, the inner env's
    steps are counted and this call is not.
    """
    calls, began = _thread.calls, monotonic()
    result = method(env, *args, **kwargs)
    if _thread.calls == calls and outcome.is_a_step(result):
        _record(env, result, began, FOUND)
    return result


def _reset_of_found(method: Any, env: Any, args: Any, kwargs: Any) -> Any:
    began = monotonic()
    result = method(env, *args, **kwargs)
    if id(env) in _envs:
        _record_reset(env, began)
    return result


ENV_METHODS = {"step": _step, "step_wait": _step, "step_async": _send, "reset": _reset}
ENVPOOL_METHODS = {"step": _step, "recv": _step, "send": _send, "reset": _reset}
FOUND_METHODS = {"step": _step_of_found, "reset": _reset_of_found}


def count_class(cls: type, methods: dict[str, Any]) -> None:
    """Wrap the named methods of an env class, so that their calls are counted.

    Each method is replaced in the class that defines it. Instances, their pickles and the order
    in which methods are resolved therefore stay as they were.
    """
    for name, counter in methods.items():
        owner = next((each for each in cls.__mro__ if name in vars(each)), None)
        method = vars(owner)[name] if owner else None
        if not callable(method) or isinstance(method, staticmethod):
            continue
        present = getattr(method, "_rollbench_counter", None)
        if present is None or (present in FOUND_METHODS.values() and methods is not FOUND_METHODS):
            original = method.__wrapped__ if present else method
            is_python = isinstance(original, FunctionType)  # A compiled class may be immutable.
            setattr(owner if is_python else cls, name, _through(counter, original))


def _through(counter: Any, method: Any) -> Any:
    @functools.wraps(method)
    def counted(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _thread.inside:
            return method(self, *args, **kwargs)
        return counter(method, self, args, kwargs)

    counted._rollbench_counter = counter  # type: ignore[attr-defined]
    return counted


def declare(env_or_steps: Any) -> None:
    """Mark an env as the training env, or report a number of env steps that were just taken.

    A measured trainer calls this function as `sys.rollbench_count`.
    """
    if hasattr(env_or_steps, "step"):
        count_class(type(env_or_steps), ENV_METHODS)
        _declared.update(_identities(env_or_steps))
        return
    try:
        steps = int(env_or_steps)
    except (TypeError, ValueError):
        raise TypeError(
            "rollbench_count takes an env with a step method, or a number of steps, "
            f"but was given a {type(env_or_steps).__name__}"
        ) from None
    if not _reported:  # JAX runs callbacks on various threads, which all share this stream.
        _reported.append(StreamWriter(_ReportedSteps(), REPORTED, []))
    _reported[0].mark(monotonic(), False)
    _reported[0].totals[STEPS] += steps


def _identities(env: Any) -> set[int]:
    with suppress(Exception):
        return {id(env), id(env.unwrapped)}
    return {id(env)}


def _reset_after_fork() -> None:
    """Clear the counting state in a forked child, which must not write to its parent's files."""
    _thread.streams, _thread.inside, _thread.last = {}, False, None
    _envs.clear()
    _reported.clear()


os.register_at_fork(after_in_child=_reset_after_fork)
