"""Tests the API's calls and status codes, over real gRPC."""

import json
import socket
import sqlite3
import subprocess
from contextlib import closing

import grpc
import pytest
from grpc import StatusCode

from rollbench.core.errors import BadInput, RunFailed
from rollbench.results import store
from rollbench.server import wire
from rollbench.server.client import Client
from rollbench.server.limits import MOST_WATCHES, Limits
from rollbench.v1 import runs_pb2 as pb
from tests import fakes
from tests.needs import program
from tests.server.services import TOKEN, api, certificate, tiny, until


@pytest.fixture
def service(tmp_path):
    with api(tmp_path, Limits(queue=5)) as service:
        yield service


def submit(service, request_id="", **fields):
    settings = pb.Settings(**{"env": "Synthetic-v0"} | fields)
    request = pb.SubmitRunRequest(settings=settings, request_id=request_id)
    return service.stub.SubmitRun(request).run


def refusal(call):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return caught.value.code(), caught.value.details()


def test_a_run_carries_its_settings_times_and_figures(service):
    queued = submit(service, algo=pb.ALGO_SAC, actors=[1, 2], label="é")
    assert queued.state == pb.RUN_STATE_QUEUED and not queued.HasField("start_time")
    result = fakes.full_sweep()
    service.complete(result)

    run = service.stub.GetRun(pb.GetRunRequest(id=queued.id)).run
    assert (run.state, run.starts) == (pb.RUN_STATE_COMPLETE, 1)
    assert (run.settings.algo, run.settings.label, run.settings.batch_size) == (
        pb.ALGO_SAC,
        "é",
        256,
    )
    assert run.submit_time.ToDatetime() <= run.start_time.ToDatetime() <= run.end_time.ToDatetime()
    rate, stored = run.points[2].samples_per_second, result.points[2].samples_per_second
    assert (rate.median, rate.low, rate.high) == (stored.median, stored.low, stored.high)
    assert run.points[2].bottleneck == pb.BOTTLENECK_LEARNER
    assert run.points[-1].status == pb.POINT_STATUS_FAILED
    assert not run.points[-1].HasField("samples_per_second")
    assert run.recommendation.actors == result.recommendation.actors


