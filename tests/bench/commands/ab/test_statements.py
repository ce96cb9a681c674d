"""Tests which lines must run for a change to count as exercised."""

import pytest

from rollbench.bench.commands.ab.statements import changed_statements

SOURCE = '''\
def step(x, n=1):
    """Take a step."""
    if x in cache:
        return cache[x]
    for _ in range(n):
        x += 1
    y = x
    return y
'''


@pytest.mark.parametrize(
    ("old", "new", "in_base", "in_new"),
    [
        ("x += 1", "x  +=  (1)  # once", [], []),
        ("Take a step", "Step", [], []),
        ("(x, n=1)", "(x: int, n: int = 1) -> int", [], []),
        ("x += 1", "x += 2", [], [6]),
        ("    y = x", "        y = x", [], [7]),
        ("n=1", "n=9", [], [3]),
        ("def step", "@slow\ndef step", [], [4]),
        ("    if x in cache:\n        return cache[x]\n", "", [3, 4], []),
        ("    y = x", "    if x < 0:\n        raise ValueError\n    y = x", [], [7]),
        ("    y = x", "    if x < 0:\n        pause()\n    y = x", [], [7, 8]),
        ("    y = x", "    match x:\n        case 1:\n            y = x", [], [7, 8, 9]),
    ],
)
def test_only_statements_that_do_something_else_count(old, new, in_base, in_new):
    found = changed_statements(SOURCE.encode(), SOURCE.replace(old, new).encode())
    assert [[lines[0] for lines in side] for side in found] == [in_base, in_new]


def test_a_compiled_functions_statements_count_as_its_definition():
    source = f"@numba.njit\n{SOURCE}"
    assert changed_statements(source.encode(), source.replace("+= 1", "+= 2").encode()) == (
        [],
        [range(1, 3)],
    )
