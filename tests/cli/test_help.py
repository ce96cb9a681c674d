"""What --help lists, and in what order."""

import re

import click
import pytest
from click.testing import CliRunner

from rollbench.cli.main import cli

COMMANDS = ["sweep", "train", "tune", "ab", "profile", "runs submit"]
PPO, SAC, DQN = {"--epochs", "--max-uses"}, {"--tau", "--n-step"}, {"--epsilon", "--n-step"}
MARKERS = PPO | SAC | DQN


def help_of(line):
    outcome = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def listed(text):
    """Return the flags that start a row, leaving out any in the description above the headings."""
    rows = re.split(r"(?m)^Common:$", text)[-1]
    return re.findall(r"(?m)^  (?:-h, )?(--[\w-]+)", rows)


def command_named(name):
    command = cli
    for word in name.split():
        command = command.get_command(None, word)
    return command


@pytest.mark.parametrize("command", COMMANDS)
def test_a_dozen_common_options_come_first_and_no_option_is_listed_twice(command):
    text = help_of(f"{command} --help")
    _, heading, first_section, *_ = re.split(r"(?m)^(\S.*):$", text)
    assert heading == "Common" and len(listed(first_section)) == 12
    assert {"--algo", "--env-kwargs", "--config", "--out"} <= set(listed(first_section))
    assert len(listed(text)) == len(set(listed(text)))


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--help", PPO),
        ("--algo sac --help", SAC),
        ("--help --algo sac", SAC),
        ("CartPole-v1 -h --algo=DQN", DQN),
        ("--algo td3 --help", PPO),
        ("--algo absent.py:Mine --help", {"--max-uses", "--n-step", "--epsilon"}),
    ],
)
def test_only_the_chosen_algorithms_options_are_listed(command, words, expected):
    assert MARKERS & set(listed(help_of(f"{command} {words}"))) == expected


@pytest.mark.parametrize(
    ("content", "words", "expected"),
    [
        ("algo: sac", "", SAC),
        ("algo: sac", "--algo dqn", DQN),
        ("", "--vary algo=ppo,sac", PPO | SAC),
        ("vary: {algo: [sac, dqn]}", "", SAC | DQN),
        ("algo: [", "--vary nonsense", PPO),
        ("algo: sac\nvary: [[1]]", "", SAC),
    ],
)
def test_a_config_file_or_vary_may_choose_the_algorithm(content, words, expected, tmp_path):
    (tmp_path / "c.yaml").write_text(content)
    text = help_of(f"sweep --help --config {tmp_path}/c.yaml {words}")
    assert MARKERS & set(listed(text)) == expected


def test_the_last_line_says_how_to_see_the_other_algorithms():
    assert help_of("sweep --algo sac --help").endswith("add --algo ppo or --algo dqn.\n")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_in_some_algorithms_help(name):
    options = [each for each in command_named(name).params if isinstance(each, click.Option)]
    texts = [help_of(f"{name} --algo {algo} --help") for algo in ("ppo", "sac", "dqn")]
    shown = {flag for text in texts for flag in listed(text)}
    assert shown == {each.opts[0] for each in options} | {"--help"}


def test_an_option_that_the_help_leaves_out_is_still_accepted():
    assert "--tau" not in listed(help_of("sweep --help"))
    assert command_named("sweep").make_context("sweep", ["--tau=0.1"]).params["tau"] == "0.1"
