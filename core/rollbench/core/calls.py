"""A call as a user types one: module:Name, or module:Name(1, size=4)."""

import ast
import re
from typing import Any, NamedTuple

_FORM = re.compile(r"(?P<target>(?:.+?\.py|[\w.]+):\w+)\s*(?P<arguments>\(.*\))?", re.DOTALL)
_LONGEST = 10_000


class Call(NamedTuple):
    target: str  # module:Name or file.py:Name
    args: list[Any]
    kwargs: dict[str, Any]


def parse_call(text: str) -> Call:
    """Nothing is imported or evaluated. Raises `ValueError`."""
    if len(text) > _LONGEST or not (match := _FORM.fullmatch(text.strip())):
        raise ValueError("is not module:Name or file.py:Name, with any arguments as Name(size=4)")
    try:
        call: Any = ast.parse(f"_{match['arguments'] or '()'}", mode="eval").body
        kwargs = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
        if not isinstance(call.func, ast.Name) or None in kwargs:
            raise ValueError
        return Call(match["target"], list(map(ast.literal_eval, call.args)), kwargs)
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError):
        raise ValueError(
            "takes only plain Python values as arguments: 4, 'text', True, None, [1, 2]"
        ) from None
