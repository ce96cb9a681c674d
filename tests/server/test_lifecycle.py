"""Tests the real service with real sweeps, through crashes, kills and restarts."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.server.keeper import LARGEST_LOG
from rollbench.server.limits import Limits
from rollbench.v1 import runs_pb2 as pb
from tests.server.services import PATIENCE, TOKEN, alive, ended, scrape, served, tiny, until, values

pytestmark = pytest.mark.slow

RATE = "rollbench_sweep_samples_per_second"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with served(tmp_path_factory.mktemp("service"), "--stop-seconds", "0.5") as service:
        yield service


def troubled(name, folder, stubborn=False, **settings):
    if stubborn:
        (folder / "stubborn").touch()
    kwargs = {"folder": str(folder)}
    return tiny(f"troubled.py:{name}", env_kwargs=kwargs, step_timeout=600, **settings)


def stalled(folder):
    """Wait until the env hangs, and return the pids of its process and its daemon."""
    until((folder / "stalled").exists)
    return json.loads((folder / "stalled").read_text())


def fetched(service, run):
    return json.loads(service.client.fetch(run.id))


def serving(service):
    with suppress(RunFailed):
        return service.client.serving()
    return False


def names(processes):
    """Yield the names of the processes that are still alive. Some of Ray's are short-lived."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            yield process.name()


def rates(result):
    return result["points"][0]["samples_per_second"]["values"]


def test_after_kill_9_results_are_intact_the_run_resumes_alone_and_the_queue_goes_on(tmp_path):
    (tmp_path / "stall").touch()
    with served(tmp_path, "--stop-seconds", "600") as first:
        done = ended(first.client, first.client.submit(tiny()).id)
        finished = first.client.fetch(done.id)
        cut = first.client.submit(troubled("Stalling", tmp_path, stubborn=True, repeats=2))
        waiting = first.client.submit(tiny())
        pids = stalled(tmp_path)
        until(lambda: values(scrape(first.metrics_port), RATE, sweep=cut.id))
        (before,) = rates(fetched(first, cut))
        assert first.client.get(waiting.id).state == pb.RUN_STATE_QUEUED
        first.process.kill()
    (tmp_path / "stall").unlink()

    with served(tmp_path) as second:
        try:
            until(lambda: "Waiting for the previous" in second.log.read_text())
            assert second.client.get(cut.id).state == pb.RUN_STATE_QUEUED
        finally:
            os.kill(pids[0], signal.SIGKILL)  # as its keeper would, once the 600 seconds are up
        assert second.client.fetch(done.id) == finished
        assert second.client.get(done.id) == done
        cut, waiting = ended(second.client, cut.id), ended(second.client, waiting.id)
        assert (cut.state, cut.starts) == (pb.RUN_STATE_COMPLETE, 2)
        assert (waiting.state, waiting.starts) == (pb.RUN_STATE_COMPLETE, 1)
        assert cut.end_time.ToDatetime() <= waiting.start_time.ToDatetime()
        after = rates(fetched(second, cut))
        assert len(after) == 2 and after[0] == before
        assert not (tmp_path / "overlap").exists() and not any(map(alive, pids))

        assert values(scrape(second.metrics_port), RATE, "sweep") == {
            run.id: fetched(second, run)["points"][0]["samples_per_second"]["median"]
            for run in (done, cut, waiting)
        }
        libraries = " ".join(m.path for m in psutil.Process(second.process.pid).memory_maps())
        assert "cygrpc" in libraries and "_raylet" not in libraries and "libtorch" not in libraries


def test_sigterm_saves_the_run_and_a_cancel_keeps_its_repeats(tmp_path):
    (tmp_path / "stall").touch()
    with served(tmp_path, "--stop-seconds", "200") as first:
        run = first.client.submit(troubled("Stalling", tmp_path, repeats=2))
        pids = stalled(tmp_path)
    assert first.process.returncode == 0 and not any(map(alive, pids))
    saved = json.loads((tmp_path / "data" / "runs" / run.id / "result.json").read_text())
    assert saved["status"] == "interrupted"
    (tmp_path / "stalled").unlink()
    (tmp_path / "stubborn").touch()  # this time it cannot save itself

    with served(tmp_path, "--stop-seconds", "0.5") as second:
        pids = stalled(tmp_path)
        assert second.client.cancel(run.id).cancel_requested
        run = ended(second.client, run.id)
        assert (run.state, run.starts) == (pb.RUN_STATE_CANCELLED, 2)
        assert not any(map(alive, pids))
        result = fetched(second, run)
        assert (result["status"], rates(result)) == ("interrupted", rates(saved))
        assert values(scrape(second.metrics_port), "rollbench_actors") == {"": 0}


def test_a_service_takes_no_calls_while_its_run_is_stopping(tmp_path):
    """A stopping service must not look healthy, or repeat messages to a reconnecting watch."""
    with served(tmp_path, "--stop-seconds", "600") as service:
        service.client.submit(troubled("stuck", tmp_path, stubborn=True))
        runner, _ = stalled(tmp_path)
        try:
            service.process.terminate()
            until(lambda: not serving(service))
            assert alive(runner)
        finally:
            os.kill(runner, signal.SIGKILL)
        assert service.process.wait(PATIENCE) == 0


