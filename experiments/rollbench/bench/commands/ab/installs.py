"""Copies a project's non-editable installs, so that each version can import its own sources."""

import configparser
import json
import re
import shutil
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path, PurePath
from urllib.parse import unquote, urlparse

from rollbench.bench.commands.ab.checkouts import Checkout


@dataclass(frozen=True)
class InstalledPackage:
    """A package's folder in site-packages, or a single module there."""

    path: Path
    files: frozenset[PurePath]  # Its Python files, relative to `path`.


@dataclass(frozen=True)
class PackageCopy:
    """A copy of an installed package, in which one version's sources replace the installed ones."""

    installed: Path
    source: PurePath  # The folder of these sources, relative to the root of the version's checkout.
    path: Path


def installed_packages(checkouts: Sequence[Checkout]) -> list[InstalledPackage]:
    """Find the installed packages that were built from the user's project.

    A distribution counts if it was installed from the project's folder, or has the project's name.
    """
    names = {_normalized(name) for each in checkouts for name in _project_names(each)}
    folders = {folder for each in checkouts for folder in (each.original, each.root)}
    found = []
    for distribution in metadata.distributions():
        name, origin = _normalized(distribution.name or ""), _origin(distribution)
        is_ours = name in names or (origin and any(map(origin.is_relative_to, folders)))
        if is_ours and name != "rollbench":
            packages = _packages(distribution)
            # A build also leaves metadata beside the sources. That is not an installed copy.
            found += [p for p in packages if not _is_source(p.path, checkouts)]
    return found


def copy_package(
    package: InstalledPackage, own: Checkout, other: Checkout, folder: Path
) -> PackageCopy | None:
    """Copy an installed package to `folder`, and replace its sources with those of version `own`.

    Files that the build generated, such as compiled extensions, stay as they were installed.
    Returns None if that version has no sources for the package.
    """
    if (source := _source_of(package, own)) is None:
        return None
    target = folder / package.path.name
    folder.mkdir(parents=True, exist_ok=True)
    if package.path.is_dir():
        shutil.copytree(package.path, target, ignore=shutil.ignore_patterns("__pycache__"))
    if others := _source_of(package, other):
        for inner in _files_within(other, others):
            if (target / inner).is_file():
                (target / inner).unlink()
    for inner in _files_within(own, source):
        if (file := own.root / source / inner).is_file():
            (target / inner).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target / inner)
    return PackageCopy(package.path, source, target)


def _is_source(path: Path, checkouts: Sequence[Checkout]) -> bool:
    return any(
        path.is_relative_to(root) and any(_files_within(each, path.relative_to(root)))
        for each in checkouts
        for root in (each.original, each.root)
    )


def _files_within(checkout: Checkout, source: PurePath) -> Iterator[PurePath]:
    files = map(PurePath, checkout.tracked | checkout.untracked)
    return (file.relative_to(source) for file in files if file.is_relative_to(source))


def _source_of(package: InstalledPackage, checkout: Checkout) -> PurePath | None:
    """Return the folder in a checkout that holds the sources of an installed package, if any.

    A folder with the package's name is preferred. Otherwise a folder must hold over half of the
    package's files.
    """
    files = [PurePath(name) for name in checkout.tracked if name.endswith(".py")]
    matches: Counter[PurePath] = Counter()
    for file in files:
        if package.path.is_file():
            matches[file] += file.name == package.path.name
        else:
            matches.update(each for each in file.parents if file.relative_to(each) in package.files)
    name = package.path.name
    named = [each for each in +matches if each.name == name]
    # An `__init__.py` alone would match any package.
    renamed = [each for each in matches if matches[each] > max(1, len(package.files) / 2)]
    return min(
        named or renamed, key=lambda each: (-matches[each], len(each.parts), each), default=None
    )


def _packages(distribution: metadata.Distribution) -> Iterator[InstalledPackage]:
    modules = {PurePath(file) for file in distribution.files or () if file.suffix == ".py"}
    by_package = defaultdict(set)
    for module in modules:
        if ".." not in module.parts:
            # A namespace such as `company/` has no `__init__.py`, and other projects share it.
            folders = module.parents[-2::-1]
            regular = (each for each in folders if each / "__init__.py" in modules)
            package = next(regular, folders[0] if folders else module)
            by_package[package].add(module.relative_to(package))
    for package, files in by_package.items():
        path = Path(str(distribution.locate_file(package))).resolve()
        if path.exists():
            yield InstalledPackage(path, frozenset(files))


def _origin(distribution: metadata.Distribution) -> Path | None:
    """Return the local folder or wheel that an installer recorded in `direct_url.json`."""
    with suppress(ValueError, KeyError):
        url = urlparse(json.loads(distribution.read_text("direct_url.json") or "")["url"])
        if url.scheme == "file":
            return Path(unquote(url.path)).resolve()
    return None


def _project_names(checkout: Checkout) -> Iterator[str]:
    for name in checkout.tracked:
        file = checkout.root / name
        with suppress(OSError, ValueError, KeyError, configparser.Error):
            if file.name == "pyproject.toml":
                tables = tomllib.loads(file.read_text())
                yield str((tables.get("project") or tables["tool"]["poetry"])["name"])
            elif file.name == "setup.cfg":
                parser = configparser.ConfigParser()
                parser.read(file)
                yield parser["metadata"]["name"]
            elif file.name == "setup.py":
                yield from re.findall(r"""\bname\s*=\s*["']([\w.-]+)["']""", file.read_text())


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
