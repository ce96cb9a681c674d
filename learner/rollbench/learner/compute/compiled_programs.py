"""Runs a whole `Program` of CPU kernels in one compiled call, and two of them on two threads.

A gradient step has several parallel phases of well under a millisecond. Waking a sleeping thread
for each, and passing the GIL back and forth between kernels, would cost about a third of the step.
So the helper thread stays in compiled code, and polls briefly for its next program.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numpy.lib.stride_tricks import as_strided

from rollbench.core.compiled import compiled, depending_on
from rollbench.core.data.rollout import Ints
from rollbench.learner.compute import loops, matmul
from rollbench.learner.compute.kernels import Program

_MATMUL, _DOTS, _SHORT_SUMS, _ACTIVATE, _ACTIVATION_BACKWARD, _FILL = range(6)
_CODES = {
    matmul.matmul: _MATMUL,
    loops.dots: _DOTS,
    loops.short_sums: _SHORT_SUMS,
    loops.activate: _ACTIVATE,
    loops.activation_backward: _ACTIVATION_BACKWARD,
    loops.fill: _FILL,
}
# A table has an entry of `_ENTRY` for each call. Its first row holds the kernel's code and any
# whole-number argument. Each other row holds an array's address, shape and strides.
_ENTRY = 4, 5

# The two threads share a mailbox, which holds its state and the table that is on offer.
_STATE, _ADDRESS, _LENGTH = range(3)
_EMPTY, _OFFERED, _TAKEN = range(3)
_IDLE_POLLS = 3000  # The helper goes to sleep after this many, which take about a millisecond.
_NAP_MICROSECONDS = 50

_with_kernels = depending_on([loops, matmul], nogil=True)
_intrinsic: Callable[..., Any] = extending.intrinsic  # callers omit an intrinsic's first parameter
_array_at: Callable[..., Any] = numba.carray  # type: ignore[attr-defined]
_yield_core = types.ExternalFunction("sched_yield", types.int32())
_nap: Callable[..., Any] = types.ExternalFunction("usleep", types.int32(types.uint32))


class CompiledProgram:
    """A program's calls as a table, which equals making them one by one, up to rounding."""

    def __init__(self, program: Program) -> None:
        self._program = program  # This keeps the arrays alive.
        self.table = np.zeros((len(program), *_ENTRY), np.int64)
        for entry, call in zip(self.table, program, strict=True):
            assert isinstance(call, partial)
            arrays = [np.atleast_2d(each) for each in call.args if isinstance(each, np.ndarray)]
            entry[0, :2] = _CODES[call.func], sum(call.args[len(arrays) :])
            for row, array in zip(entry[1:], arrays, strict=False):
                row[:] = array.ctypes.data, *array.shape, *array.strides

    @staticmethod
    def can_hold(program: Program) -> bool:
        return all(isinstance(call, partial) and call.func in _CODES for call in program)

    def __call__(self) -> None:
        _run(self.table)


class Helper:
    """A second thread. The calling thread does any work that the helper has not begun in time.

    An update therefore slows down gradually when an actor takes the helper's core.
    """

    def __init__(self, start: Callable[[], None]) -> None:
        # The thread exits when its executor is garbage-collected.
        self.executor = ThreadPoolExecutor(1, "learner", start)
        self._mailbox = np.zeros(3, np.int64)
        # Compile now, outside any measurement, and on this thread. If it only waited for the helper
        # to compile, the watchdog would see it use no CPU time, and take that for a hang.
        _serve(self._mailbox)
        self._polling: Future[None] = self.executor.submit(_serve, self._mailbox)
        self._polling.result()

    def run_compiled(self, first: CompiledProgram, second: CompiledProgram) -> None:
        if self._polling.done():
            self._polling = self.executor.submit(_serve, self._mailbox)
        _run_both(first.table, second.table, self._mailbox)

    def run(self, first: Callable[[], object], second: Callable[[], object]) -> None:
        """Run two functions that need Python, such as those that call torch."""
        offered = self.executor.submit(second)
        first()
        if offered.cancel():
            second()
        else:
            offered.result()


@_intrinsic
def _pointer(typing, address):  # type: ignore[no-untyped-def]
    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return code.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), emit


@_intrinsic
def _change_state(typing, mailbox, old, new):  # type: ignore[no-untyped-def]
    """Atomically set the mailbox's state to `new` if it is `old`, and return whether it was."""

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        state = context.make_array(signature.args[0])(context, code, arguments[0]).data
        return code.extract_value(code.cmpxchg(state, *arguments[1:], "seq_cst"), 1)

    return types.boolean(mailbox, types.int64, types.int64), emit


@compiled(nogil=True)
def _dense(row: Ints) -> Any:
    return _array_at(_pointer(row[0]), (row[1], row[2]), np.float32)


@compiled(nogil=True)
def _strided(row: Ints) -> Any:
    return as_strided(_dense(row), (row[1], row[2]), (row[3], row[4]))


@_with_kernels
def _run(table: Ints) -> None:
    for entry in table:
        code, number, a, b, c = entry[0, 0], entry[0, 1], entry[1], entry[2], entry[3]
        if code == _MATMUL:
            matmul.matmul(_strided(a), _strided(b), _strided(c))
        elif code == _DOTS:
            loops.dots(_dense(a), _dense(b), _strided(c))
        elif code == _SHORT_SUMS:
            loops.short_sums(_strided(a), _dense(b), _dense(c))
        elif code == _ACTIVATE:
            loops.activate(_dense(a), _dense(b)[0], number)
        elif code == _ACTIVATION_BACKWARD:
            loops.activation_backward(_dense(a), _dense(b), _dense(c)[0], number)
        else:
            loops.fill(_dense(a), number)


@_with_kernels
def _run_both(first: Ints, second: Ints, mailbox: Ints) -> None:
    mailbox[_ADDRESS], mailbox[_LENGTH] = second.ctypes.data, len(second)
    _change_state(mailbox, _EMPTY, _OFFERED)
    _run(first)
    if _change_state(mailbox, _OFFERED, _EMPTY):
        _run(second)
    polls = 0
    while not _change_state(mailbox, _EMPTY, _EMPTY):
        # A long wait means that the helper has lost its core. A nap lets it move to this one.
        polls += 1
        _yield_core() if polls < _IDLE_POLLS // 10 else _nap(_NAP_MICROSECONDS)


@_with_kernels
def _serve(mailbox: Ints) -> None:
    """Run each program that is offered, until none has come for a while."""
    polls = 0
    while polls < _IDLE_POLLS:
        if _change_state(mailbox, _OFFERED, _TAKEN):
            shape = (mailbox[_LENGTH], *_ENTRY)
            _run(_array_at(_pointer(mailbox[_ADDRESS]), shape, np.int64))
            _change_state(mailbox, _TAKEN, _EMPTY)
            polls = 0
        polls += 1
        _yield_core()
