"""Calls through a real socket and real shared memory, within this one process."""

import os
import threading

import numpy as np
import pytest

from rollbench.core.data import frames
from rollbench.core.errors import RunFailed
from rollbench.runtime.calls.caller import LocalCaller
from rollbench.runtime.calls.encoding import decode, encode_for_any_host
from rollbench.runtime.calls.requests import Reply
from rollbench.runtime.calls.server import LocalServer
from rollbench.runtime.calls.shared_memory import SharedMemory, lease_under
from tests.needs import root

LARGE = np.arange(60_000, dtype=np.float32).reshape(300, 200)
ARRAYS = {
    "large": LARGE,
    "strided": LARGE[::2, 1::3],
    "transposed": LARGE.T,
    "small and strided": LARGE[:3, :5],
    "empty": LARGE[:0],
    "scalar": np.array(3),
    "text": np.array("a policy"),
    "flags": LARGE > 7,
    "big-endian": LARGE.astype(">i8"),
    "records": np.ones(9000, [("a", "f4"), ("b", "i2")]),
}


class Keeper:
    """A handler that keeps values, returns them, and can hold a request until the next one."""

    def __init__(self):
        self.kept, self.held = [], []

    def __call__(self, request, method, arguments):
        if method == "hold":
            self.held.append(request)
            request.begin_waiting()
        elif method == "fail":
            request.send(Reply(None, error=RunFailed("it broke")))
        else:
            self.kept += arguments if method == "keep" else []
            request.answer(arguments[0] if method == "echo" else None)
            while self.held:
                self.held.pop().answer("late")


@pytest.fixture
def server():
    served = LocalServer(keeper := Keeper(), threading.Lock(), SharedMemory())
    served.keeper = keeper
    yield served
    served.close()


@pytest.fixture
def caller(server):
    connected = LocalCaller(server.name, SharedMemory())
    yield connected
    connected.close()


def open_files():
    return len(os.listdir("/proc/self/fd"))  # noqa: PTH208


@pytest.mark.parametrize("name", ARRAYS)
def test_an_array_comes_back_unchanged_by_either_way(name, caller):
    sent = ARRAYS[name]
    for received in (
        caller.call("echo", sent).reply().value,
        decode(*encode_for_any_host(sent, 1000)),
    ):
        assert received.dtype == sent.dtype and np.array_equal(received, sent)


def test_a_long_pickle_comes_back_unchanged(caller):
    words = [f"word {number}" for number in range(50_000)]
    assert caller.call("echo", words).reply().value == words


def test_an_array_in_shared_memory_is_passed_on_without_a_copy(server):
    caller = LocalCaller(server.name, memory := SharedMemory())
    sent = memory.empty(LARGE.shape, LARGE.dtype)
    received = caller.call("echo", sent[5:, ::2]).reply().value
    sent[...] = LARGE
    assert np.array_equal(received, LARGE[5:, ::2]) and not received.flags.writeable
    caller.close()


def test_what_the_receiver_keeps_is_never_overwritten_and_outlives_the_sender(server, caller):
    for number in range(20):
        caller.call("keep", LARGE + number).reply()
        caller.call("drop", LARGE - 1).reply()
    caller.close()
    assert [each[0, 0] for each in server.keeper.kept] == list(range(20))
    assert all(lease_under(each) is not None for each in server.keeper.kept)


def test_what_the_receiver_drops_is_used_again(caller):
    counts = []
    for _ in range(200):
        caller.call("echo", LARGE).reply()
        counts.append(open_files())
    assert counts[-1] <= counts[20] + 4


def test_each_frame_of_a_message_is_written_once(caller):
    pool = [bytes([number]) * 7000 for number in range(5)]
    obs = np.array([pool[:4], pool[1:]], object)
    first, second = caller.call("echo", (obs, obs[::-1])).reply().value
    assert len({id(frame) for frame in (*first.flat, *second.flat)}) == 5
    assert frames.join(second.flat, (-1,)).tobytes() == b"".join(pool[1:] + pool[:4])


def test_replies_may_come_out_of_order_and_say_how_long_they_were_held(caller):
    held = caller.call("hold")
    assert not held.wait(0.05)
    assert caller.call("echo", 1).reply() == Reply(1, 0.0)
    reply = held.reply()
    assert reply.value == "late" and reply.held > 0


def test_a_handlers_error_and_a_closed_server_raise_in_the_caller(server, caller):
    with pytest.raises(RunFailed, match="it broke"):
        caller.call("fail").reply()
    held = caller.call("hold")
    server.close()
    with pytest.raises(ConnectionError):
        held.reply()


def test_memory_is_shared_on_a_python_without_memfd_create_as_condas_is(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    lease = lease_under(SharedMemory().empty((2**16,), np.uint8))
    assert not os.get_inheritable(lease.slab.descriptor)


def test_another_user_is_not_served(server):
    root()
    os.seteuid(12345)
    try:
        stranger = LocalCaller(server.name, SharedMemory())
    finally:
        os.seteuid(0)
    with pytest.raises(ConnectionError):
        stranger.call("keep", 1).reply()
    stranger.close()
    assert not server.keeper.kept
