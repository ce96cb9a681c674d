"""Checks that docs/reference.md is complete, and up to date with the code."""

from dataclasses import dataclass

from pydantic import BaseModel

from rollbench.results.store import Stored
from tools import generate_reference as reference


@dataclass
class Inner:
    described: int
    """A description that takes
    two lines."""
    bare: int


class Outer(BaseModel):
    parts: dict[str, list[Inner]] | None
    """The parts."""


class Derived(Outer):
    parts: None


def test_the_page_is_what_the_code_generates():
    assert reference.PAGE.read_text() == reference.page(), "run `make reference`"


def test_every_stored_field_has_a_description():
    assert not [
        f"{record.__name__}.{field}"
        for record in reference.records(Stored)
        for field in reference.fields(record)
        if not reference.description(record, field)
    ]


def test_every_option_is_on_the_page():
    page = reference.page()
    assert not [
        f"{name} {parameter.opts[0]}"
        for name, command in reference.commands().items()
        for parameter in command.params
        if parameter.opts[0].startswith("--") and f"`{parameter.opts[0]}" not in page
    ]


def test_records_are_found_inside_containers():
    assert reference.records(Outer) == [Outer, Inner]


def test_a_description_is_the_docstring_after_the_field_or_the_inherited_one():
    assert reference.description(Inner, "described") == "A description that takes two lines."
    assert reference.description(Inner, "bare") == ""
    assert reference.description(Derived, "parts") == "The parts."
