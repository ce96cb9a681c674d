"""The public surface as facts about subjects, such as "--algo takes ppo" of "rollbench sweep"."""

import inspect
import json
from collections import defaultdict
from dataclasses import is_dataclass
from typing import Literal, get_args, get_origin, get_type_hints

import click
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

from rollbench import bench
from rollbench.bench.live import Live
from rollbench.bench.micro.suites import NAMES as SUITES
from rollbench.cli.main import cli
from rollbench.config.settings import Settings
from rollbench.server.exporter import Exporter

REQUIRES = "requires "
"""Starts a fact that may be dropped but not added. Any other may be added but not dropped."""


def describe(release):
    """The surface of the rollbench that is imported. It reports and exports `release`'s results."""
    surface = defaultdict(set)
    for subject, fact in (
        *_command("rollbench", cli),
        *(("rollbench micro", f"has the suite {suite}") for suite in SUITES),
        *_python_api(),
        *_csv_columns(release),
        *_metrics(release),
    ):
        surface[subject].add(fact)
    return dict(surface)


def breaks(then, now):
    """Each way in which a program written against the surface `then` could fail on `now`."""
    found = []
    for subject, facts in then.items():
        before, after = set(facts), set(now.get(subject, ()))
        found += [f"{subject} lost: {f}" for f in before - after if not f.startswith(REQUIRES)]
        found += [f"{subject} now {f}" for f in after - before if f.startswith(REQUIRES)]
    return sorted(found)


def to_json(surface):
    lines = [f"{json.dumps(name)}: {json.dumps(sorted(surface[name]))}" for name in sorted(surface)]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _command(name, command):
    context = click.Context(command, **command.context_settings)
    parameters = command.get_params(context)
    for index, argument in enumerate(p for p in parameters if isinstance(p, click.Argument)):
        yield name, f"argument {index} is {argument.human_readable_name.strip('[].')}"
        if argument.nargs == -1:
            yield name, f"argument {index} repeats"
        if argument.required:
            yield name, f"{REQUIRES}argument {index}"
    for option in (p for p in parameters if isinstance(p, click.Option)):
        for flag in option.opts + option.secondary_opts:
            yield from ((name, f"{flag} {fact}") for fact in _option(option))
        if option.required:
            yield name, f"{REQUIRES}{option.opts[0]}"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from _command(f"{name} {child}", command.get_command(context, child))


def _option(option):
    yield "is a switch" if option.is_flag else "takes a value"
    # An option that the settings model parses shows its choices in its metavar alone.
    listed = [word for word in (option.metavar or "").split("|") if word.islower()]
    yield from (f"takes {choice}" for choice in getattr(option.type, "choices", listed))
    if option.metavar == "N,N":
        yield "takes a list"
    if option.multiple:
        yield "repeats"
    if option.envvar:
        yield f"reads ${option.envvar}"


def _python_api():
    for name in bench.__all__:
        public = getattr(bench, name)
        yield "rollbench.bench", f"has {name}"
        if inspect.isclass(public):
            bases = [base for base in public.__mro__ if base.__module__ == "builtins"]
            yield from ((name, f"is a {base.__name__}") for base in bases)
        else:
            yield from _signature(name, public)
            yield from _attributes(f"{name}()", get_type_hints(public)["return"])
    yield from _attributes("**settings", Settings)


def _signature(name, function):
    for index, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield name, f"takes {each.kind.description} arguments"
            continue
        if each.kind != each.KEYWORD_ONLY:
            yield name, f"argument {index} is {each.name}"
        if each.kind != each.POSITIONAL_ONLY:
            yield name, f"takes {each.name}="
        if each.default is each.empty:
            yield name, f"{REQUIRES}{each.name}"
        else:
            yield name, f"{each.name} defaults to {each.default!r}"


def _attributes(path, hint):
    """What a value of type `hint` offers. Paths name no class, since classes may be renamed."""
    if get_origin(hint) is Literal:
        yield from ((path, f"may be {value}") for value in get_args(hint))
    elif get_origin(hint):
        for inner in get_args(hint):
            yield from _attributes(path, inner)
    elif inspect.isclass(hint):
        for name, inner in _fields(hint).items():
            yield path, f"has {name}"
            yield from _attributes(f"{path}.{name}", inner)
        if "__call__" in vars(hint):
            yield from _signature(path, hint.__call__)


def _fields(record):
    if issubclass(record, BaseModel):
        stored = {name: field.annotation for name, field in record.model_fields.items()}
        return stored | {name: f.return_type for name, f in record.model_computed_fields.items()}
    return get_type_hints(record) if is_dataclass(record) else {}


def _csv_columns(release):
    for file in release.glob("*/result.json"):
        result = bench.load(file)
        for column in bench.render(result, "csv").splitlines()[0].split(","):
            yield f"the CSV of a {result.kind}", f"has {column}"


def _metrics(release):
    exporter = Exporter()
    exporter.show_points("sweep", bench.load(release / "sweep"))
    passing = {"policy_lag": 1.0, "replay_fill": 0.5, "episode_return": 9.0}
    seconds = {"actors": {"env_step": 1.0}}
    exporter.show_live("sweep", Live(seconds=seconds, actor_samples={0: 1}, **passing))
    for family in text_string_to_metric_families(generate_latest(exporter).decode()):
        for sample in family.samples:
            yield sample.name, f"is a {family.type}"
            for label, value in sample.labels.items():
                yield sample.name, f"has the label {label}"
                if label in ("term", "role", "phase"):
                    yield sample.name, f"has {label}={value}"
