"""Checks that the manual's links, commands and length are right."""

import re
import shlex
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import click
import pytest

from tools.generate_reference import ROOT, commands

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md"]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub makes from the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def command_lines(page: Path) -> Iterator[list[str]]:
    """Yield the arguments of every `rollbench` command in the page's shell blocks."""
    for language, code in CODE_BLOCK.findall(page.read_text()):
        if language not in ("sh", "console"):
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if found := re.search(r"(?:^|\$ |: |-- +)rollbench (.*)|'rollbench (.*)'", line):
                arguments = re.split(r" [>&]", found[1] or found[2])[0]
                yield shlex.split(arguments, comments=True)


def project_files() -> Iterator[Path]:
    """Yield the project's source files. Frozen releases are never edited, so they are left out."""
    packages = [package.parent for package in ROOT.glob("[!.]*/rollbench")]
    folders = [*packages, *(ROOT / name for name in ("benchmarks", "deploy", "examples", "tests"))]
    for file in chain(ROOT.iterdir(), *(folder.rglob("*") for folder in folders)):
        if file.is_file() and not {"release", "node_modules", "__pycache__"} & set(
            file.relative_to(ROOT).parts
        ):
            yield file


@each_page
def test_every_link_leads_to_a_file_and_a_heading_that_exist(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_links_to_every_page():
    readme, *others = MANUAL
    assert not [page.name for page in others if f"(docs/{page.name})" not in prose(readme)]


def test_every_page_that_another_file_mentions_exists():
    assert not [
        f"{file.relative_to(ROOT)} mentions {mention}"
        for file in project_files()
        for mention in re.findall(r"docs/[\w-]+\.md", file.read_text(errors="ignore"))
        if not (ROOT / mention).exists()
    ]


@each_page
def test_every_command_line_parses(page):
    known = commands()
    for arguments in command_lines(page):
        length = 1 if arguments[0] in known else 2
        name = " ".join(arguments[:length])
        # The parser alone checks the flags, and does not look for the files that they name.
        known[name].make_parser(click.Context(known[name])).parse_args(arguments[length:])


def test_the_search_for_command_lines_finds_those_of_the_walkthrough():
    found = command_lines(ROOT / "docs" / "walkthrough.md")
    assert {arguments[0] for arguments in found} == {"check", "sweep", "plan"}


def test_the_manual_is_short():
    assert len(list((ROOT / "docs").iterdir())) <= 14
    assert sum(len(page.read_text().split()) for page in MANUAL) <= 30_000


def test_every_module_that_the_architecture_page_names_exists():
    paths = re.findall(r"`(\w+/[\w/.]*)`", prose(ROOT / "docs" / "architecture.md"))
    roots = [ROOT, *ROOT.glob("[!.]*/rollbench")]
    missing = {path for path in paths if not any((root / path).exists() for root in roots)}
    assert missing == {"rollbench/__init__.py"}  # the page says that this must not exist
