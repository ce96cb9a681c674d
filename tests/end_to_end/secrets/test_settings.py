"""Tests ${NAME} references, supplying a hidden value again, and old results that hold secrets."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from rollbench import bench
from rollbench.actors.envs.source import EnvSource
from rollbench.cli.options import merged
from rollbench.config.secret_settings import differ_beyond_secrets, given_again, hidden_settings
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.server.allow_list import NotAllowed
from rollbench.server.run_store import RunStore
from tests import fakes
from tests.end_to_end.secrets.planting import (
    FILE,
    KWARGS,
    SHOWN,
    WRAPPER,
    files_with_secrets,
    rollbench,
)
from tests.end_to_end.secrets.vault import FROM_VARIABLE, KEY, MARK, OTHER_KEY, WRAPPERS
from tests.server.services import api, tiny

pytestmark = pytest.mark.usefixtures("here")

RELEASE = Path(__file__).parents[2] / "release/1e8a926"


def test_a_variable_is_read_at_any_depth_and_stays_text(monkeypatch):
    monkeypatch.setenv("PIN", "0123")
    kwargs = {"a": [{"pin": "${PIN}"}], "b": "x${PIN}/${PIN}", "c": "$${PIN} $PIN $$"}
    source = EnvSource.resolve("CartPole-v1", kwargs, [f"{FILE}:Login('${{PIN}}', a=['${{PIN}}'])"])
    assert source.kwargs == {"a": [{"pin": "0123"}], "b": "x0123/0123", "c": "${PIN} $PIN $$"}
    ((_, call),) = source.wrappers
    assert (call.args, call.kwargs) == (["0123"], {"a": ["0123"]})


def test_a_config_file_reads_variables_and_keeps_those_of_arguments(monkeypatch):
    monkeypatch.setenv("COUNT", "3")
    file = Path("run.yaml")
    file.write_text("env: CartPole-v1\nactors: ${COUNT}\nenv_kwargs:\n  greeting: ${GREETING}\n")
    settings = Settings.parse(merged(file, {}))
    assert (settings.actors, settings.env_kwargs) == ((3,), {"greeting": "${GREETING}"})
    monkeypatch.delenv("COUNT")
    with pytest.raises(BadInput, match=r"run.yaml has actors, which refers to \$\{COUNT\}, and"):
        merged(file, {})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--env-kwargs", '{"a": "${UNSET}"}'], "the environment variable UNSET is not set"),
        (["--wrapper", "gymnasium:Wrapper(a='${UNSET}')"], "--wrapper refers to ${UNSET}"),
        (["--env-kwargs", "{a: ${GREETING}}"], "put text that holds ${NAME} in quotes"),
        (["--env-kwargs", '{"url": "https://***@sim"}'], "--env-kwargs has *** for url"),
        (["--wrapper", "gymnasium:Wrapper('***')"], "--wrapper has *** for"),
        (["--wrapper", f"{FILE}:Login('{WRAPPERS}')"], "Give that argument by name"),
        (["--env-kwargs", f'{{"api_key": "{KEY}"'], "is not JSON or valid YAML"),
        (["--env-kwargs", f"{{api_key:{KEY}}}"], "has no value for 'api_key:***'"),
        (["--env-kwargs", f"{{password: 12#{KEY}}}"], "password that must be put in quotes"),
        (["--env-kwargs", f'[{{"token": "{KEY}"}}]'], "valid dictionary"),
        (["--env-kwargs", "{}", '{"token":', f'"{KEY}"}}'], "unexpected extra arguments"),
        (["--wrapper", f"a:B(token='{KEY}', b=c)"], "takes only plain Python values"),
        (["--vary", f"env_kwargs.token={KEY},{KEY}"], "names a value twice"),
        (["--vary", f"env_kwargs.token={KEY}", "--vary", "seed=-1"], "env_kwargs.token=***"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(words, cause):
    assert cause in rollbench("sweep", "CartPole-v1", "--backend=serial", *words, status=2)


def test_only_what_is_hidden_need_be_given_again():
    limit = "gymnasium.wrappers:TimeLimit(5)"
    whole = {"env_kwargs": {"login": {"user": "ada", "password": KEY}, "level": 3}}
    whole |= {"wrapper": [limit, WRAPPER]}
    again = {"env_kwargs": f"{{login: {{password: {KEY}}}}}", "wrapper": (WRAPPER,)}
    assert given_again(hidden_settings(whole), again) == whole
    ordinary = {"env_kwargs": {"level": 3}, "wrapper": [limit]}
    assert given_again(ordinary, again) == again


def test_a_resume_may_take_its_secret_from_elsewhere_and_change_nothing_else():
    def differs(name, now):
        return differ_beyond_secrets(name, stored[name], hidden_settings({name: now})[name])

    stored = hidden_settings({"env_kwargs": KWARGS, "wrapper": [WRAPPER]})
    assert not differs("env_kwargs", KWARGS | {"API_Key": OTHER_KEY})
    assert not differs("env_kwargs", KWARGS | {"API_Key": "${KEY}"})
    assert not differs("wrapper", [WRAPPER.replace(WRAPPERS, "${TOKEN}")])
    assert differs("env_kwargs", KWARGS | {"greeting": "${OTHER}"})
    assert differs("env_kwargs", KWARGS | {"url": "https://ada:b@elsewhere.invalid/maps"})
    assert differs("wrapper", [WRAPPER.replace("retries=2", "retries=3")])


def test_a_password_that_is_also_a_term_spoils_no_result():
    for password in ("complete", "learner", "2026"):
        shown = json.loads(
            bench.render(fakes.full_sweep(1, {"env_kwargs": {"pwd": password}}), "json")
        )
        assert shown["config"].pop("env_kwargs") == {"pwd": "***"}
        assert (shown["status"], shown["points"][2]["bottleneck"]) == ("complete", "learner")
        assert shown["started_at"].startswith("2026")


def store_as_an_earlier_release(folder, key):
    """Add unhidden secrets to a stored result, as an earlier release would have written them."""
    result = json.loads((folder / "result.json").read_text())
    result["config"] |= {"env_kwargs": KWARGS | {"API_Key": key}, "wrapper": [WRAPPER]}
    result["config"]["vary"] = [f"env_kwargs.token={KEY},{OTHER_KEY}"]
    first = result["points"][0]
    result["points"] = [first | {"overrides": {"env_kwargs.token": k}} for k in (KEY, OTHER_KEY)]
    result["warnings"] = [f"The env said that {key} will soon expire."]
    (folder / "result.json").write_text(json.dumps(result))
    return result


def test_an_earlier_result_is_shown_with_its_secrets_hidden():
    for name in ("base", "new"):
        shutil.copytree(RELEASE / "sweep", name)
        store_as_an_earlier_release(Path(name), f"{MARK}-of-{name}")
    result = bench.load("base")
    assert result.config["env_kwargs"] == SHOWN
    assert result.warnings == ["The env said that *** will soon expire."]
    for form in ("table", "csv", "html", "json"):
        assert "***#2" in rollbench("report", "base", "--format", form)
    assert "***#2" in rollbench("report", ".", "--csv")
    assert "***#2" in rollbench("compare", "base", "new", "--markdown")
    assert len(bench.compare("base", "new").points) == 2


def test_a_service_removes_an_earlier_releases_secrets_and_still_runs_its_queue():
    shutil.copytree(RELEASE / "service", "data")
    with closing(RunStore(Path("data"))) as runs:
        complete, _, queued = runs.every()
        folder = runs.folder(complete)
        runs.set_summary(complete.id, json.dumps(store_as_an_earlier_release(folder, KEY)))
        for run in (complete, queued):
            run.settings["env_kwargs"], run.error = {"token": KEY}, f"{KEY} is wrong"
            runs.update(run)
    for name in ("order.json", "report.html", "run.log"):
        (folder / name).write_text(f"connecting with {KEY}")
    name = {"name": "process_name", "args": {"name": f"1 actor ({KEY})"}}
    (folder / "trace.json").write_text(json.dumps({"traceEvents": [name]}))

    with api(Path("data")) as service:
        assert files_with_secrets("data") == []
        assert (folder / "run.log").read_text() == "connecting with ***"
        assert len(service.queue.store.summary(complete.id).points) == 2
        assert service.queue.settings_of(service.queue.start_next())["env_kwargs"] == {"token": KEY}


def test_a_service_holds_a_secret_in_memory_and_asks_for_it_after_a_restart():
    settings = tiny(env_kwargs={"note": {"token": KEY}})
    with api(Path("data")) as service:
        run = service.queue.submit(settings)
        assert Settings.parse(service.queue.settings_of(run)) == settings
        assert files_with_secrets("data") == []
    with api(Path("data")) as service, pytest.raises(BadInput, match="Submit the run again"):
        service.queue.admit(Settings.parse(service.queue.settings_of(run)))


@pytest.mark.parametrize(
    "settings",
    [
        {"env_kwargs": {"note": [{"a": "x${GREETING}"}]}},
        {"algo_kwargs": {"note": "${GREETING}"}},
        {"wrapper": "troubled.py:Stalling(note='\\x24{GREETING}')"},
        {"vary": 'env_kwargs.note=a,"\\x24{GREETING}"'},
    ],
)
def test_a_service_reads_no_variable_for_a_client(settings):
    with api(Path("data")) as service, pytest.raises(NotAllowed, match="GREETING") as refusal:
        service.queue.submit(tiny(**settings))
    assert FROM_VARIABLE not in str(refusal.value)
