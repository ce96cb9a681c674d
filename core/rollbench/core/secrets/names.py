"""Decides from an argument's name whether its value is a secret.

`api_key`, `DB_PASSWORD` and `accessToken` hold secrets. `max_tokens`, `eos_token`, `token_file`
and `key: "observation"` do not.
"""

import re
from enum import Enum
from functools import lru_cache

HIDDEN = "***"
# The values of a --vary axis that would all read *** are numbered, as ***#1 and ***#2.
PLACEHOLDER = re.compile(r"\*\*\*(?:[#]\d+)?")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_KINDS_OF_KEY = (
    "api|access|secret|private|licen[cs]e|auth|signing|encryption|ssh|client|app|account|session"
    "|subscription|master|service|refresh|bearer|admin|consumer|wandb|openai|anthropic"
)
# These patterns are matched against a name with its separators removed, so they find PGPASSWORD.
_SECRET = (
    rf"pass(?:words?|wd|phrase|code)|secrets?|credentials?|authori[sz]ation|webhook(?:url)?"
    rf"|(?:{_KINDS_OF_KEY})(?:key|token)s?"
)
_SECRET_ANYWHERE = re.compile(_SECRET)
_SECRET_ENDING = re.compile(rf"(?:{_SECRET}|token)$")
# These words are too short or too common to search for inside other words.
_SECRET_WORDS = frozenset({"auth", "bearer", "cookie", "creds", "jwt", "pass", "pw", "pwd"})
_AMBIGUOUS_ENDINGS = ("key", "keys", "tokens", "sig", "signature")
_LANGUAGE_MODEL_TOKEN = re.compile(
    r"(?:^|_)(?:bos|eos|eot|pad|unk|sep|cls|mask|start|end|stop|special|next|per|action)_token$"
)
_COUNTING_FIRST = frozenset({"num", "n", "max", "min"})
# A name that ends in one of these words most likely describes a secret, and does not hold it.
_DESCRIBING_LAST = frozenset(
    {"file", "path", "dir", "env", "var", "name", "type", "mode", "url", "id", "ids", "pattern"}
)
_SWITCHES = frozenset({"", "true", "false", "yes", "no", "on", "off", "none", "null"})
_NUMBER = re.compile(r"[-+]?\d++(?:\.\d*+)?(?:e[-+]?\d++)?")
_KEY_PREFIXES = ("sk-", "sk_", "ghp_", "hf_", "xoxb-", "AKIA", "-----BEGIN")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}")
_LONGEST_NAME = 200


class Secrecy(Enum):
    """The kinds of value that count as secrets, given the name of the argument that holds them."""

    NONE = 0
    RANDOM_TEXT = 1  # `key` usually names an observation's entry, so only random text counts.
    TEXT = 2  # Text under `token_prod` is a secret, but a number under `token_budget` is not.
    TEXT_AND_NUMBERS = 3  # Under `password`, a number such as a PIN is a secret too.


def secrecy(name: str) -> Secrecy:
    """Return which kinds of value are secrets in an argument with this name.

    In a dotted name such as `env_kwargs.api_key`, the last words matter most.
    """
    return _secrecy(name[-_LONGEST_NAME:])


@lru_cache(maxsize=1024)
def _secrecy(name: str) -> Secrecy:
    words = [word.lower() for word in _WORD.findall(name)]
    letters = "".join(words)
    if not words or words[0] in _COUNTING_FIRST or _LANGUAGE_MODEL_TOKEN.search("_".join(words)):
        return Secrecy.NONE
    if _SECRET_ENDING.search(letters) or {words[-1], letters} & _SECRET_WORDS:
        return Secrecy.TEXT_AND_NUMBERS
    if _SECRET_ANYWHERE.search(letters) or "token" in words:
        return Secrecy.RANDOM_TEXT if words[-1] in _DESCRIBING_LAST else Secrecy.TEXT
    return Secrecy.RANDOM_TEXT if letters.endswith(_AMBIGUOUS_ENDINGS) else Secrecy.NONE


def is_secret(value: str, level: Secrecy) -> bool:
    """Return whether a value is a secret, given the secrecy level of its argument's name."""
    if level is Secrecy.NONE or value.lower() in _SWITCHES:
        return False
    if PLACEHOLDER.fullmatch(value):
        return True
    if _NUMBER.fullmatch(value):  # A small count, as in `auth: {retries: 3}`, is not a password.
        return level is Secrecy.TEXT_AND_NUMBERS and value.isdigit() and len(value) > 2
    return level is not Secrecy.RANDOM_TEXT or _looks_random(value)


def _looks_random(value: str) -> bool:
    runs = _LONG_RUN.findall(value)
    return value.startswith(_KEY_PREFIXES) or any(not run.isalpha() for run in runs)
