"""Writes docs/reference.md from the commands' help texts and the results' attribute docstrings.

Run it with `make reference`.
"""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_type_hints

import click
from pydantic import BaseModel

from rollbench.cli.main import cli
from rollbench.results.common import RunResult
from rollbench.results.store import Stored

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "reference.md"

_INTRODUCTION = """\
# Reference

`make reference` generates this page from the code, so do not edit it. It lists the
[commands](#commands), their [shared options](#shared-options) and the fields of
[result.json](#resultjson). Defaults are in brackets. The [glossary](method.md#glossary) defines
the terms. ENV is [the name of an env](envs.md#naming-an-env)."""

_RESULTS_INTRODUCTION = """\
## result.json

Every run writes one `result.json`. A link after a field's name leads to the record that the field
holds. The fields of raw data are only named here, and the linked source file describes them."""

# The inputs to the figures, which few users read. Describing each field would double the page.
_RAW_RECORDS = {
    "Arrow",
    "Backtest",
    "Bytes",
    "Case",
    "CaseRepeat",
    "CommandRun",
    "CopyFigures",
    "DeviceReport",
    "DiagnosticsReading",
    "Effort",
    "Facts",
    "Fault",
    "Function",
    "HostLoad",
    "Machine",
    "Link",
    "Outlook",
    "Pair",
    "Queueing",
    "Recurring",
    "Repeat",
    "RoleProfile",
    "ScopeVerdict",
    "SeenEnv",
    "Sizing",
    "Spread",
    "Survey",
    "Timeline",
    "Usage",
    "Version",
}


class Option(NamedTuple):
    """An option as `--help` shows it. Commands whose help for it is equal share the option."""

    usage: str
    text: str


def commands(group: click.Group = cli, prefix: str = "") -> dict[str, click.Command]:
    """Return every command that can be run, by its whole name, such as "runs submit"."""
    context = click.Context(group)
    found: dict[str, click.Command] = {}
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            found |= commands(command, f"{prefix}{name} ")
        elif command:
            found[prefix + name] = command
    return found


def records(annotation: Any, found: Collection[type] = ()) -> list[type]:
    """Return `found`, and then every record class that a value of this type can contain."""
    classes = list(found)
    for record in _named_in(annotation):
        if record not in classes:
            classes.append(record)
            for field_type in fields(record).values():
                classes = records(field_type, classes)
    return classes


def fields(record: type[Any]) -> dict[str, Any]:
    """Return the type of each stored field of a pydantic model or a dataclass."""
    if issubclass(record, BaseModel):
        declared = {name: field.annotation for name, field in record.model_fields.items()}
        return declared | {
            name: field.return_type for name, field in record.model_computed_fields.items()
        }
    types = get_type_hints(record)
    return {field.name: types[field.name] for field in dataclasses.fields(record)}


def description(record: type, field: str) -> str:
    """Return the docstring that follows a field in the class or in a base, or "" if none does."""
    if isinstance(computed := getattr(record, field, None), property):
        return _one_line(computed.__doc__ or "")
    for owner in record.__mro__:
        if field not in inspect.get_annotations(owner):
            continue
        for statement, following in pairwise(_definition(owner).body):
            match statement, following:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    if name == field:
                        return _one_line(text)
    return ""


def page() -> str:
    """Return the whole text of the reference."""
    return "\n\n".join([_INTRODUCTION, *_option_sections(), *_result_sections()]) + "\n"


