"""Writes this process's env steps and optimizer events to files, in the format of layout.py."""

from __future__ import annotations

import json
import mmap
import os
import re
import struct
import sys
import threading
from contextlib import suppress
from time import monotonic
from types import FrameType
from typing import Any

from .layout import (
    CALL_FIELDS,
    FIELDS,
    FOLDER,
    FRESH,
    HEADER_DOUBLES,
    MARK_SECONDS,
    RING_CALLS,
    TIME,
)

_EVALUATION = re.compile(r"(?:(?<![A-Za-z])(?:eval|test|validat)|Eval|Test|Validat)")
_CALL = struct.Struct(f"{len(CALL_FIELDS)}d")
_OWN_CODE = os.path.dirname(__file__)  # noqa: PTH120


class StreamWriter:
    """Records the steps that one thread takes in one class of env, from one call stack."""

    def __init__(self, env: object, origin: str, frames: list[FrameType]) -> None:
        name = f"{FOLDER}/{monotonic():020.9f}-{os.getpid()}-{threading.get_native_id()}"
        self._file = open(f"{name}.steps", "w+b", buffering=0)  # noqa: PTH123, SIM115
        self._file.write(bytes(8 * HEADER_DOUBLES))
        self._header = mmap.mmap(self._file.fileno(), 0)
        self.totals: Any = memoryview(self._header)[: 8 * len(FIELDS)].cast("d")
        self.next_mark = 0.0
        self.thread = threading.get_ident()
        # This maps the `id()` of each live env that the stream has stepped to its number of copies.
        self.copies: dict[int, int] = {}
        self._calls = 0
        with open(f"{name}.part", "w", encoding="utf-8") as file:  # noqa: PTH123
            json.dump(_describe(env, origin, frames), file)
        os.replace(f"{name}.part", f"{name}.json")  # noqa: PTH105

    def mark(self, now: float, fresh: bool) -> None:
        """Append a timestamped snapshot of the running totals to the stream's file."""
        self.next_mark = now + MARK_SECONDS
        self.totals[TIME], self.totals[FRESH] = now, fresh
        self._file.write(self.totals)

    def note_call(self, began: float, ended: float, is_step: bool) -> None:
        offset = 8 * len(FIELDS) + _CALL.size * (self._calls % RING_CALLS)
        _CALL.pack_into(self._header, offset, began, ended, is_step)
        self._calls += 1


def callers() -> list[FrameType]:
    """List the frames on this thread's stack, innermost first."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _describe(env: Any, origin: str, frames: list[FrameType]) -> dict[str, object]:
    frames = [each for each in frames if not each.f_code.co_filename.startswith(_OWN_CODE)]
    places = [f"{_function(each)}:{each.f_lineno}" for each in frames]
    inner, name = env, None
    with suppress(Exception):
        inner = env.unwrapped
    with suppress(Exception):  # A Stable-Baselines3 `DummyVecEnv` holds its envs in a list.
        inner = vars(inner)["envs"][0].unwrapped
    with suppress(Exception):
        name = inner.spec.id
    return {
        "origin": origin,
        "env_class": type(env).__name__,
        "name": str(name or type(inner).__name__),
        "process": os.getpid(),
        "thread": threading.get_native_id(),
        "instance": id(env),
        "places": places,
        "evaluation_names": sum(bool(_EVALUATION.search(place)) for place in places),
    }


def _function(frame: FrameType) -> str:
    code = frame.f_code
    file = os.path.basename(code.co_filename)  # noqa: PTH119
    return f"{file}:{getattr(code, 'co_qualname', code.co_name)}"


_next_event: dict[str, float] = {}


def note_event(name: str) -> None:
    """Append the current time to the named event's file, at most once per `MARK_SECONDS`."""
    now = monotonic()
    if now > _next_event.get(name, 0):
        _next_event[name] = now + MARK_SECONDS
        descriptor = os.open(f"{FOLDER}/{name}", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(descriptor, struct.pack("d", now))
        os.close(descriptor)
