"""Finds the statements that differ between two versions of a Python file."""

import ast
import copy
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# Python never runs the body of a function that has one of these in its decorator's name.
_COMPILERS = ("jit", "vectorize", "cfunc", "script", "kernel")


class _Statement(NamedTuple):
    identity: str  # What it says and which blocks it is in, without its position or formatting.
    lines: range  # It has run once Python has been on any of these.


def changed_statements(base: bytes, new: bytes) -> tuple[list[range], list[range]]:
    """Return the lines of the statements that only BASE has, and of those that are new in NEW.

    A statement that was replaced counts in NEW only. Comments, docstrings, formatting, type hints
    and blocks that end in `raise` do not count. Raises `SyntaxError` if a version has one.
    """
    before, after = (list(_flattened(ast.parse(each).body, "", None)) for each in (base, new))
    old, now = ([each.identity for each in version] for version in (before, after))
    removed, added = [], []
    matcher = SequenceMatcher(None, old, now, autojunk=False)
    for operation, start, end, new_start, new_end in matcher.get_opcodes():
        if operation == "delete":
            removed += [each.lines for each in before[start:end]]
        elif operation != "equal":
            added += [each.lines for each in after[new_start:new_end]]
    return removed, added


def _flattened(
    block: list[ast.AST] | list[ast.stmt], scope: str, compiled: range | None
) -> Iterator[_Statement]:
    """`compiled` holds the lines of an enclosing `def` that a compiler such as Numba takes over."""
    for node in block:
        if _does_nothing(node):
            continue
        header = _header(node)
        lines = compiled or _lines(node)
        inner_compiled = compiled or (lines if _is_compiled(node) else None)
        name = getattr(node, "name", None) or type(node).__name__
        inner = [
            statement
            for field in _BLOCKS
            if (nested := getattr(node, field, None)) and not _only_raises(node, nested)
            for statement in _flattened(nested, f"{scope}/{name}.{field}", inner_compiled)
        ]
        if isinstance(node, _FUNCTIONS) and inner:
            lines = inner[0].lines  # A new decorator or default matters once it is called.
        if not isinstance(node, ast.Try | ast.ExceptHandler):
            yield _Statement(f"{scope} {ast.dump(header)}", lines)
        yield from inner


def _does_nothing(node: ast.AST) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
            return True
        case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return True
    return isinstance(node, ast.Pass | ast.Global | ast.Nonlocal)


def _only_raises(owner: ast.AST, block: list[ast.AST]) -> bool:
    """Whether a branch reports an error, which a run that works never takes."""
    is_branch = isinstance(owner, ast.If | ast.ExceptHandler | ast.match_case)
    return is_branch and isinstance(block[-1], ast.Raise)


def _is_compiled(node: ast.AST) -> bool:
    decorators = node.decorator_list if isinstance(node, _FUNCTIONS) else []
    return any(word in ast.unparse(each) for each in decorators for word in _COMPILERS)


def _header(node: ast.AST) -> ast.AST:
    """Return a copy of a statement without the blocks that it holds, and without type hints."""
    header = copy.copy(node)
    vars(header).update({field: [] for field in _BLOCKS if hasattr(node, field)})
    if isinstance(header, _FUNCTIONS):
        header.returns, header.args = None, copy.deepcopy(header.args)
        for each in ast.walk(header.args):
            if isinstance(each, ast.arg):
                each.annotation = None
    return header


def _lines(node: ast.AST) -> range:
    parts = [each for each in ast.walk(_header(node)) if hasattr(each, "lineno")]
    numbers = [vars(each)["lineno"] for each in parts]
    return range(min(numbers), max(numbers) + 1)
