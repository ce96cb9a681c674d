"""Command-line options, generated from the settings model so that the two cannot differ."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

import click

from rollbench.algorithms.registry import ALGORITHMS
from rollbench.cli import config_file
from rollbench.config.secret_settings import given_again
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.options.declaration import Options, flag

FILE: dict[str, Any] = {"type": click.Path(dir_okay=False, path_type=Path), "metavar": "FILE"}
_IN_AND_OUT = "in and out"
_REPEATABLE = {"wrapper": "SPEC", "vary": "NAME=V1,V2"}
_MANY: dict[str, Any] = {"multiple": True, "callback": lambda context, option, given: given or None}


class GroupedOption(click.Option):
    def __init__(self, *names: str, group: str = _IN_AND_OUT, **details: Any) -> None:
        super().__init__(names, **details)
        self.group = group


ENV = click.Argument(["env"], required=False, metavar="ENV")
CONFIG = GroupedOption(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A YAML file of these options. Flags override it.",
)


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                groups[getattr(parameter, "group", _IN_AND_OUT)].append(record)
        for group, records in groups.items():
            with formatter.section(group[0].upper() + group[1:]):
                formatter.write_dl(records)


def settings_options(
    without: Collection[str] = (), model: type[Options] = Settings
) -> list[click.Parameter]:
    """Each yields the text as typed, or None when not given: the model does all the parsing."""
    options: list[click.Parameter] = []
    for name, declared in model.declarations().items():
        field, group = model.model_fields[name], declared.group
        if group in without or (name == "env" and field.is_required()):  # that is an argument
            continue
        default = _by_algorithm(name) if model is Settings else ""
        default = default or _typed(field.default)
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
    """The `stored` settings, overridden by the config file's, then by the flags that were given."""
    values = given_again(stored or {}, config_file.read(config) if config else {})
    values = given_again(values, {name: each for name, each in flags.items() if each is not None})
    if "env" not in values:
        raise BadInput("name an environment, such as CartPole-v1")
    return values


def _metavar(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    if get_origin(annotation) is Union and get_args(annotation)[1:] == (type(None),):
        return _metavar(get_args(annotation)[0])
    if get_args(annotation)[1:] == (str,) and get_origin(annotation) is Union:
        return f"{_metavar(get_args(annotation)[0])}|FILE.py:NAME"
    named: dict[object, str] = {tuple: "N,N", dict: "JSON", str: "TEXT", str | None: "TEXT"}
    return named.get(annotation) or named.get(get_origin(annotation), "N")


def _by_algorithm(name: str) -> str:
    users = [algo for algo, each in ALGORITHMS.items() if name in each.options.model_fields]
    defaults = {algo: Settings.defaults_for(algo) for algo in users or ALGORITHMS}
    return "; ".join(
        f"{_typed(own[name])} for {algo}" for algo, own in defaults.items() if name in own
    )


def _typed(value: Any, separator: str = ",") -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return separator.join(_typed(part, "x") for part in value)
    return str(value) if isinstance(value, int | float | str) else ""
