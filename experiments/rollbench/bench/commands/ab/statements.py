"""Finds the statements that differ between two versions of a Python file."""

import ast
import copy
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# A function whose decorator contains one of these words is compiled, so the Python tracer never
# sees its body run.
_COMPILERS = ("jit", "vectorize", "cfunc", "script", "kernel")


class _Statement(NamedTuple):
    # The statement's syntax and enclosing blocks, without its position or formatting.
    identity: str
    lines: range  # The statement counts as run once any of these lines has been traced.


def changed_statements(base: bytes, new: bytes) -> tuple[list[range], list[range]]:
    """Return the line ranges of the statements removed from `base`, and of those added in `new`.

    A replaced statement counts only as added. Changes to comments, docstrings, formatting, type
    hints and branches that end in `raise` are ignored. Raises `SyntaxError` if either source cannot
    be parsed.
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
    """Yield the statements of a block and of all its nested blocks, in source order.

    Inside a function that a compiler such as Numba compiles, `compiled` holds the lines of its
    `def`. Those stand in for the statements' own lines, which Python never runs.
    """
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
            # A changed decorator or default argument counts as run once the function is called.
            lines = inner[0].lines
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
    """Return whether a block is a branch that ends in `raise`, which a working run never takes."""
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
