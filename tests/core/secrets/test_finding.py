"""Secrets are hidden in arguments and messages, and ordinary values are left as they are."""

import json
import shlex
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbench.core.secrets.finding import hidden
from rollbench.core.secrets.messages import hide_message, remember
from rollbench.core.secrets.output import filtered
from rollbench.core.secrets.variables import placeholders
from rollbench.results.hiding import hidden_document

SECRET_NAMES = """api_key API_KEY apiKey aPi_KeY apikey X-Api-Key api_key_2 api_keys token hf_token
authToken token_prod access_tokens password PASSWORD pAsSwOrD PGPASSWORD db_pass passwd pwd secret
client_secret aws_secret_access_key private_key license_key Authorization auth credentials cookie
webhook_url use_auth_token"""
ORDINARY = {
    **{"max_tokens": 512, "key": "observation", "num_keys": 3, "keys": ["pixels", "state"]},
    **{"obs_key": "robot0_eye_in_hand_image", "keyboard": "qwerty", "monkey": "rhesus"},
    **{"eos_token": 50256, "pad_token": "<pad>", "stop_tokens": ["\n"], "tokenizer": "gpt2"},
    **{"token_budget": 4096, "reward_per_token": 0.125, "token_file": "/run/token", "secret": 7},
    **{"use_auth": True, "auth": "none", "password": None, "token": "", "author": "Ada"},
    **{
        "passengers": 400,
        "reward_token": 1.5,
        "compass": "north",
        "desc": ["***", "*S*"],
        "port": "{index+5000}",
    },
    "url": "http://sim:8080/users/ada@example.org?level=3&max_tokens=9",
    "repository": "ssh://git@example.org/maps.git",
    "argv": ["sim", "--max-tokens", "512", "--use-auth", "--key", "pixels", "-u", "run.py"],
    "api_key": "${KEY}",
    "headers": {"Authorization": "Bearer ${KEY}"},
    "database": "postgres://ada:${PASSWORD}@db/maps?token=${KEY}",
}
INSIDE = [
    ("https://ada:hunter2@sim/a", "https://***@sim/a"),
    ("redis://:hunter2@sim:6379", "redis://***@sim:6379"),
    ("https://ada:hun@ter2@sim/a", "https://***@sim/a"),
    ("https://ada:hun/ter#2@sim/a", "https://***@sim/a"),
    ("https://hunter2@sim/a", "https://***@sim/a"),
    ("https://x-access-token:hunter2@sim/a?pwd=hunter3", "https://***@sim/a?pwd=***"),
    ("https://token:${A}@sim/a?pwd=hunter3", "https://token:${A}@sim/a?pwd=***"),
    ("https://token:@sim/a", "https://***@sim/a"),
    ("https://${USER}:hunter2@sim", "https://***@sim"),
    ("wss://sim/a?level=3&key=hunter2&sig=abc", "wss://sim/a?level=3&key=***&sig=***"),
    ("http://sim?a=${A}&Access_Token=hunter2", "http://sim?a=${A}&Access_Token=***"),
    ("sim --password hunter2 --level 3", "sim --password *** --level 3"),
    ("sim --api-key='hunter 2' -v", "sim --api-key='***' -v"),
    ("WANDB_API_KEY=hunter2 python a.py", "WANDB_API_KEY=*** python a.py"),
    ("Server=db;Pwd=hunter2;Port=1", "Server=db;Pwd=***;Port=1"),
    ("curl -u ada:hunter2 sim", "curl -u ada:*** sim"),
    ("curl -H 'Authorization: Basic aHVudGVy' sim", "curl -H 'Authorization: Basic ***' sim"),
    ('{"level": 3, "password": "hun\\"ter2"}', '{"level": 3, "password": "***"}'),
    (["sim", "--token", "hunter 2", "--level", "3"], ["sim", "--token", "***", "--level", "3"]),
    (["sim", "--token=hunter 2", "-u", "ada:hunter2"], ["sim", "--token=***", "-u", "ada:***"]),
    ([("X-Api-Key", "hunter2")], [("X-Api-Key", "***")]),
    ({"key": "a81Bf0c9D2e7f6G5h4"}, {"key": "***"}),
    ({"password": 271828}, {"password": "***"}),
    ({"auth": {"with": ["hunter2"], "retries": 3}}, {"auth": {"with": ["***"], "retries": 3}}),
]


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_a_value_is_hidden_by_its_name_at_any_depth(name):
    shown = hidden({"servers": [{"login": {name: "hunter two", "level": 3}}]})
    assert shown == {"servers": [{"login": {name: "***", "level": 3}}]}
    assert placeholders(shown) == [name]


