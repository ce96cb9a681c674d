"""Command-line options, generated from the settings model so that the two cannot differ."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from rollbench.cli import config_file
from rollbench.config.settings import ALGO_DEFAULTS, GROUPS, Settings, flag
from rollbench.core.errors import BadInput

IN_AND_OUT = "in and out"


class Option(click.Option):
    def __init__(self, *names: str, group: str, **details: Any) -> None:
        super().__init__(names, **details)
        self.group = group


CONFIG = Option(
    "--config",
    group=IN_AND_OUT,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A YAML file of these options. Flags override it.",
)


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                groups[getattr(parameter, "group", IN_AND_OUT)].append(record)
        for group, records in groups.items():
            with formatter.section(group[0].upper() + group[1:]):
                formatter.write_dl(records)


def settings_options(without: Collection[str] = ()) -> list[click.Parameter]:
    """Each yields the text as typed, or None when not given: the model does all the parsing."""
    options: list[click.Parameter] = []
    for name, field in Settings.model_fields.items():
        if (group := GROUPS.get(name)) is None or group in without:
            continue
        text = f"{field.description}{_default(name, field.default)}"
        if field.annotation is bool:
            both = f"{flag(name)}/{flag('no_' + name)}"
            options.append(Option(both, group=group, default=None, help=text))
        else:
            options.append(Option(flag(name), group=group, metavar=_metavar(name), help=text))
    return options


def merged(
    config: Path | None, flags: dict[str, Any], stored: dict[str, Any] | None = None
) -> dict[str, Any]:
    """The `stored` settings, overridden by the config file's, then by the flags that were given."""
    values = (stored or {}) | (config_file.read(config) if config else {})
    values |= {name: value for name, value in flags.items() if value is not None}
    if "env" not in values:
        raise BadInput("name an environment, such as CartPole-v1")
    return values


def _metavar(name: str) -> str:
    annotation = Settings.model_fields[name].annotation
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    named: dict[object, str] = {tuple: "N,N", dict: "JSON", str: "TEXT"}
    return named.get(get_origin(annotation) or annotation, "N")


def _default(name: str, value: Any) -> str:
    if name in ALGO_DEFAULTS["ppo"]:
        shown = [f"{_shown(values[name])} for {algo}" for algo, values in ALGO_DEFAULTS.items()]
        return f" [{'; '.join(shown)}]"
    return f" [{_shown(value)}]" if _shown(value) else ""


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return str(value) if isinstance(value, int | float | str) else ""
