"""Reads YAML or JSON as people type it: a config file, or a value such as --env-kwargs.

libyaml parses, since the pure-Python parsers refuse tabs. Unquoted values come back as they were
typed, because YAML 1.1 would make 8 of 010 and 90 of 1:30, and 1.1 of the label 1.10.
"""

import json
import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import yaml

from rollbench.core.errors import BadInput
from rollbench.core.secrets.finding import hidden

Meaning = TypeVar("Meaning")

LARGEST = 2**20  # bytes
DEEPEST = 20
MOST_VALUES = 10**6  # with aliases written out, since a few lines of them can stand for gigabytes

_PLAIN = "!plain"
_NULLS = ("", "~", "null", "Null", "NULL", "None")
_INTEGER = re.compile(r"[-+]?\d[\d_]*", re.ASCII)
_OTHER_BASE = re.compile(r"[-+]?0(x[\da-fA-F_]+|o[0-7_]+|b[01_]+)", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\d[\d_]*+\.?[\d_]*+|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_INDEX = re.compile(r"index(\+\d+)?")
_NOT_A_NUMBER = re.compile(r"[\u2212\u2013][\d.].*|[-+]?[\d.][-+\d._eE]*\s*([,;]|(#|//|\u2212).*)")
_CURLY_QUOTES = re.compile(r"[\u2018\u201c\u201e].*[\u2019\u201c\u201d]")
_STRING_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\\\n])*+"?|'[^'\n]*+'?|#.*)|(?<![^\s,{\[])(//.*|/\*(?s:.*?)(?:\*/|\Z))"""
)
_TUPLE = re.compile(r"\([-+.\d]")
# No list of counts has 024 in it, while 8,128 and 256,256 are usual.
_THOUSANDS_IN_A_LIST = re.compile(r"(?<![\d.])[1-9]\d{0,2}(,0\d\d)+(?![\d.])")
THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


class Plain(str):
    """A value without quotes, as it was typed."""

    @property
    def is_null(self) -> bool:
        return self in _NULLS


def read(file: Path, interpret: Callable[[Any], Meaning]) -> Meaning:
    """What `interpret` makes of a file's document. It raises `BadInput` with a predicate."""
    try:
        with file.open("rb") as stream:
            content = stream.read(LARGEST + 1)
        if len(content) > LARGEST:
            raise BadInput("is over 1 MiB, too large for a file of settings")
        return interpret(load(content.decode(json.detect_encoding(content))))
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{file} is not UTF-8, in line {line}: save it as UTF-8") from None
    except RecursionError:
        raise BadInput(f"{file} is nested too deep") from None
    except BadInput as error:
        raise BadInput(f"{file} {error}") from None


def as_name(key: str) -> str:
    """`--Batch-Size` as `batch_size`."""
    return key.strip().lower().removeprefix("--").replace("-", "_")


def load(text: str) -> Any:
    """Lists, dicts and text. Pass it to `typed` for numbers. Raises `BadInput` with a predicate."""
    try:
        try:  # YAML 1.1 lacks some of JSON: NaN, and a character escaped as a surrogate pair
            return json.loads(text, parse_int=Plain, parse_float=Plain, object_pairs_hook=_unique)
        except (json.JSONDecodeError, RecursionError):
            text = _mended(text)
            _check_size(text)
            return yaml.load(text, _Loader)
    except BadInput:
        raise
    except yaml.MarkedYAMLError as error:
        raise BadInput(f"is not JSON or valid YAML: {_explained(error, text)}") from None
    except (yaml.YAMLError, ValueError, LookupError) as error:  # also a tag that does not fit
        raise BadInput(f"is not JSON or valid YAML: {error}") from None


def typed(value: Any) -> Any:
    """With each `Plain` as the null, boolean, number or text that it stands for."""
    if isinstance(value, list):
        return [typed(each) for each in value]
    if isinstance(value, dict):
        return {str(key): typed_under(key, each) for key, each in value.items()}
    if not isinstance(value, Plain):
        return value
    if value.is_null:
        return None
    if value in (value.lower(), value.title(), value.upper()) and value.lower() in _BOOLEANS:
        return _BOOLEANS[value.lower()]
    if _INTEGER.fullmatch(value) or _OTHER_BASE.fullmatch(value):
        return int(value.replace("_", ""), 10 if _INTEGER.fullmatch(value) else 0)
    if _FLOAT.fullmatch(value):
        return float(value.replace("_", ""))
    if _NOT_FINITE.fullmatch(value):
        return float(value.replace(".", ""))
    if THOUSANDS.fullmatch(value):
        raise BadInput(_ambiguous(value))
    if _TUPLE.match(value):
        raise BadInput(f"has {value}: write a list in square brackets, or text in quotes")
    if _NOT_A_NUMBER.fullmatch(value):
        raise BadInput(
            f"has {value!r:.60}: write a number alone, with - for its sign and ' #' before a "
            "comment, or put text in quotes"
        )
    return str(value)


def typed_under(name: str, value: Any) -> Any:
    """Like `typed`, for the value of an argument. A refusal does not quote a secret."""
    try:
        return typed(value)
    except BadInput:
        if hidden(value, name) == value or isinstance(value, dict):
            raise
        raise BadInput(f"has a value for {name} that must be put in quotes") from None


