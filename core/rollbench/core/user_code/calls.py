"""Parses a call written on the command line, such as module:Name or module:Name(1, size=4)."""

import ast
import inspect
import re
from contextlib import suppress
from typing import Any, NamedTuple

from rollbench.core.errors import BadInput
from rollbench.core.secrets.finding import hidden
from rollbench.core.secrets.variables import for_use

_FORM = re.compile(r"(?P<target>(?:.+?\.py|[\w.]+):\w+)\s*(?P<arguments>\(.*\))?", re.DOTALL)
_LONGEST = 10_000
# Positional arguments are searched for secrets under this name. Because it contains "key", a value
# that looks random is treated as a secret.
_UNNAMED = "an unnamed key"


class TypedCall(NamedTuple):
    """A parsed call from the command line: the name of a callable, and literal arguments."""

    target: str  # module:Name or file.py:Name
    args: list[Any]
    kwargs: dict[str, Any]
    stored_args: tuple[Any, ...] = ()  # `args` with secrets hidden; set by `resolved`

    def arguments(self) -> dict[str, Any]:
        """Return the call's positional and keyword arguments in one dict, to search for secrets."""
        return {_UNNAMED: self.args, **self.kwargs}

    def with_arguments(self, arguments: dict[str, Any]) -> "TypedCall":
        kwargs = {name: arguments[name] for name in self.kwargs}
        return self._replace(args=arguments[_UNNAMED], kwargs=kwargs)

    def text(self) -> str:
        named = [f"{name}={value!r}" for name, value in self.kwargs.items()]
        return f"{self.target}({', '.join([*map(repr, self.args), *named])})"

    def resolved(self) -> "TypedCall":
        """Return the call with each ${NAME} replaced by that environment variable's value.

        Raises `BadInput` if a variable is not set.
        """
        call = self.with_arguments(for_use(self.arguments(), "--wrapper"))
        return call._replace(stored_args=tuple(hidden(self.args, _UNNAMED)))

    def refuse_unnamed_secrets(self, wrapper: Any) -> None:
        """Raise `BadInput` if a secret is passed to the wrapper as a positional argument.

        Only the wrapper's signature reveals that `Login("abc")` contains a password. Secrets are
        hidden from results without importing user code, so such an argument must be named.
        """
        parameters: list[str] = []
        with suppress(TypeError, ValueError):  # some built-in callables have no signature
            parameters = list(inspect.signature(wrapper).parameters)[1:] if self.args else []
        for name, value in zip(parameters, self.stored_args, strict=False):
            if hidden(value, name) != value:
                raise BadInput(
                    f"--wrapper {self.target} takes a secret as its argument {name}. Give that "
                    "argument by name, or as ${NAME}, so that it is kept out of results."
                )


def parse_call(text: str) -> TypedCall:
    """Parse text such as `module:Name(1, size=4)`, without importing or running any code.

    Raises `ValueError` if the text is malformed or an argument is not a literal.
    """
    if len(text) > _LONGEST or not (match := _FORM.fullmatch(text.strip())):
        raise ValueError(
            "must have the form module:Name or file.py:Name, optionally with arguments, as in "
            "module:Name(size=4)"
        )
    try:
        call: Any = ast.parse(f"_{match['arguments'] or '()'}", mode="eval").body
        kwargs = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
        if not isinstance(call.func, ast.Name) or None in kwargs:
            raise ValueError
        return TypedCall(match["target"], list(map(ast.literal_eval, call.args)), kwargs)
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError):
        raise ValueError(
            "takes only plain Python values as arguments, such as 4, 'text', True, None or [1, 2]"
        ) from None
