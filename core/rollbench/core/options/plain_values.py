"""Decides what an unquoted value in YAML means: `010` is 10, `yes` is true, `1,024` is refused.

YAML 1.1's own rules would read 010 as 8, 1:30 as 90, the label 1.10 as 1.1, and 1e-3 as text.
Messages continue a sentence whose subject is the file or the flag, as in `documents.py`.
"""

import re
from typing import Any

from rollbench.core.errors import BadInput
from rollbench.core.secrets.finding import hidden

THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")

_NULLS = ("", "~", "null", "Null", "NULL", "None")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?\d[\d_]*", re.ASCII)
_OTHER_BASE = re.compile(r"[-+]?0(x[\da-fA-F_]+|o[0-7_]+|b[01_]+)", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\d[\d_]*+\.?[\d_]*+|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NOT_FINITE = re.compile(r"(?i:[-+]?\.(inf|nan))|NaN|-?Infinity")  # YAML's spellings, then JSON's
# A number with a typographic minus sign, or with a comma or a comment attached.
_MISTYPED_NUMBER = re.compile(
    r"[\u2212\u2013][\d.].*|[-+]?[\d.][-+\d._eE]*\s*([,;]|(#|//|\u2212).*)"
)
_TUPLE = re.compile(r"\([-+.\d]")
# No list of counts has 024 in it, while 8,128 and 256,256 are usual.
_THOUSANDS_IN_A_LIST = re.compile(r"(?<![\d.])[1-9]\d{0,2}(,0\d\d)+(?![\d.])")


class Plain(str):
    """The text of a YAML value that was written without quotes, and has no type yet."""

    @property
    def is_null(self) -> bool:
        return self in _NULLS

    @property
    def is_decimal_number(self) -> bool:
        return bool(_FLOAT.fullmatch(self))


def typed(value: Any) -> Any:
    """Return a copy of a parsed document with each unquoted value as None, a bool, a number or str.

    Raises `BadInput` for a value that looks like a mistyped number or list.
    """
    if isinstance(value, list):
        return [typed(each) for each in value]
    if isinstance(value, dict):
        return {str(key): typed_argument(key, each) for key, each in value.items()}
    if not isinstance(value, Plain):
        return value
    if value.is_null:
        return None
    if value in (value.lower(), value.title(), value.upper()) and value.lower() in _BOOLEANS:
        return _BOOLEANS[value.lower()]
    if _INTEGER.fullmatch(value) or _OTHER_BASE.fullmatch(value):
        return int(value.replace("_", ""), 10 if _INTEGER.fullmatch(value) else 0)
    if value.is_decimal_number:
        return float(value.replace("_", ""))
    if _NOT_FINITE.fullmatch(value):
        raise BadInput(f"has {value}: write a finite number, or put text in quotes")
    if THOUSANDS.fullmatch(value):
        raise BadInput(_ambiguous(value))
    if _TUPLE.match(value):
        raise BadInput(f"has {value}: write a list in square brackets, or text in quotes")
    if _MISTYPED_NUMBER.fullmatch(value):
        raise BadInput(
            f"has {value!r:.60}: write a number alone, with - for its sign and ' #' before a "
            "comment, or put text in quotes"
        )
    return str(value)


def typed_argument(name: str, value: Any) -> Any:
    """Apply `typed` to the value of the argument `name`. A refusal never quotes a secret value."""
    try:
        return typed(value)
    except BadInput:
        # The entries of a dict have been judged by their own names already.
        if hidden(value, name) == (hidden(value) if isinstance(value, dict) else value):
            raise
        raise BadInput(f"has a value for {name} that must be put in quotes") from None


def check_commas(numbers: str) -> None:
    """Refuse a list such as 1,024, which is more likely one number with a thousands separator."""
    if found := _THOUSANDS_IN_A_LIST.search(numbers):
        raise BadInput(_ambiguous(found[0]))


def _ambiguous(text: str) -> str:
    items = ", ".join(str(int(each)) for each in text.split(","))
    return f"has {text}, which is ambiguous: write {text.replace(',', '')}, or [{items}] for a list"
