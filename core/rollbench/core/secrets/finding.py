"""Finds the secrets in arguments, at any depth, and inside URLs and command lines.

Every search takes linear time, so a long input cannot make it hang.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from rollbench.core.secrets.names import HIDDEN, PLACEHOLDER, Secrecy, is_secret, secrecy

# ${NAME} refers to an environment variable, and $${NAME} is the escape for the literal text.
REFERENCE = re.compile(r"(?<!\$)\$\{([A-Za-z_]\w*+)\}", re.ASCII)

_CREDENTIALS = re.compile(
    # This matches a URL's user and password, a bearer token, or curl's `-u user:password`.
    # A password in a URL may contain an unescaped slash or @.
    rf"""(?<!ssh)://({PLACEHOLDER.pattern}|[^\s/?#"']+|[^\s/:@"']*+:(?!\d++[/?#])[^\s@"']{{1,200}})@
    | \b[Bb]earer\ ++([\w.~+/=-]{{8,}}+|{PLACEHOLDER.pattern})
    | (?<!\S)(?:-u|--user)[\ =][^\s:]{{1,200}}+:([^\s"']++)""",
    re.VERBOSE,
)
# This matches a name and the separator after it: `--name `, `name=`, `"name": ` or `name: `.
_NAMED = re.compile(
    r"""(?<![\w.-])(?:
        (?P<flag>--?\w[\w.-]*+)[ \t]++(?![-=])
        | (?P<name>[\w.-]++)(?P<quote>\\?["'])?\ ?(?P<sign>=(?!=)|:(?!//))[ \t]*+
    )""",
    re.VERBOSE,
)
_VALUE = re.compile(
    r"""b?"((?:\\.|[^"\\\n])*+) | b?'((?:\\.|[^'\\\n])*+) | \\["']([^\\\n]*+)
    | \[([^\]\n]*+)
    # A value without quotes ends at a space, or where a URL's next parameter begins.
    | (?:(?:[Bb]earer|Basic|[Tt]oken)\ ++)?((?:[^\s"'&;?]|\?(?![\w.-]{1,80}+=))*+)""",
    re.VERBOSE,
)
_HEADER_OR_FLAG = re.compile(r"\w*+-[\w.-]++")
_FLAG_WITH_VALUE = re.compile(r"(--[\w.-]++)=(.*)", re.DOTALL)
_WORD_OR_CODE = re.compile(r"[A-Za-z_.]{1,100}+(?![\w-])")
_JUDGED_CHARACTERS = 100  # Only this many characters of a value decide whether it is a secret.


class Secret(NamedTuple):
    """A secret value, and the name of the argument in which it was found."""

    name: str
    value: str


Replace = Callable[[Secret], str]


def hidden(value: Any, name: str = "") -> Any:
    """Return a copy of an argument, or of a dict or list of them, with each secret as ***."""
    return replaced(value, masking(), name)


def masking(mask: str = HIDDEN) -> Replace:
    """Return a function that replaces a secret with `mask`.

    A value that is already hidden is left unchanged, so that ***#2 keeps its number.
    """
    return lambda secret: secret.value if PLACEHOLDER.fullmatch(secret.value) else mask


def secrets_in(value: Any, name: str = "") -> list[Secret]:
    """List the secrets in an argument, including any that have already been replaced by ***."""
    found: list[Secret] = []

    def note(secret: Secret) -> str:
        found.append(secret)
        return HIDDEN

    replaced(value, note, name)
    return found


def replaced(value: Any, replace: Replace, name: str = "", around: Secrecy = Secrecy.NONE) -> Any:
    """Return a copy of `value` in which each secret is replaced by `replace(secret)`.

    The items of a dict or list under a name such as `credentials` are treated as secrets too.
    `around` passes that level of secrecy down. A value that contains ${NAME} is kept, because it
    only refers to a secret.
    """
    level = Secrecy(max(secrecy(name).value, around.value))
    if isinstance(value, dict):
        return {key: replaced(each, replace, str(key), level) for key, each in value.items()}
    if isinstance(value, list | tuple | set):
        return type(value)(_replaced_items(list(value), replace, name, level))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if is_secret(text, level) and not REFERENCE.search(text):
        return replace(Secret(name, text))
    return replaced_in_text(value, replace, name) if isinstance(value, str) else value


def _replaced_items(
    items: Sequence[Any], replace: Replace, name: str, level: Secrecy
) -> Iterator[Any]:
    """Yield the items of a list with their secrets replaced.

    The list may be a command line such as ["--token", "abc"], or an HTTP header and its value.
    In those cases, one item is the name of the next.
    """
    for before, item in pairwise([None, *items]):
        given = _FLAG_WITH_VALUE.fullmatch(item) if isinstance(item, str) else None
        if given:
            yield f"{given[1]}={replaced(given[2], replace, given[1], level)}"
        elif not isinstance(before, str) or str(item).startswith("--"):
            yield replaced(item, replace, name, level)
        elif before in ("-u", "--user") and ":" in str(item):
            yield replaced_in_text(f"-u {item}", replace, name).removeprefix("-u ")
        else:
            named = _HEADER_OR_FLAG.fullmatch(before) and secrecy(before) is not Secrecy.NONE
            yield replaced(item, replace, before if named else name, level)


def replaced_in_text(text: str, replace: Replace, name: str = "", prose: bool = False) -> str:
    """Replace the credentials inside a URL, a command line, a header or a piece of JSON.

    Set `prose` for a message or a traceback. Phrases such as "--token is missing" and
    `token = load()` hold no secret, so in prose an unquoted value is replaced only if it does not
    look like a word or like code.
    """
    pieces, done = [], 0
    # If two matches overlap, the earlier wins. In https://token:abc@host, the host stays visible.
    spans = [*_credentials(text), *_named_values(text, prose)]
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start > done:
            pieces += [text[done:start], replace(Secret(name, text[start:end]))]
            done = end
    return "".join([*pieces, text[done:]])


def _credentials(text: str) -> Iterator[tuple[int, int]]:
    for found in _CREDENTIALS.finditer(text):
        group = found.lastindex or 0
        if not REFERENCE.search(found[group].rpartition(":")[2]):
            yield found.span(group)


def _named_values(text: str, prose: bool) -> Iterator[tuple[int, int]]:
    position = 0
    while named := _NAMED.search(text, position):
        position = named.end()
        name = named["flag"] or named["name"]
        in_query = text[named.start() - 1 : named.start()] in ("?", "&")
        if (level := secrecy(name)) is Secrecy.NONE:
            continue
        if in_query and name.lower().endswith(("key", "sig", "signature")):
            level = Secrecy.TEXT
        quoted = named["quote"] or text.startswith(("'", '"'), position)
        spaced = named["sign"] == ":" or " =" in named[0]
        if prose and not (quoted or in_query) and (spaced or _WORD_OR_CODE.match(text, position)):
            continue
        if prose and text.startswith("{", position):  # A dict's entries have their own names.
            continue
        start, end = _value(text, position, position + _JUDGED_CHARACTERS)
        if is_secret(text[start:end], level) and not REFERENCE.search(text, start, end):
            start, position = _value(text, position, len(text))
            yield start, position


def _value(text: str, start: int, limit: int) -> tuple[int, int]:
    """Return the start and end offsets of the value at `start`, without quotes or punctuation."""
    found = _VALUE.match(text, start, limit)
    assert found and found.lastindex  # The last alternative matches even an empty value.
    start, end = found.span(found.lastindex)
    if found.lastindex < _VALUE.groups:
        return start, end
    value = text[start:end]
    unmatched = "".join(close for opening, close in ("()", "[]", "{}") if opening not in value)
    return start, start + len(value.rstrip(f",:\\{unmatched}"))
