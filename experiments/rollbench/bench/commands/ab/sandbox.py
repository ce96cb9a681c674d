"""Makes the processes of one version, and their children, import that version's code."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath

import rollbench
from rollbench.bench.commands.ab.checkouts import Checkout
from rollbench.bench.commands.ab.injected import imports, watcher
from rollbench.bench.commands.ab.installs import InstalledPackage, PackageCopy, copy_package

_SITECUSTOMIZE = """\
import os
import rollbench_ab_imports

rollbench_ab_imports.Redirector({moves!a}).install()
if os.path.exists({orders!a}):
    import rollbench_ab_watcher

    rollbench_ab_watcher.Watcher({folder!a}).install()
rollbench_ab_imports.run_hidden_sitecustomize({folder!a})
"""


class Sandbox:
    """The import environment of one version of the user's code.

    It consists of the version's checkout, its copies of the project's installed packages, and a
    generated `sitecustomize` module that redirects imports to them. Python runs `sitecustomize` at
    start-up, and child processes find it through `PYTHONPATH`.
    """

    def __init__(
        self, own: Checkout, other: Checkout, packages: Sequence[InstalledPackage], folder: Path
    ) -> None:
        self.checkout, self._scratch = own, folder.parent
        # Files in a folder with this name are not counted as the user's code.
        self._startup = folder / "site-packages"
        copies = (copy_package(p, own, other, folder / str(n)) for n, p in enumerate(packages))
        self._copies = [each for each in copies if each]
        # The project's folder may contain Python itself, rollbench or the temporary folder. Map
        # those to themselves, so that they are not redirected.
        kept = [sys.prefix, sys.base_prefix, *rollbench.__path__, str(self._scratch)]
        kept += [str(Path(each).parent) for each in rollbench.__path__]
        self.moves = {str(Path(each).resolve()): str(Path(each).resolve()) for each in kept}
        self.moves |= {str(own.original): str(own.root), str(own.root): str(own.root)}
        self.moves |= {str(each.installed): str(each.path) for each in self._copies}
        self._write_startup()

    def moved(self, path: str) -> str:
        """Return this version's counterpart of an absolute path.

        A relative path is returned unchanged.
        """
        return imports.moved(path, self.moves) if Path(path).is_absolute() else path

    def own_paths(self, name: str) -> list[Path]:
        """Return the paths of a project file in this version's checkout and package copies."""
        copies = [each.path / inner for each, inner in self._installed_as(name)]
        return [path.resolve() for path in (self.checkout.root / name, *copies)]

    def shared_paths(self, name: str) -> list[Path]:
        """Return the original paths of a project file, in the working tree and in site-packages."""
        installed = [each.installed / inner for each, inner in self._installed_as(name)]
        return [path.resolve() for path in (self.checkout.original / name, *installed)]

    def is_temporary(self, path: Path) -> bool:
        """Return whether a path is in the run's temporary folder, and so is only a copy."""
        return path.is_relative_to(self._scratch)

    @contextmanager
    def inherited(self) -> Iterator[None]:
        """Set environment variables so that processes started in this block import this version."""
        given = os.environ.get("PYTHONPATH")
        paths = [str(self._startup), *map(self.moved, given.split(os.pathsep) if given else ())]
        variables = {
            "PYTHONPATH": os.pathsep.join(paths),
            "PYTHONDONTWRITEBYTECODE": "1",
            # The iteration order of a set of strings depends on this seed, and so may an env's
            # work.
            "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
        }
        before = {name: os.environ[name] for name in variables if name in os.environ}
        os.environ.update(variables)
        try:
            yield
        finally:
            for name in variables:
                del os.environ[name]
            os.environ.update(before)

    @contextmanager
    def watching(self, lines: dict[Path, list[int]], resets_count: bool = True) -> Iterator[None]:
        """Make the processes started in this block log their use of these files and lines."""
        orders = self._startup / watcher.ORDERS
        named = {str(file): numbers for file, numbers in lines.items()}
        (self._startup / watcher.LOG).write_text("")
        orders.write_text(json.dumps({"lines": named, "resets_count": resets_count}))
        try:
            yield
        finally:
            orders.unlink()

    def logged(self) -> list[tuple[str, str, int]]:
        """Return the (event, file, line) of each log entry since `watching` began."""
        *entries, _unfinished = (self._startup / watcher.LOG).read_text().split("\n")
        return [tuple(json.loads(entry)) for entry in entries]

    def _installed_as(self, name: str) -> Iterator[tuple[PackageCopy, PurePath]]:
        for each in self._copies:
            if PurePath(name).is_relative_to(each.source):
                yield each, PurePath(name).relative_to(each.source)

    def _write_startup(self) -> None:
        self._startup.mkdir(parents=True)
        for module in (imports, watcher):
            source = Path(str(module.__file__))
            shutil.copyfile(source, self._startup / f"rollbench_ab_{source.name}")
        orders = str(self._startup / watcher.ORDERS)
        text = _SITECUSTOMIZE.format(moves=self.moves, orders=orders, folder=str(self._startup))
        (self._startup / "sitecustomize.py").write_text(text)
