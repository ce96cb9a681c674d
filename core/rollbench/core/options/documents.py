"""Parses the YAML or JSON of a settings file, or of a flag such as --env-kwargs.

libyaml parses both formats. Unquoted values come back as `Plain` text, and `plain_values.py`
decides what they mean. Input that YAML would silently read as something else is refused.

Each `BadInput` raised here continues a sentence whose subject the caller supplies, as in
"run.yaml" + "gives seed twice". It gives a position rather than the text, which may be a secret.
"""

import json
import re
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import yaml

from rollbench.core.errors import BadInput
from rollbench.core.options.plain_values import Plain, check_commas
from rollbench.core.secrets.finding import hidden

Meaning = TypeVar("Meaning")

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 10**6  # with aliases expanded, since a few lines of them can stand for gigabytes

_PLAIN_TAG = "!plain"
_INDEX = re.compile(r"index(\+\d+)?")
_CURLY_QUOTES = re.compile(r"[\u2018\u201c\u201e].*[\u2019\u201c\u201d]")
# Characters that YAML forbids, takes for a line break, or would keep unseen inside a name.
_INVISIBLE = r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u2028\u2029\u2060\ufeff\ufffe\uffff"
_STRAY_CHARACTER = re.compile(rf"[{_INVISIBLE}]|^ *(?:[\w-]+:)?\xa0", re.MULTILINE)
_TAB_INDENT = re.compile(r"^ *\t", re.MULTILINE)
# Matches a quoted string, a # comment, or, in its one group, the start of a // or /* comment.
_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*+"?|'[^'\n]*+'?|#.*|(?<![^\s,{\[])(/[/*])""")
_ESCAPE = re.compile(r"\\u(d[89ab][\da-f]{2})\\u(d[c-f][\da-f]{2})|\\.", re.IGNORECASE)
# Advice for a syntax error, by a pattern that its line matches.
_ADVICE = {
    r"^[ -]*\t": "Indent with spaces, not tabs.",
    r"^```": "Delete the lines with ```, which are Markdown.",
    r"^---": "A file holds one document: delete this ---.",
    r"""(?<!["'])\{index""": "To use {index}, put text that holds it in quotes.",
    r"""(?<!["'])\$\{\w""": "To read a variable, put text that holds ${NAME} in quotes.",
    r"(?i)\\ud[89a-f]": "This \\u escape is half a surrogate pair: write the character itself.",
    r"": "Check the brackets and quotes, and put text with special characters in quotes.",
}


def read(file: Path, interpret: Callable[[Any], Meaning]) -> Meaning:
    """Parse a UTF-8 file and return `interpret(document)`. Any `BadInput` names the file."""
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise BadInput("is over 1 MiB, too large for a file of settings")
        return interpret(load(content.decode("utf-8-sig")))
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{file} is not UTF-8, in line {line}: save it as UTF-8") from None
    except BadInput as error:
        raise BadInput(f"{file} {error}") from None


def load(text: str) -> Any:
    """Parse YAML or JSON into lists, dicts and text. `plain_values.typed` then gives numbers."""
    text = text.rstrip() + "\n"
    _check_text(text)
    try:
        try:
            _check_size(text)
        except yaml.scanner.ScannerError:  # the text may be JSON with an escape that YAML lacks
            text = _STRING_OR_COMMENT.sub(_join_surrogates, text)
            _check_size(text)
        return yaml.load(text, _Loader)
    except BadInput:
        raise
    except yaml.MarkedYAMLError as error:
        raise BadInput(f"is not JSON or valid YAML: {_explain(error, text)}") from None
    except UnicodeError:
        raise BadInput("holds bytes that are not UTF-8: write it in UTF-8") from None
    except (yaml.YAMLError, ValueError, LookupError):
        raise BadInput("is not valid YAML: a value does not fit its tag, such as !!int") from None


