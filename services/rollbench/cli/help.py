"""Lays out --help: the common options first, then groups, and only one algorithm's options."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import click

from rollbench.algorithms.registry import ALGORITHMS
from rollbench.cli import config_file
from rollbench.config.settings import Settings
from rollbench.config.vary import as_specs, parse_axes
from rollbench.core.errors import BadInput
from rollbench.core.user_code.loading import names_a_file

_IN_AND_OUT = "in and out"
_ARGUMENTS = "rollbench.arguments"  # the key of the command's unparsed arguments in `Context.meta`


class GroupedOption(click.Option):
    """An option that --help lists under the heading `group`."""

    def __init__(self, *names: str, group: str = _IN_AND_OUT, **details: Any) -> None:
        super().__init__(names, **details)
        self.group = group


class GroupedCommand(click.Command):
    """A command whose --help lists the options named in `common` first, and the others by group."""

    def __init__(self, *arguments: Any, common: Sequence[str] = (), **details: Any) -> None:
        super().__init__(*arguments, **details)
        self.common = common

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self._write_groups(ctx, formatter, omitted=())

    def _write_groups(
        self, ctx: click.Context, formatter: click.HelpFormatter, omitted: Collection[str]
    ) -> None:
        options = {p.name: p for p in self.get_params(ctx) if isinstance(p, click.Option)}
        groups: dict[str, list[click.Option]] = defaultdict(list)
        for name in self.common:
            groups[config_file.COMMON].append(options.pop(name))
        for option in options.values():
            if option.name not in omitted:
                groups[getattr(option, "group", _IN_AND_OUT)].append(option)
        for group, members in groups.items():
            with formatter.section(group[0].upper() + group[1:]):
                formatter.write_dl([row for each in members if (row := each.get_help_record(ctx))])


class AlgorithmCommand(GroupedCommand):
    """A command that accepts every algorithm's options, and whose --help lists the chosen one's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_ARGUMENTS] = list(args)  # click prints the help before it stores other options
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        arguments = list(ctx.meta.get(_ARGUMENTS, ()))
        chosen = _chosen_algorithms(
            self.make_context(None, arguments, resilient_parsing=True).params
        )
        shown = {name for algo in chosen for name in _options_of(algo)}
        every = {name for algo in ALGORITHMS for name in _options_of(algo)}
        self._write_groups(ctx, formatter, omitted=every - shown)
        if others := " or ".join(f"--algo {algo}" for algo in ALGORITHMS if algo not in chosen):
            formatter.write_paragraph()
            formatter.write_text(f"To see another algorithm's options, add {others}.")


def _chosen_algorithms(flags: Mapping[str, Any]) -> list[str]:
    """Return the algorithms named by --vary, --algo or the config file, or else the default one.

    Invalid input is ignored, since a user who has made a mistake still needs the help.
    """
    values: dict[str, Any] = {}
    with suppress(BadInput):
        values = config_file.read(flags["config"]) if flags.get("config") else {}
    values |= {name: flags[name] for name in ("algo", "vary") if flags.get(name)}
    named = [values.get("algo")]
    with suppress(ValueError, TypeError, AttributeError):
        named = parse_axes(as_specs(values.get("vary") or ())).get("algo", named)
    names = (str(each).strip().lower() for each in named)
    known = [each for each in names if each in ALGORITHMS or names_a_file(each)]
    return known or [Settings.model_fields["algo"].default]


def _options_of(algo: str) -> set[str]:
    """Return the names of an algorithm's options.

    Showing help must not run a user's code. So a user's own algorithm gets the options of every
    built-in policy and replay table that it could be using.
    """
    if algo in ALGORITHMS:
        return set(ALGORITHMS[algo].options.model_fields)
    return {name for each in ALGORITHMS.values() for name in each.acting_options.model_fields}
