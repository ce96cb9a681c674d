"""Hides secrets in free text: errors, tracebacks, log lines and what an env prints.

An env may print its API key in a message of any form. So each process remembers the secret values
that it was given, and searches text for those exact values.
"""

import html
import json
import logging
import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import quote, quote_plus, unquote

from rollbench.core.secrets.finding import masking, replaced_in_text, secrets_in
from rollbench.core.secrets.names import HIDDEN

_SHORTEST = 4  # A value with fewer characters is not hidden, since it would match everywhere.
_DISTINCTIVE = 8  # A value with fewer characters is hidden only where it is a whole word.
# Libraries differ in which characters they leave unescaped in a URL.
_SAFE_IN_URLS = "", "/", "!#$%&'()*+,/:;=?@[]~"

_remembered: set[str] = set()


def remember(values: Iterable[str]) -> None:
    """Hide these values in every message of this process from now on."""
    _remembered.update(spellings(values))


def remembered() -> frozenset[str]:
    return frozenset(_remembered)


def spellings(values: Iterable[str]) -> set[str]:
    """Return the forms in which secrets may be printed: verbatim, escaped, encoded or in part."""
    found = set()
    for value in values:
        # A part may be the password in user:password, a bearer token, or a line of a PEM file.
        parts = [part for part in value.split() if len(part) >= _DISTINCTIVE]
        parts += [value.partition(":")[2], *(each.value for each in secrets_in(value))]
        for text in (value, *parts):
            data = text.encode(errors="replace")
            found |= {text, repr(text)[1:-1], json.dumps(text)[1:-1]}
            found |= {unquote(text), quote_plus(data), html.escape(text)}
            found |= {quote(data, safe) for safe in _SAFE_IN_URLS}
            if len(text) >= _DISTINCTIVE:
                found.add(b64encode(data).decode().rstrip("="))
    stars = ("***", "%2A%2A%2A")
    return {each for each in found if len(each) >= _SHORTEST and not each.startswith(stars)}


def hide_message(text: str, others: Iterable[str] = ()) -> str:
    """Replace with *** the remembered secrets, `others`, and any text shaped like a credential."""
    return replaced_in_text(hide_values(text, _remembered.union(others)), masking(), prose=True)


def hide_values(text: str, values: Iterable[str]) -> str:
    """Replace each of `values` in `text` with ***.

    Longer values are replaced first, because one value may contain another.
    """
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _DISTINCTIVE:
            text = text.replace(value, HIDDEN)
        elif value in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", HIDDEN, text)
    return text


def _hide_in_record(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if (shown := hide_message(message)) != message:
        record.msg, record.args = shown, ()
    return True


# A filter on the logger itself also covers the handlers of a program that uses the Python API.
logging.getLogger("rollbench").addFilter(_hide_in_record)
