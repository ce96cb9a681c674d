"""Finds the secrets in arguments, at any depth, and inside URLs and command lines.

Every search takes time in proportion to the length of its input.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from rollbench.core.secrets.names import HIDDEN, PLACEHOLDER, Secrecy, is_secret, secrecy

# ${NAME} refers to an environment variable, and $${NAME} is that text itself.
REFERENCE = re.compile(r"(?<!\$)\$\{([A-Za-z_]\w*+)\}", re.ASCII)

_CREDENTIALS = re.compile(
    # The user and password of a URL. A password may hold a slash or an @ that nobody escaped.
    rf"""(?<!ssh)://({PLACEHOLDER.pattern}|[^\s/?#"']+|[^\s/:@"']*+:(?!\d++[/?#])[^\s@"']{{1,200}})@
    | \b[Bb]earer\ ++([\w.~+/=-]{{8,}}+|{PLACEHOLDER.pattern})
    | (?<!\S)(?:-u|--user)[\ =][^\s:]{{1,200}}+:([^\s"']++)""",
    re.VERBOSE,
)
# A name, and what stands between it and its value: `--name `, `name=`, `"name": ` or `name: `.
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
_ENOUGH_TO_JUDGE = 100  # characters of a value


class Secret(NamedTuple):
    name: str  # of the argument that holds it
    value: str


Replace = Callable[[Secret], str]


def hidden(value: Any, name: str = "") -> Any:
    """A copy of an argument, or of a mapping or list of them, in which each secret reads ***."""
    return replaced(value, masking(), name)


def masking(mask: str = HIDDEN) -> Replace:
    """A replacement that leaves alone what is hidden already, so that it keeps its number."""
    return lambda secret: secret.value if PLACEHOLDER.fullmatch(secret.value) else mask


def secrets_in(value: Any, name: str = "") -> list[Secret]:
    """The secrets that `hidden` would hide, including the *** of those that it has hidden."""
    found: list[Secret] = []

    def note(secret: Secret) -> str:
        found.append(secret)
        return HIDDEN

    replaced(value, note, name)
    return found


def replaced(value: Any, replace: Replace, name: str = "", around: Secrecy = Secrecy.NONE) -> Any:
    """A copy of `value` with `replace` applied to each secret.

    Everything inside a mapping or a list is as secret as the name `around` it, such as
    `credentials`. A value that refers to the environment is kept, since it holds no secret itself.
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
    """A list may be a command line, or a header and its value. There an item names the next."""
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

    A message or a traceback is `prose`. There "a token: give one", "--token is missing" and
    `token = load()` hold no secret, so a value without quotes must look unlike words or code.
    """
    pieces, done = [], 0
    # Of two that overlap, the earlier counts: in https://token:abc@host, the host is no secret.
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
        if prose and text.startswith("{", position):  # its entries are judged by their own names
            continue
        start, end = _value(text, position, position + _ENOUGH_TO_JUDGE)
        if is_secret(text[start:end], level) and not REFERENCE.search(text, start, end):
            start, position = _value(text, position, len(text))
            yield start, position


def _value(text: str, start: int, limit: int) -> tuple[int, int]:
    """Where the value at `start` begins and ends, without its quotes or closing punctuation."""
    found = _VALUE.match(text, start, limit)
    assert found and found.lastindex  # the last alternative matches even nothing
    start, end = found.span(found.lastindex)
    if found.lastindex < _VALUE.groups:
        return start, end
    value = text[start:end]
    unmatched = "".join(close for opening, close in ("()", "[]", "{}") if opening not in value)
    return start, start + len(value.rstrip(f",:\\{unmatched}"))