def check_commas(numbers: str) -> None:
    """Refuses a list such as 1,024, which is more likely one number."""
    if found := _THOUSANDS_IN_A_LIST.search(numbers):
        raise BadInput(_ambiguous(found[0]))


def _ambiguous(text: str) -> str:
    items = ", ".join(str(int(each)) for each in text.split(","))
    return f"has {text}, which is ambiguous: write {text.replace(',', '')}, or [{items}] for a list"


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: Any = {None: [(_PLAIN, re.compile(""))]}  # noqa: RUF012


_BOOLEANS = _Loader.bool_values


def _mapping(loader: _Loader, node: yaml.MappingNode) -> Any:
    # In braces, YAML takes anything without ": " for a name whose value is null.
    for key, value in node.value if node.flow_style else ():
        if value.tag == _PLAIN and not value.value:
            if len(node.value) == 1 and _INDEX.fullmatch(str(key.value)):
                return f"{{{key.value}}}"
            raise BadInput(
                f"has no value for {hidden(key.value)!r:.60} in line {key.start_mark.line + 1}: "
                "write {name: value}, with a space after the colon, a number without commas, and a "
                "list in square brackets"
            )
    return _unique(loader.construct_pairs(node, deep=True))


def _sequence(loader: _Loader, node: yaml.SequenceNode) -> list[Any]:
    for one, other in pairwise(node.value):
        if one.tag == other.tag == _PLAIN and other.start_mark.index == one.end_mark.index + 1:
            check_commas(f"{one.value},{other.value}")
    return loader.construct_sequence(node, deep=True)


def _plain(loader: _Loader, node: yaml.ScalarNode) -> Plain:
    if _CURLY_QUOTES.fullmatch(node.value):
        raise BadInput(f"has curly quotes in line {node.start_mark.line + 1}: use straight ones")
    return Plain(node.value)


_Loader.add_constructor(_PLAIN, _plain)
_Loader.add_constructor("tag:yaml.org,2002:map", _mapping)
_Loader.add_constructor("tag:yaml.org,2002:seq", _sequence)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _sequence)  # as yaml.dump writes one


def _unique(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for name, value in pairs:
        if not isinstance(name, str) or (isinstance(name, Plain) and _FLOAT.fullmatch(name)):
            raise BadInput(f"has {name!r:.60} for a name, which must be text: put it in quotes")
        if isinstance(name, Plain) and name == "<<":
            raise BadInput("uses <<, which is not supported: write the values out")
        if name in mapping:
            raise BadInput(f"gives {name} twice")
        mapping[name] = value
    return mapping


def _mended(text: str) -> str:
    """Takes out what editors and web pages put in, and YAML forbids or would keep."""
    text = re.sub(r"[\u200b\u2060\ufeff\f\x1a]", "", text)  # none of which can be seen
    text = text.rstrip().removesuffix("\n---") + "\n"
    text = re.sub(r"(?m)^ *\t[ \t]*(?=\r?$)|^\t[ \t]*(?=#)", "", text)
    text = re.sub(r"(?m)^[ \xa0]*([\w-]+:\xa0+)?", lambda m: m[0].replace("\xa0", " "), text)
    if not re.search(r"(?m)^\t* +[^\s#]", text):  # among spaces, a tab's depth would be a guess
        text = re.sub(r"(?m)^\t+", lambda tabs: tabs[0].expandtabs(), text)
    bare = _STRING_OR_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return bare if bare.lstrip().startswith("{") else text


def _check_size(text: str) -> None:
    """From the parser's events, so nothing is built first."""
    values = 0
    anchors: dict[str | None, tuple[int, int]] = {}  # the values in each, and its depth
    around: list[tuple[str | None, int]] = []  # open collections, and the values before each
    deepest = [0]  # in each of them
    for event in yaml.parse(text, _Loader):
        size, depth = 0, 0
        if isinstance(event, yaml.AliasEvent):
            size, depth = anchors.get(event.anchor, (0, 0))  # the loader refuses any other
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = size, depth = 1 + len(event.value) // 10, 0
        elif isinstance(event, yaml.CollectionStartEvent):
            around.append((event.anchor, values))
            deepest.append(0)
            size = 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = around.pop(), deepest.pop() + 1
            anchors[anchor] = values - before, depth
        values, deepest[-1] = values + size, max(deepest[-1], depth)
        if len(around) + depth > DEEPEST:
            raise BadInput(f"is nested more than {DEEPEST} deep")
        if values > MOST_VALUES:
            raise BadInput("is too large once its aliases are written out")


def _explained(error: yaml.MarkedYAMLError, text: str) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.splitlines()[number : number + 1])
    if re.match(r"[ -]*\t", line):
        return f"line {number + 1} mixes tabs with spaces; indent with spaces alone"
    if re.search(r"""(?<!["'])\{index""", line):
        return f"line {number + 1}: put text that holds {{index}} in quotes"
    if re.search(r"""(?<!["'])\$\{\w""", line):
        return f"line {number + 1}: put text that holds ${{NAME}} in quotes"
    problem = ", ".join(filter(None, (error.context, error.problem)))
    return f"line {number + 1}, {hidden(line.strip())!r:.60}: {problem}"