def _option_sections() -> Iterator[str]:
    takers: dict[Option, list[str]] = defaultdict(list)
    headings: dict[Option, str] = {}
    for name, command in commands().items():
        for parameter in command.params:
            shown = parameter.get_help_record(click.Context(command))
            if isinstance(parameter, click.Option) and shown:
                option = Option(*map(_one_line, shown))
                takers[option].append(name)
                headings.setdefault(option, getattr(parameter, "group", "other"))

    yield "## Commands"
    for name, command in commands().items():
        arguments = command.collect_usage_pieces(click.Context(command))[1:]
        yield f"### {name}"
        paragraphs = inspect.cleandoc(command.help or "").split("\n\n")
        text = " ".join(each for each in paragraphs if not each.startswith("ENV is a Gymnasium id"))
        yield f"`{' '.join(['rollbench', name, *arguments])}`: {_prose(text)}"
        if own := [_option_item(option) for option in takers if takers[option] == [name]]:
            yield "\n".join(own)

    yield "## Shared options"
    shared: dict[str, dict[Option, list[str]]] = defaultdict(dict)
    for option, names in takers.items():
        if len(names) > 1:
            shared[headings[option]][option] = names
    for heading, options in shared.items():
        usual = Counter(map(tuple, options.values())).most_common(1)[0][0]
        yield f"### Options: {heading}"
        yield f"These are options of {_listed(usual)}."
        yield "\n".join(
            _option_item(option) + _exceptions(names, usual) for option, names in options.items()
        )


def _option_item(option: Option) -> str:
    return f"- `{option.usage}`: {_prose(option.text)}"


def _exceptions(takers: Collection[str], usual: Collection[str]) -> str:
    """Say how the commands that take an option differ from the usual ones of its section."""
    extra = [name for name in takers if name not in usual]
    missing = [name for name in usual if name not in takers]
    if len(extra) + len(missing) >= len(takers):
        return f" *Only {_listed(takers)}.*"
    notes = [(" *Also {}.*", extra), (" *Not {}.*", missing)]
    return "".join(note.format(_listed(names)) for note, names in notes if names)


def _result_sections() -> Iterator[str]:
    """Describe the fields that all results share, then each kind, then the nested records."""
    yield _RESULTS_INTRODUCTION
    classes = list(dict.fromkeys([RunResult, *get_args(Stored), *records(Stored)]))
    for record in classes:
        base = next((each for each in record.__mro__[1:] if each in classes), None)
        inherited = fields(base) if base else {}
        own = [
            name
            for name in fields(record)
            if name not in inherited or name in inspect.get_annotations(record)
        ]
        summary = _prose(ast.get_docstring(_definition(record)) or "")
        if base:
            summary += f" It also has the fields of {_link(base)}."
        yield f"### {record.__name__}"
        if record.__name__ in _RAW_RECORDS:
            source = Path(inspect.getfile(record)).resolve().relative_to(ROOT)
            names = ", ".join(_field_name(record, name) for name in own)
            yield f"{summary} [Fields](../{source}): {names}.".strip()
        else:
            items = [
                f"- {_field_name(record, name)}: {_prose(description(record, name))}".rstrip()
                for name in own
            ]
            yield "\n".join([summary, "", *items]).strip()


def _field_name(record: type, name: str) -> str:
    links = ", ".join(map(_link, _named_in(fields(record)[name])))
    return f"`{name}` ({links})" if links else f"`{name}`"


def _named_in(annotation: Any) -> Iterator[type]:
    """Yield the record classes that a type names directly, such as Point in `list[Point]`."""
    if isinstance(annotation, type) and (
        issubclass(annotation, BaseModel) or dataclasses.is_dataclass(annotation)
    ):
        yield annotation
    for argument in get_args(annotation):
        yield from _named_in(argument)


def _definition(record: type) -> ast.ClassDef:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(record))).body
    assert isinstance(definition, ast.ClassDef)
    return definition


def _link(record: type) -> str:
    return f"[{record.__name__}](#{record.__name__.lower()})"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _one_line(text: str) -> str:
    return " ".join(text.replace("\b", "").split())


def _prose(text: str) -> str:
    """Join the lines of a text, and escape what Markdown would read as markup outside code."""
    parts = re.split(r"(`[^`]*`)", _one_line(text))
    parts[::2] = [re.sub(r"([*<$])", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