def test_a_run_survives_the_death_of_the_client_that_waits_for_it(service):
    command = "-m rollbench.cli runs submit Synthetic-v0 --backend serial --actors 1 --seconds 0.1"
    command += f" --repeats 2 --batch-size 64 --wait --server 127.0.0.1:{service.port}"
    with subprocess.Popen(
        [sys.executable, *command.split(), "--token-file", "/dev/stdin"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as client:
        client.stdin.write(TOKEN)
        client.stdin.close()
        run_id = client.stdout.readline().strip()
        until(lambda: service.client.get(run_id).starts)
        client.kill()
    updates = list(service.client.watch(run_id))
    assert updates[-1].run.state == pb.RUN_STATE_COMPLETE
    assert updates[-1].run.points[0].samples_per_second.repeats == 2
    assert any("repeat 2" in text for update in updates for text in update.messages)
    assert b"repeat 2" in service.client.fetch(run_id, "log")
    assert b"<html" in service.client.fetch(run_id, "report")

    text = scrape(service.metrics_port)
    ledger = fetched(service, updates[-1].run)["points"][0]["ledger"]
    pending = values(text, "rollbench_pending_samples")[""]
    assert ledger.pop("erased") == 0
    assert values(text, "rollbench_samples_total", "term") | {"pending": pending} == ledger


def test_an_env_that_kills_its_process_fails_only_its_own_run(service):
    runs = [service.client.submit(tiny(f"troubled.py:{name}")) for name in ("dying", "leaving")]
    runs.append(service.client.submit(tiny(env_kwargs={"obs_size": 0})))
    killed, left, refused = (ended(service.client, run.id) for run in runs)
    assert {killed.state, left.state, refused.state} == {pb.RUN_STATE_FAILED}
    assert "signal 9 (Killed)" in killed.error
    assert b"token: None\nbeside its file: True" in service.client.fetch(killed.id, "log")
    assert "called exit(3)" in left.error
    assert "sizes must be at least 1" in refused.error and refused.bad_input


def test_cancel_ends_an_env_that_ignores_signals(service, tmp_path):
    run = service.client.submit(troubled("stuck", tmp_path, stubborn=True))
    pids = stalled(tmp_path)
    service.client.cancel(run.id)
    assert ended(service.client, run.id).state == pb.RUN_STATE_CANCELLED
    assert not any(map(alive, pids)) and not service.descendants()


def test_a_runner_dies_with_its_keeper(service, tmp_path):
    run = service.client.submit(troubled("stuck", tmp_path, stubborn=True))
    first_look, daemon = map(psutil.Process, stalled(tmp_path))
    runner = first_look.parent()
    runner.parent().kill()
    assert "signal 9" in ended(service.client, run.id).error
    until(lambda: not any(alive(each.pid) for each in (runner, first_look, daemon)))


def test_a_queued_run_meets_the_rules_of_the_service_that_starts_it(tmp_path):
    with served(tmp_path) as first:
        slow = first.client.submit(troubled("stuck", tmp_path))
        forbidden = first.client.submit(tiny())
    with served(tmp_path, "--no-registered-envs", "--max-run-seconds", "0.5") as second:
        assert "limit of 0.5 s (serve --max-run-seconds)" in ended(second.client, slow.id).error
        assert "does not allow" in ended(second.client, forbidden.id).error


def test_sigterm_stops_the_service_whichever_thread_it_reaches(tmp_path):
    with served(tmp_path) as service:
        main = psutil.Process(service.process.pid)
        until(lambda: main.status() == psutil.STATUS_SLEEPING)
        # Linux gives a signal to the thread whose id it was sent to.
        os.kill(max(thread.id for thread in main.threads()), signal.SIGTERM)
        assert service.process.wait(60) == 0


def test_the_log_is_bounded_and_a_flood_does_not_block_the_run(tmp_path):
    log, flood = tmp_path / "log", f"print('x' * {2 * LARGEST_LOG}); exit(7)"
    keeper = [sys.executable, "-m", "rollbench.server.keeper", log, "1", "2"]
    with subprocess.Popen([*keeper, sys.executable, "-c", flood], stdin=subprocess.PIPE) as process:
        assert process.wait() == 7
    assert LARGEST_LOG <= log.stat().st_size < 1.1 * LARGEST_LOG
    assert log.read_text().endswith("The rest is left out.]\n")


@pytest.mark.ray
def test_nothing_of_a_ray_sweep_outlives_kill_9_of_the_service(tmp_path):
    with served(tmp_path) as service:
        run = service.client.submit(tiny(backend="ray", actors=2, baseline=False, seconds=600))
        name = "rollbench_actor_samples_total"
        until(lambda: len(values(scrape(service.metrics_port), name, "actor", sweep=run.id)) == 2)
        assert values(scrape(service.metrics_port), "rollbench_actors") == {"": 2}
        processes = service.descendants()
        assert "raylet" in names(processes)
        service.process.kill()
    until(lambda: not any(alive(process.pid) for process in processes))


def test_a_search_runs_in_the_queue_and_leaves_its_file(service):
    settings = tiny(envs_per_actor=[2, 4], repeats=2, learner_threads=1)
    submitted = service.client.submit(settings, tune=TuneSettings(budget=100, max_envs=10**6))
    run = ended(service.client, submitted.id)
    assert (run.state, run.tune.budget) == (pb.RUN_STATE_COMPLETE, 100), run.error
    assert run.finalists and fetched(service, run)["limits"]["max_envs"] == Limits().envs
    chosen = f"envs_per_actor: {run.recommendation.envs_per_actor}\n"
    assert chosen in service.client.fetch(run.id, "best").decode()
    with pytest.raises(BadInput, match="--max-run-seconds"):
        service.client.submit(settings, tune=TuneSettings(budget=3600))
