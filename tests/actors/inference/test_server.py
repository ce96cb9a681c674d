"""The server batches what waits, keeps fixed weights apart, and survives the loss of either end."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from rollbench.actors.inference.batching import CallCost
from rollbench.actors.inference.buffers import ServerAddress, Subscription
from rollbench.actors.inference.client import InferenceClient, SharedMemoryConnection
from rollbench.actors.inference.stream import serving_streams
from rollbench.core.errors import RunFailed
from tests.actors.inference.serving import (
    client_of,
    on_cpu,
    random_weights,
    running,
    server_for,
    version_only,
)
from tests.jobs import job

SPEC = job("CartPole-v1").collector.policy
OBSERVATIONS = np.random.default_rng(0).normal(size=(2, 4)).astype(np.float32)


def expected(version, observations=OBSERVATIONS):
    (network := on_cpu(SPEC)).load(random_weights(SPEC, version))
    return pytest.approx(network(observations, None)[0], abs=1e-5)


def connected(server, weights=None):
    connection = SharedMemoryConnection(server.name, Subscription(SPEC, 2, weights))
    server.serve(1), server.serve(1)  # one turn accepts it, and the next maps its memory
    return connection


def test_waiting_requests_share_one_call_for_each_set_of_weights():
    fixed = random_weights(SPEC, 7)
    with closing(server_for(SPEC, [random_weights(SPEC, 0)])) as server:
        connections = [connected(server, each) for each in (None, None, None, fixed, fixed)]
        for number, connection in enumerate(connections):
            connection.buffers.observations[:] = OBSERVATIONS + number
            connection.send(0)
        server.serve(1)
        for number, (connection, version) in enumerate(
            zip(connections, [0, 0, 0, 7, 7], strict=True)
        ):
            assert connection.receive() == version
            assert connection.buffers.outputs == expected(version, OBSERVATIONS + number)
            connection.close()
        usage = server.usage()
    assert (usage.samples, usage.counts["requests"], usage.counts["batches"]) == (10, 5, 2)


@pytest.mark.parametrize(
    ("rows", "due", "until"),
    [
        (4, [105.0], 108.0),  # another actor is due within the cost of a call
        (4, [109.0], 100.0),  # waiting for it would cost more than a second call
        (4, [], 100.0),  # every actor is in the batch
        (800, [101.0], 100.0),  # the fixed cost is only a tenth of these rows' cost
    ],
)
def test_a_batch_waits_only_for_an_actor_that_is_worth_it(rows, due, until):
    assert CallCost(fixed=8.0, per_row=0.1).wait_until(100.0, rows, due) == until


def test_an_actor_that_dies_with_a_request_open_does_not_harm_the_others():
    with closing(server_for(SPEC, [random_weights(SPEC, 0)])) as server:
        dying, living = connected(server), connected(server)
        dying.send(0), living.send(0), dying.close()
        server.serve(1), server.serve(0)
        assert living.receive() == 0
        living.close()


def test_a_request_to_a_lost_server_is_sent_again_to_its_replacement():
    published = [random_weights(SPEC, 2)]
    first = server_for(SPEC, published)
    addresses = [ServerAddress("here", first.name)]
    client = InferenceClient("here", lambda: addresses[-1], patience=30)
    (network := client(SPEC, 2)).load(version_only(2))
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(network, OBSERVATIONS, None)
        first.serve(5)  # it accepts the connection, and then dies
        addresses.append(None)
        first.close()
        with running(server_for(SPEC, published)) as address:
            addresses.append(address)
            assert reply.result(30)[0] == expected(2)
    assert client.waits > 0


def test_an_actor_stops_waiting_once_the_run_has_ended():
    client = client_of(None)
    client.stopped = lambda: client.waits > 0
    assert client(SPEC, 2)(OBSERVATIONS, None)[0].shape == (2, 2)


def test_a_stream_without_the_token_is_never_served_and_the_run_fails_with_the_cause():
    with (
        running(server := server_for(SPEC, [random_weights(SPEC)])) as address,
        serving_streams(address.socket, "127.0.0.1", 1) as (stream, _),
    ):
        remote = replace(address, node="there", stream=stream, token="guessed")
        with pytest.raises(RunFailed, match=f"could not reach the inference server at {stream}"):
            client_of(remote, patience=0.2)(SPEC, 2)(OBSERVATIONS, None)
        assert server.usage().counts["requests"] == 0


def test_another_users_connection_is_refused(monkeypatch):
    with closing(server_for(SPEC, [random_weights(SPEC)])) as server:
        connection = SharedMemoryConnection(server.name, Subscription(SPEC, 2))
        monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
        server.serve(1)
        with pytest.raises(ConnectionError):
            connection.receive()
        connection.close()