def dump(value: Any) -> str:
    """Return `value` as one line of JSON that `load` reads back unchanged."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(rf"[{_INVISIBLE}]", lambda found: f"\\u{ord(found[0]):04x}", text)


def as_name(key: str) -> str:
    """Return the setting that a key names: `--Batch-Size` gives `batch_size`."""
    return key.strip().lower().removeprefix("--").replace("-", "_")


def _check_text(text: str) -> None:
    """Refuse invisible characters, indentation by tabs, and JavaScript-style comments in JSON."""

    def line_of(found: re.Match[str]) -> int:
        return text.count("\n", 0, found.start()) + 1

    if "\0" in text:
        raise BadInput("holds NUL bytes, as UTF-16 text does: save it as UTF-8")
    if found := _STRAY_CHARACTER.search(text):
        code = f"{ord(found[0][-1]):04X}"
        raise BadInput(
            f"has the invisible character U+{code} in line {line_of(found)}: delete it or type a "
            f"plain space. To keep it in a value, write \\u{code} inside double quotes"
        )
    if text.lstrip().startswith(("{", "//", "/*")):
        for found in _STRING_OR_COMMENT.finditer(text):
            if found[1]:
                raise BadInput(
                    f"has a {found[1]} comment in line {line_of(found)}: delete the comment, or "
                    "start each of its lines with #"
                )
    elif found := _TAB_INDENT.search(text):
        raise BadInput(f"has a tab at the start of line {line_of(found)}: indent with spaces")


def _join_surrogates(token: re.Match[str]) -> str:
    """Decode JSON's two-part escape for an emoji or similar character, which YAML does not have.

    Clients of the gRPC API send --env-kwargs as JSON, and many JSON encoders write this escape.
    """

    def decoded(escape: re.Match[str]) -> str:
        return bytes.fromhex(escape[1] + escape[2]).decode("utf-16-be") if escape[1] else escape[0]

    return _ESCAPE.sub(decoded, token[0]) if token[0].startswith('"') else token[0]


def _check_size(text: str) -> None:
    """Refuse a document that is too deep or too large, before any of its values are built."""
    values = 0
    anchors: dict[str | None, tuple[int, int]] = {}  # the size and depth of each anchored value
    unclosed: list[tuple[str | None, int]] = []  # each open collection's anchor, and `values` then
    depths = [0]  # the depth of the deepest value seen in each open collection
    for event in yaml.parse(text, _Loader):
        size, depth = 0, 0
        if isinstance(event, yaml.AliasEvent):
            size, depth = anchors.get(event.anchor, (0, 0))  # the loader refuses an unknown alias
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = size, depth = 1 + len(event.value) // 10, 0
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values))
            depths.append(0)
            size = 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = unclosed.pop(), depths.pop() + 1
            anchors[anchor] = values - before, depth
        values, depths[-1] = values + size, max(depths[-1], depth)
        if len(unclosed) + depth > MAX_DEPTH:
            raise BadInput(f"is nested more than {MAX_DEPTH} levels deep: flatten it")
        if values > MAX_VALUES:
            raise BadInput(f"has over {MAX_VALUES:,} values once its YAML aliases are expanded")


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    """Describe a syntax error by its position, its cause and the likely fix."""
    mark = error.problem_mark
    line = "".join(text.splitlines()[mark.line : mark.line + 1]) if mark else ""
    advice = next(each for pattern, each in _ADVICE.items() if re.search(pattern, line))
    cause = ", ".join(filter(None, (error.context, error.problem)))
    return f"{_position(mark)}: {cause}. {advice}" if mark else f"{cause}. {advice}"


def _position(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"


class _Loader(yaml.CSafeLoader):
    """A safe loader that gives every unquoted value one tag, instead of guessing its type."""

    yaml_implicit_resolvers: Any = {None: [(_PLAIN_TAG, re.compile(""))]}  # noqa: RUF012


def _mapping(loader: _Loader, node: yaml.MappingNode) -> Any:
    # In braces, YAML takes anything without ": ", such as {a:1}, for a name whose value is null.
    for key, value in node.value if node.flow_style else ():
        if value.tag == _PLAIN_TAG and not value.value:
            if len(node.value) == 1 and _INDEX.fullmatch(str(key.value)):
                return f"{{{key.value}}}"
            # Text without a colon may be the part of a password that follows a comma.
            named = isinstance(key.value, str) and ":" in key.value
            raise BadInput(
                f"has no value for {f'{hidden(key.value)!r:.60}' if named else 'the name'} in "
                f"{_position(key.start_mark)}: write {{name: value}}, with a space after the "
                "colon, a number without commas, and a list in square brackets"
            )
    mapping: dict[str, Any] = {}
    for name, value in loader.construct_pairs(node, deep=True):
        if not isinstance(name, str) or (isinstance(name, Plain) and name.is_decimal_number):
            raise BadInput(f"has the key {hidden(name)!r:.60}, but a key must be text: quote it")
        if isinstance(name, Plain) and name == "<<":
            raise BadInput("uses YAML's merge key <<, which is not supported: write the values out")
        if name in mapping:
            raise BadInput(f"gives {name} twice: delete one of them")
        mapping[name] = value
    return mapping


def _sequence(loader: _Loader, node: yaml.SequenceNode) -> list[Any]:
    for one, other in pairwise(node.value):
        if one.tag == other.tag == _PLAIN_TAG and other.start_mark.index == one.end_mark.index + 1:
            check_commas(f"{one.value},{other.value}")
    return loader.construct_sequence(node, deep=True)


def _plain(loader: _Loader, node: yaml.ScalarNode) -> Plain:
    if _CURLY_QUOTES.fullmatch(node.value):
        raise BadInput(f"has curly quotes in {_position(node.start_mark)}: use straight ones")
    return Plain(node.value)


def _unknown_tag(loader: _Loader, tag: str, node: yaml.Node) -> NoReturn:
    raise BadInput(
        f"has an unknown YAML tag in {_position(node.start_mark)}: delete the tag, or put text "
        "that starts with ! in quotes"
    )


_Loader.add_constructor(_PLAIN_TAG, _plain)
_Loader.add_constructor("tag:yaml.org,2002:map", _mapping)
_Loader.add_constructor("tag:yaml.org,2002:seq", _sequence)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _sequence)  # as yaml.dump writes a tuple
_Loader.add_multi_constructor("", _unknown_tag)