@pytest.mark.parametrize(
    ("fields", "code", "phrase"),
    [
        ({"env": ""}, StatusCode.INVALID_ARGUMENT, "ENV is required"),
        ({"repeats": 0}, StatusCode.INVALID_ARGUMENT, "--repeats"),
        ({"seconds": float("nan")}, StatusCode.INVALID_ARGUMENT, "--seconds"),
        ({"algo": 9}, StatusCode.INVALID_ARGUMENT, "--algo"),
        ({"env_kwargs": "{"}, StatusCode.INVALID_ARGUMENT, "not JSON"),
        ({"env_kwargs": '{"a": NaN}'}, StatusCode.INVALID_ARGUMENT, "--env-kwargs"),
        ({"env_kwargs": '{"note": "\\ud800"}'}, StatusCode.INVALID_ARGUMENT, "--env-kwargs"),
        ({"env_kwargs": '{"a":' + "[" * 9000}, StatusCode.INVALID_ARGUMENT, "--env-kwargs"),
        (
            {"env_kwargs": '{"a":' + "[" * 210 + "]" * 210 + "}"},
            StatusCode.INVALID_ARGUMENT,
            "nest",
        ),
        ({"actors": [0] * 9000}, StatusCode.INVALID_ARGUMENT, "--actors"),
        ({"actors": [65]}, StatusCode.INVALID_ARGUMENT, "limit of 64 (serve --max-actors)"),
        ({"request_id": "x" * 201}, StatusCode.INVALID_ARGUMENT, "at most 200"),
        ({"env": "os:Thing-v0"}, StatusCode.PERMISSION_DENIED, "--allow-env"),
        ({"env": "語" * 9000}, StatusCode.PERMISSION_DENIED, "does not allow"),
        ({"env_kwargs": '{"xml_file": "a"}'}, StatusCode.PERMISSION_DENIED, "xml_file"),
        ({"label": "x" * 70_000}, StatusCode.RESOURCE_EXHAUSTED, "65536"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_request_is_refused_and_queues_nothing(service, fields, code, phrase):
    found, details = refusal(lambda: submit(service, **fields))
    assert found == code and phrase in details
    assert not service.stub.ListRuns(pb.ListRunsRequest()).runs


def test_a_setting_from_a_newer_client_is_refused_rather_than_ignored(service):
    request = pb.SubmitRunRequest(settings=pb.Settings(env="Synthetic-v0"))
    request.settings.MergeFromString(b"\xc0\x3e\x01")  # field 1000
    code, details = refusal(lambda: service.stub.SubmitRun(request))
    assert code == StatusCode.INVALID_ARGUMENT and "does not know" in details


def test_a_full_queue_refuses_all_but_a_repeated_request(service):
    first, *_ = (submit(service, f"request {n}") for n in range(5))
    assert service.exporter.queued_runs == 5
    code, details = refusal(lambda: submit(service))
    assert code == StatusCode.RESOURCE_EXHAUSTED and "--max-queue" in details
    assert submit(service, "request 0").id == first.id

    service.stub.CancelRun(pb.CancelRunRequest(id=first.id))
    assert service.exporter.queued_runs == 4
    assert submit(service).id > first.id


def test_pages_hold_every_run_once_though_more_arrive(service):
    ids = [submit(service).id for _ in range(4)]
    first = service.stub.ListRuns(pb.ListRunsRequest(page_size=2))
    submit(service)
    last = service.stub.ListRuns(pb.ListRunsRequest(page_size=2, page_token=first.next_page_token))
    assert [run.id for run in [*first.runs, *last.runs]] == ids[::-1]
    assert not last.next_page_token
    code, _ = refusal(lambda: service.stub.ListRuns(pb.ListRunsRequest(page_token="nonsense")))
    assert code == StatusCode.INVALID_ARGUMENT


def test_a_list_of_the_largest_runs_fits_a_clients_message_limit(service):
    for _ in range(30):
        service.queue.store.add({"env": "x", "env_kwargs": {"note": "x" * 180_000}})
    with closing(Client(service.address)) as client:
        assert len({run.id for run in client.runs()}) == 30


@pytest.mark.parametrize("name", ["", "20200101-000000", "../../runs.sqlite"])
def test_every_call_knows_an_unknown_run(service, name):
    stub = service.stub
    for call in (
        lambda: stub.GetRun(pb.GetRunRequest(id=name)),
        lambda: stub.CancelRun(pb.CancelRunRequest(id=name)),
        lambda: list(stub.WatchRun(pb.WatchRunRequest(id=name))),
        lambda: list(stub.FetchResult(pb.FetchResultRequest(id=name))),
    ):
        assert refusal(call)[0] == StatusCode.NOT_FOUND


def test_a_cancelled_run_never_starts_and_a_finished_one_cannot_be_cancelled(service):
    cancelled, kept = submit(service), submit(service)
    for _ in range(2):
        answer = service.stub.CancelRun(pb.CancelRunRequest(id=cancelled.id))
        assert answer.run.state == pb.RUN_STATE_CANCELLED
    assert service.complete(None) == kept.id
    code, _ = refusal(lambda: service.stub.CancelRun(pb.CancelRunRequest(id=kept.id)))
    assert code == StatusCode.FAILED_PRECONDITION


def test_a_watch_gets_its_own_runs_messages_once_and_ends_with_it(service):
    other, run = submit(service), submit(service)
    updates = service.stub.WatchRun(pb.WatchRunRequest(id=run.id))
    assert next(updates).run.state == pb.RUN_STATE_QUEUED
    service.queue.say(other.id, "not ours")
    service.complete(None)
    service.queue.start_next()
    for text in "abc":
        service.queue.say(run.id, text)
    service.queue.finish(run.id, "failed", "it broke")
    rest = list(updates)
    assert [text for update in rest for text in update.messages] == ["a", "b", "c"]
    assert (rest[-1].run.state, rest[-1].run.error) == (pb.RUN_STATE_FAILED, "it broke")


def test_watchers_starve_no_other_call_and_free_their_place(service):
    done = submit(service).id
    service.complete(fakes.sweep(fakes.point(1, 100)))
    request, other = pb.WatchRunRequest(id=submit(service).id), submit(service).id
    watches = [service.stub.WatchRun(request) for _ in range(MOST_WATCHES)]
    for watch in watches:
        next(watch)
    assert refusal(lambda: next(service.stub.WatchRun(request)))[0] == StatusCode.RESOURCE_EXHAUSTED
    with closing(Client(service.address)) as client:
        assert json.loads(client.fetch(done))["kind"] == "sweep"
        updates = client.watch(other)
        assert next(updates).run.state == pb.RUN_STATE_QUEUED
        client.cancel(other)
        assert [update.run.state for update in updates] == [pb.RUN_STATE_CANCELLED]

    def admitted():
        try:
            return next(service.stub.WatchRun(request))
        except grpc.RpcError:
            return None

    watches[0].cancel()
    assert until(admitted).run.state == pb.RUN_STATE_QUEUED


def test_a_reader_of_the_run_store_holds_up_no_write(service, tmp_path):
    first, _ = submit(service), submit(service)
    with closing(sqlite3.connect(f"file:{tmp_path}/runs.sqlite?mode=ro", uri=True)) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT id FROM runs ORDER BY id").fetchone() == (first.id,)
        submit(service)
        service.complete(fakes.full_sweep())
        assert service.queue.get(first.id).state == "complete"


def test_a_result_larger_than_a_message_arrives_whole(service):
    run = submit(service)
    with closing(Client(service.address)) as client:
        with pytest.raises(BadInput, match=r"is queued, and has no result\.json"):
            client.fetch(run.id)
        service.complete(None)
        result = fakes.sweep(fakes.point(1, 100), warnings=["x" * 5_000_000])
        file = store.save(result, service.queue.store.folder(run))
        assert client.fetch(run.id) == file.read_bytes()


def test_a_watch_waits_out_a_restart(tmp_path):
    with api(tmp_path) as first:
        client = Client(first.address)
        updates = client.watch(submit(first).id)
        next(updates)
    with api(tmp_path, port=first.port) as second, closing(client):
        second.complete(None)
        assert list(updates)[-1].run.state == pb.RUN_STATE_COMPLETE


def test_a_second_service_cannot_share_the_port(service, tmp_path):
    reason = rf":{service.port}: Address already in use\. Check --host"
    with pytest.raises(BadInput, match=reason), api(tmp_path / "b", port=service.port):
        pass


@pytest.mark.parametrize("token", [None, TOKEN[:-1], TOKEN + "x", TOKEN.upper()])
def test_every_call_but_health_needs_the_token(tmp_path, token):
    with api(tmp_path, token=TOKEN) as service:
        with closing(Client(service.address, TOKEN)) as client:
            run = client.submit(tiny())
        metadata = [("authorization", f"Bearer {token}")] if token else []
        for method in pb.DESCRIPTOR.services_by_name["RunService"].methods:
            request = getattr(pb, method.input_type.name)()
            with pytest.raises(grpc.RpcError) as caught:
                list(getattr(service.stub, method.name)(request, metadata=metadata))
            assert caught.value.code() == StatusCode.UNAUTHENTICATED
        with closing(Client(service.address, token)) as client:
            assert client.serving()
            with pytest.raises(BadInput, match="--token-file"):
                client.cancel(run.id)
        assert service.queue.get(run.id).state == "queued"


def test_tls_serves_only_clients_that_trust_its_certificate(tmp_path):
    (ours, key), (other, _) = certificate(tmp_path, "ours"), certificate(tmp_path, "other")
    with api(tmp_path / "data", token=TOKEN, certificate=ours, key=key) as service:
        with closing(Client(service.address, TOKEN, ca=ours)) as client:
            assert wire.word(pb.RunState.DESCRIPTOR, client.submit(tiny()).state) == "queued"
        for options in ({}, {"tls": True}, {"ca": other}):
            client = Client(service.address, TOKEN, **options)
            with closing(client), pytest.raises(RunFailed, match="TLS"):
                client.submit(tiny())
        assert len(service.queue.store.in_state("queued")) == 1


def test_nothing_listening_is_a_quick_clear_failure():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = Client(f"127.0.0.1:{unused.getsockname()[1]}")
        with closing(client), pytest.raises(RunFailed, match="cannot reach a service at 127"):
            list(client.watch("any"))


def test_grpcurl_lists_and_calls_the_api(tmp_path):
    grpcurl = [program("grpcurl"), "-plaintext"]
    with api(tmp_path, token=TOKEN) as service:

        def call(*arguments, data=None):
            options = ["-H", f"authorization: Bearer {TOKEN}"]
            options += ["-d", json.dumps(data)] if data else []
            command = [*grpcurl, *options, service.address, *arguments]
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout

        assert {"rollbench.v1.RunService", "grpc.health.v1.Health"} <= set(call("list").split())
        assert "rollbench.v1.RunService.WatchRun" in call("list", "rollbench.v1.RunService")
        health = call("grpc.health.v1.Health/Check", data={"service": "rollbench.v1.RunService"})
        assert json.loads(health) == {"status": "SERVING"}
        settings = {"env": "Synthetic-v0", "algo": "ALGO_SAC", "actors": [1, 2]}
        answer = json.loads(call("rollbench.v1.RunService/SubmitRun", data={"settings": settings}))
        stored = service.queue.get(answer["run"]["id"]).settings
        assert (stored["algo"], stored["actors"]) == ("sac", [1, 2])

        anonymous = subprocess.run([*grpcurl, service.address, "list"], capture_output=True)
        assert b"Unauthenticated" in anonymous.stderr
