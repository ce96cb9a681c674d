"""Command-line options, generated from the settings model so that the two cannot differ."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click

from rollbench.algorithms.registry import ALGORITHMS
from rollbench.cli import config_file
from rollbench.cli.help import GroupedOption
from rollbench.config.secret_settings import given_again
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.options.declaration import Options, flag

FILE: dict[str, Any] = {"type": click.Path(dir_okay=False, path_type=Path), "metavar": "FILE"}
_REPEATABLE = {"wrapper": "SPEC", "vary": "NAME=V1,V2"}
_MANY: dict[str, Any] = {"multiple": True, "callback": lambda context, option, given: given or None}


ENV = click.Argument(["env"], required=False, metavar="ENV")
CONFIG = GroupedOption(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Read options from this YAML or JSON file, whose keys are the options' names. A "
    "flag overrides the file.",
)


def settings_options(
    without: Collection[str] = (), model: type[Options] = Settings
) -> list[click.Parameter]:
    """Return a click option for each setting of `model`, except those in the groups `without`.

    Each option passes on the text as it was typed, or None if it was not given. The model does all
    the parsing.
    """
    options: list[click.Parameter] = []
    for name, declared in model.declarations().items():
        field, group = model.model_fields[name], declared.group
        if group in without or (name == "env" and field.is_required()):  # ENV is positional
            continue
        default = _defaults_by_algorithm(name) if model is Settings else ""
        default = default or _as_text(field.default)
        text = f"{field.description} [{default}]" if default else field.description
        switch = "--" + name.replace("_", "-")
        if field.annotation is bool:
            both = f"{switch}/{flag('no_' + name)}"
            options.append(GroupedOption(both, group=group, default=None, help=text))
        elif metavar := _REPEATABLE.get(name):
            options.append(GroupedOption(switch, group=group, metavar=metavar, help=text, **_MANY))
        else:
            options.append(
                GroupedOption(switch, group=group, metavar=_metavar(field.annotation), help=text)
            )
    return options


def merged(
    config: Path | None, flags: dict[str, Any], stored: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Merge the `stored` settings, the config file and the flags. Later ones take precedence."""
    values = given_again(stored or {}, config_file.read(config) if config else {})
    values = given_again(values, {name: each for name, each in flags.items() if each is not None})
    if "env" not in values:
        raise BadInput("name an environment, such as CartPole-v1")
    return values


def _metavar(annotation: Any) -> str:
    """Return the placeholder that --help shows for a value of this type, such as N or TEXT."""
    if get_origin(annotation) is Annotated:
        return _metavar(get_args(annotation)[0])
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    if get_origin(annotation) is Union and get_args(annotation)[1:] == (type(None),):
        return _metavar(get_args(annotation)[0])
    if get_args(annotation)[1:] == (str,) and get_origin(annotation) is Union:
        return f"{_metavar(get_args(annotation)[0])}|FILE.py:NAME"
    named: dict[object, str] = {tuple: "N,N", dict: "JSON", str: "TEXT", str | None: "TEXT"}
    return named.get(annotation) or named.get(get_origin(annotation), "N")


def _defaults_by_algorithm(name: str) -> str:
    """Describe a default that depends on the algorithm, as in "2048 for ppo; 256 for sac"."""
    users = [algo for algo, each in ALGORITHMS.items() if name in each.options.model_fields]
    defaults = {algo: Settings.defaults_for(algo) for algo in users or ALGORITHMS}
    return "; ".join(
        f"{_as_text(own[name])} for {algo}" for algo, own in defaults.items() if name in own
    )


def _as_text(value: Any, separator: str = ",") -> str:
    """Format a default value for --help, as it would be typed on the command line."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return separator.join(_as_text(part, "x") for part in value)
    return str(value) if isinstance(value, int | float | str) else ""
