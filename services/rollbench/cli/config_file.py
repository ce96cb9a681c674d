"""Reads a YAML file of options, as people really write one."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.options import flag

LARGEST = 2**20
DEEPEST = 20
_FLAGS_ONLY = {"out", "address", "resume", "metrics_port", "json", "config"}
_SECTIONS = {each.group.lower().replace("-", "_") for each in Settings.declarations().values()}
_NULL = "tag:yaml.org,2002:null"


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [str(key.value) for key, _ in node.value]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise BadInput(f"gives {twice} twice")
        return super().construct_mapping(node, deep)


# YAML 1.1 takes 1e-3 and 2.5e6 for text, which matters where no model converts it: env_kwargs.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?\d[\d_]*\.?\d*[eE][-+]?\d+$"),
    list("-+0123456789"),
)
# JSON has no dates, so one stays as it was typed.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read(file: Path) -> dict[str, Any]:
    """Options by name. They may stand at the top, or under the headings that --help shows."""
    try:
        with file.open("rb") as stream:
            content = stream.read(LARGEST + 1)
        _check_size(content)
        values: dict[str, Any] = {}
        for name, value in _options(yaml.compose(content, _Loader)):
            if name in values:
                raise BadInput(f"gives {name} twice")
            if name in _FLAGS_ONLY:
                raise BadInput(f"cannot hold {flag(name)}: give it on the command line")
            values[name] = value
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    except BadInput as error:
        raise BadInput(f"{file} {error}") from None
    except (yaml.YAMLError, ValueError, LookupError) as error:  # also a tag that does not fit
        raise BadInput(f"{file} is not valid YAML: {error}") from None
    return values


def _check_size(content: bytes) -> None:
    if len(content) > LARGEST:
        raise BadInput("is over 1 MiB, too large for a config file")
    depth = 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.AliasEvent):  # a few lines of them can stand for gigabytes
            raise BadInput("uses aliases, which are not supported: write the value out")
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > DEEPEST:
            raise BadInput(f"is nested more than {DEEPEST} deep")


def _options(node: yaml.Node | None) -> Iterator[tuple[str, Any]]:
    if node is None or node.tag == _NULL:
        return
    if not isinstance(node, yaml.MappingNode):
        raise BadInput("must hold `name: value` lines, one for each option")
    for key, value in node.value:
        name = str(key.value).strip().lower().removeprefix("--").replace("-", "_")
        if name in _SECTIONS:
            yield from _options(value)
        elif isinstance(value, yaml.ScalarNode) and value.tag != _NULL:
            # As typed, like a flag: YAML would make 8 of the seed 010, and 1.1 of the label 1.10.
            yield name, value.value
        else:
            yield name, _Loader("").construct_document(value)
