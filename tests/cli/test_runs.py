"""The `runs` commands' outputs and exit statuses, against the API over real gRPC."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from rollbench.cli.main import cli
from rollbench.results import store
from rollbench.server.limits import Limits
from tests import fakes
from tests.server.services import TOKEN, api, certificate


@pytest.fixture
def service(tmp_path):
    with api(tmp_path / "data", token=TOKEN) as service:
        yield service


@pytest.fixture
def runs(service):
    def runs(command, *arguments, status=0, token=TOKEN):
        line = ["runs", command, "--server", service.address, *map(str, arguments)]
        variables = {"ROLLBENCH_TOKEN": token}
        outcome = CliRunner().invoke(cli, line, env=variables, catch_exceptions=False)
        assert outcome.exit_code == status, outcome.output
        return outcome

    return runs


def test_submit_prints_only_the_id_and_flags_override_the_config_file(service, runs, tmp_path):
    (tmp_path / "sweep.yaml").write_text("env: Synthetic-v0\nactors: [1, 8]\nrepeats: 2\n")
    options = ["--config", tmp_path / "sweep.yaml", "--repeats", 3, "--no-baseline"]
    printed = runs("submit", *options, "--request-id", "first").stdout
    (run,) = service.queue.store.in_state("queued")
    assert printed == f"{run.id}\n"
    assert {"actors": [1, 8], "repeats": 3, "baseline": False}.items() <= run.settings.items()
    assert runs("submit", *options, "--request-id", "first").stdout == printed


def test_wrapper_flags_are_repeated_and_without_any_the_files_stand(service, runs, tmp_path):
    (tmp_path / "c.yaml").write_text("env: Synthetic-v0\nwrapper:\n- troubled.py:stuck(1, b=2)")
    runs("submit", "--config", tmp_path / "c.yaml")
    flags = ["troubled.py:dying", "troubled.py:leaving"]
    runs("submit", "--config", tmp_path / "c.yaml", *(f"--wrapper={each}" for each in flags))
    queued = [run.settings["wrapper"] for run in service.queue.store.in_state("queued")]
    assert queued == [["troubled.py:stuck(1, b=2)"], flags]


@pytest.mark.parametrize(
    ("ending", "status", "phrase"),
    [
        ({}, 0, "Saved result.json"),
        ({"state": "failed", "error": "it broke"}, 1, "failed: it broke"),
        ({"state": "failed", "error": "no such size", "bad_input": True}, 2, "no such size"),
        ({"state": "cancelled"}, 1, "was cancelled"),
    ],
)
def test_waiting_exits_as_a_sweep_would(service, runs, tmp_path, ending, status, phrase):
    with ThreadPoolExecutor() as worker:
        run_id = worker.submit(service.complete, fakes.full_sweep(), **ending)
        outcome = runs("submit", "Synthetic-v0", "--out", tmp_path / "out", status=status)
    assert outcome.stdout == f"{run_id.result()}\n" and phrase in outcome.stderr
    assert store.load(tmp_path / "out") == fakes.full_sweep()
    assert "41,200" in runs("watch", run_id.result(), status=status).stdout


def test_list_get_and_cancel(service, runs):
    first, second = (runs("submit", "Synthetic-v0").stdout.strip() for _ in range(2))
    service.complete(fakes.full_sweep())
    assert runs("cancel", second).stdout == f"{second}: cancelled\n"
    rows = [line.split()[:2] for line in runs("list").stdout.splitlines()]
    assert rows == [["id", "state"], [second, "cancelled"], [first, "complete"]]
    assert [run["id"] for run in json.loads(runs("list", "--json", "--limit", 1).stdout)] == [
        second
    ]
    assert "Recommended: --actors 4" in runs("get", first).stdout
    points = json.loads(runs("get", first, "--json").stdout)["points"]
    assert points[0]["samples_per_second"]["median"] == 12_000
    assert "already ended" in runs("cancel", first, status=2).stderr


def test_fetch_prints_the_result_and_never_overwrites_another(service, runs, tmp_path):
    run_id, result = runs("submit", "Synthetic-v0").stdout.strip(), fakes.full_sweep()
    assert "has no result.json" in runs("fetch", run_id, status=2).stderr
    service.complete(result)
    assert runs("fetch", run_id).stdout == store.to_json(result)
    for _ in range(2):
        runs("fetch", run_id, "--out", tmp_path / "out")
    other = fakes.sweep(fakes.point(1, 5), started_at=result.started_at.replace(year=2020))
    store.save(other, tmp_path / "out")
    assert "another run's" in runs("fetch", run_id, "--out", tmp_path / "out", status=2).stderr
    assert store.load(tmp_path / "out") == other


def test_fetch_and_submit_replace_no_file_whose_result_is_gone(service, runs, tmp_path):
    run_id = runs("submit", "Synthetic-v0").stdout.strip()
    service.complete(fakes.full_sweep())
    (tmp_path / "run.log").write_text("another run's")
    service.queue.limits = Limits(queue=0)
    for command in (["fetch", run_id], ["submit", "Synthetic-v0"]):
        assert "run.log exists" in runs(*command, "--out", tmp_path, status=2).stderr
    assert not (tmp_path / "result.json").exists()


def test_a_taken_folder_is_refused_before_the_run_but_a_retry_may_use_its_own(
    service, runs, tmp_path
):
    options = ["Synthetic-v0", "--out", tmp_path / "out"]
    runs("submit", "Synthetic-v0", "--request-id", "once")
    service.complete(fakes.full_sweep())
    for _ in range(2):
        runs("submit", *options, "--request-id", "once")
    service.queue.limits = Limits(queue=0)  # so that a request that is sent fails, and not waits
    assert "result.json exists" in runs("submit", *options, status=2).stderr


def test_a_label_an_error_and_a_log_cannot_steer_the_terminal(service, runs):
    hostile = fakes.HOSTILE.replace("\udcff", "")
    run = service.queue.get(runs("submit", "Synthetic-v0", "--label", hostile).stdout.strip())
    service.queue.say(run.id, hostile)
    service.complete(fakes.hostile_sweep(), "failed", hostile)
    (service.queue.store.folder(run) / "run.log").write_text(hostile)
    for outcome in (
        runs("list"),
        runs("get", run.id),
        runs("watch", run.id, status=1),
        runs("fetch", run.id, "--log"),
    ):
        assert "\\x1b[2J" in outcome.output and not set(outcome.output) & set("\x1b\x9b\u202e")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["submit"], "name an environment"),
        (["submit", "Synthetic-v0", "--actors", "0"], "--actors"),
        (["submit", "Synthetic-v0", "--actors", "999"], "--max-actors"),
        (["submit", "Synthetic-v0", "--label", "x" * 70_000], "at most 65,536"),
        (["submit", "Synthetic-v0", "--label", "\udcff"], "--label"),
        (["submit", "Synthetic-v0", "--address", "auto"], "No such option"),
        (["submit", "os:Thing-v0"], "does not allow"),
        (["get", "\udcff"], "there is no run"),
        (["list", "--server", "127.0.0.1"], "not HOST:PORT"),
        (["list", "--server", "http://127.0.0.1:1"], "not HOST:PORT"),
        (["list", "--tls-ca", __file__], "no PEM certificate"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_bad_input_exits_with_2_and_names_the_cause(runs, arguments, phrase):
    assert phrase in runs(*arguments, status=2).stderr


def test_only_health_works_without_the_token_and_a_file_beats_the_variable(runs, tmp_path):
    assert runs("health", token=None).stdout == "serving\n"
    assert "ROLLBENCH_TOKEN" in runs("list", token=None, status=2).stderr
    (tmp_path / "token").write_text(TOKEN + "\n")
    runs("list", "--token-file", tmp_path / "token", token=TOKEN.upper())


def test_health_over_tls_and_once_the_service_has_gone(runs, tmp_path):
    ours, key = certificate(tmp_path, "ours")
    with api(tmp_path / "secure", certificate=ours, key=key) as secure:
        options = ["--server", secure.address, "--tls-ca", ours]
        runs("health", *options)
    assert "cannot reach" in runs("health", *options, status=1).stderr