def test_ordinary_arguments_and_references_stay_as_they_are():
    assert hidden(ORDINARY) == ORDINARY
    assert placeholders(ORDINARY) == []


@pytest.mark.parametrize(("value", "shown"), INSIDE)
def test_credentials_inside_urls_and_command_lines_are_hidden(value, shown):
    assert hidden({"a": value}) == hidden({"a": shown}) == {"a": shown}
    assert placeholders({"a": shown})


PIECES = ["token", "key", "--", "=", ":", " ", "'", '"', "://", "@", "?", "&", "x", "123", ",", "]"]


@given(st.lists(st.sampled_from([*PIECES, "Bearer ", "-u ", "["]), max_size=12).map("".join))
def test_whatever_was_hidden_is_recognised_and_so_never_reaches_an_env(text):
    shown = hidden({"a": text})
    assert shown == {"a": text} or placeholders(shown)


def test_a_remembered_value_is_hidden_in_each_spelling():
    remember(["hun'ter\\2 &é", "Bearer abcdefgh1", "4711"])
    quoted = ["hun'ter\\2 &é", "hun'ter\\\\2 &\\u00e9", "hun%27ter%5C2+%26%C3%A9", "abcdefgh1"]
    assert hide_message(f"bad: {' | '.join(quoted)}") == "bad: *** | *** | *** | ***"
    remember(["p@ss/word <1>"])
    encoded = "p%40ss/word%20%3C1%3E p@ss/word%20%3C1%3E p@ss/word &lt;1&gt; cEBzcy93b3JkIDwxPg=="
    assert hide_message(encoded) == "*** *** *** ***=="
    assert hide_message("4711 refused after 147110 steps") == "*** refused after 147110 steps"


def test_messages_and_source_lines_about_secrets_stay_readable():
    text = "it needs a token: give one\n--api-key is required\n    self.token = load(api_key=key)"
    assert hide_message(text) == text
    assert hide_message("pw={self.login[0]!r}") == "pw={self.login[0]!r}"
    assert hide_message("connect(password='hunter2')") == "connect(password='***')"


def test_a_secret_that_is_printed_in_pieces_is_hidden():
    text = "hu, hunter2-abc, hun"
    for size in range(1, len(text)):
        pieces = [text[start : start + size] for start in range(0, len(text), size)]
        assert "".join(filtered(pieces, ["hunter2-abc"])) == "hu, ***, hun"


@pytest.mark.parametrize(
    "piece",
    ["a", "A", "a-", "key=", "token=${A}", "://", "://a:", "-u ", "--key ", "key='", "key=[", " "],
)
def test_a_long_input_takes_no_quadratic_time(piece):
    text = piece * (100_000 // len(piece))
    began = time.process_time()
    hidden({text: [text, text], "key": text}), hide_message(text)
    assert time.process_time() - began < 5


def test_the_command_that_check_suggests_is_unchanged_except_for_its_secrets():
    arguments = {"auth": {"token": "${SIM_KEY}", "mode": "forest"}, "level": "forest"}
    command = shlex.join(["rollbench", "--env-kwargs", json.dumps(hidden(arguments))])
    remember(["forest"])
    assert hidden_document({"next_command": command}) == {"next_command": command}
    assert '"level": "forest"' in command and '"mode": "***"' in command
