"""Checks that a client's request names only code and files that the operator has allowed.

Importing a module runs it, so these checks never import the code that a request names.
"""

import difflib
import json
import re
import symtable
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rollbench.bench.harness.paths import PATH_SETTINGS, is_random
from rollbench.config.secret_settings import arguments_of
from rollbench.config.settings import Settings
from rollbench.config.vary import axis
from rollbench.core.errors import BadInput
from rollbench.core.secrets.variables import placeholders, references
from rollbench.core.user_code.calls import parse_call
from rollbench.core.user_code.loading import names_a_file
from rollbench.results.checkpoints import CHECKPOINT
from rollbench.results.policy_file import POLICY


class NotAllowed(BadInput):
    """The request may be valid, but the service's operator has not allowed what it names."""


@dataclass(frozen=True)
class AllowList:
    """The envs, wrappers, text arguments and folder of code that clients of the service may use."""

    names: frozenset[str]  # The allowed env names, which are matched exactly.
    folder: Path | None = None
    text_arguments: frozenset[str] = frozenset()
    # The allowed wrappers, which are matched exactly, without their arguments.
    wrappers: frozenset[str] = frozenset()

    def admit(self, settings: Settings) -> Settings:
        """Check a client's settings, and return them with each file name made an absolute path.

        Raises `NotAllowed` if they name code, a file or a text argument that is not allowed.
        """
        if settings.vary:
            return self._admit_variants(settings)
        _check_no_placeholders(settings)
        env = settings.env if settings.env in self.names else self._in_folder(settings.env)
        self._check_arguments([*settings.env_kwargs.items(), *settings.algo_kwargs.items()])
        paths = {
            "env": env,
            "wrapper": tuple(map(self._wrapper, settings.wrapper)),
            "network": settings.network and self._in_folder(settings.network, "network"),
            "checkpoint": settings.checkpoint and self._saved_file(settings.checkpoint, CHECKPOINT),
        }
        if settings.opponent and not is_random(settings.opponent):
            paths["opponent"] = self._saved_file(settings.opponent, POLICY)
        if names_a_file(settings.algo):
            paths["algo"] = self._in_folder(settings.algo, "algorithm")
        return settings.model_copy(update=paths)

    def _admit_variants(self, settings: Settings) -> Settings:
        admitted = [self.admit(each) for _, each in settings.variants()]
        paths, axes = {name: getattr(admitted[0], name) for name in PATH_SETTINGS}, []
        for spec in settings.vary:
            if (name := axis(spec)[0]) in paths:
                values = dict.fromkeys(getattr(each, name) for each in admitted)
                spec = f"{name}={json.dumps(list(values), ensure_ascii=False)}"
            axes.append(spec)
        return settings.model_copy(update=paths | {"vary": tuple(axes)})

    def _check_arguments(self, arguments: Iterable[tuple[str, object]]) -> None:
        for name, value in arguments:
            # A string can name a module, a file or a command, as MuJoCo's xml_file or a wrapper's
            # env_id does.
            if _holds_text(value) and name not in self.text_arguments:
                raise NotAllowed(
                    f"the argument {name!r:.80} holds text, which could name code or a file. "
                    "This service takes numbers, booleans and lists of them, unless its operator "
                    "allows the argument (serve --allow-text-arg)."
                )

    def _wrapper(self, spec: str) -> str:
        call = parse_call(spec)
        if call.target not in self.wrappers:
            target = self._in_folder(call.target, "wrapper")
        elif names_a_file(call.target):  # the run may start in another folder
            target = str(Path(call.target).expanduser().absolute())
        else:
            target = call.target
        if _holds_text(call.args):
            raise NotAllowed(
                f"pass the text arguments of the wrapper {call.target!r:.200} as keyword "
                "arguments, so that the service can check them against serve --allow-text-arg"
            )
        self._check_arguments(call.kwargs.items())
        return target + spec.removeprefix(call.target)

    def _saved_file(self, path: str, name: str) -> str:
        """Return the absolute path of a checkpoint or policy file in the service's env folder.

        `path` is either the file itself, or a folder that contains a file called `name`.
        """
        for each in (Path(path), Path(path, name)):
            if self.folder and (file := _inside(self.folder, self.folder / each, ".npz")):
                return str(file)
        raise NotAllowed(
            f"there is no {Path(name).stem} {path!r:.200} in this service's env folder"
        )

    def _in_folder(self, env: str, what: str = "env") -> str:
        """Resolve `file.py:name` in the service's env folder, or raise `NotAllowed`."""
        where, _, name = env.rpartition(":")
        if not where.endswith(".py") or self.folder is None:
            if what == "wrapper":
                advice = "Its operator can allow it, with serve --allow-wrapper or --env-dir."
            elif what != "env":
                advice = "It must be file.py:name, in the folder given to serve --env-dir."
            elif near := difflib.get_close_matches(env[:200], self.names, n=1, cutoff=0.8):
                advice = f"Did you mean {near[0]}?"
            else:
                advice = "Its operator can allow it, with serve --allow-env or --env-dir."
            raise NotAllowed(f"this service does not allow the {what} {env!r:.200}. {advice}")
        file = _inside(self.folder, self.folder / where) or _inside(self.folder, Path(where))
        # A missing file and one outside the folder get the same message, so that a client cannot
        # probe for other paths.
        if file is None:
            raise NotAllowed(f"there is no file {where!r:.200} in this service's env folder")
        if name.startswith("_") or not _defines_name(file, name):
            raise NotAllowed(
                f"{file.name} does not define a public {name!r:.80}. Imported names and names "
                "that start with an underscore are not allowed."
            )
        return f"{file}:{name}"


def _check_no_placeholders(settings: Settings) -> None:
    """Refuse arguments that refer to an environment variable, or whose secret value is hidden."""
    arguments = arguments_of(dict(settings))
    if name := next(references(arguments), None):
        raise NotAllowed(
            f"this service does not expand environment variables for clients, so it refuses "
            f"${{{name:.80}}}. Send the value itself. The service hides it in stored results if "
            "the argument's name marks it as a secret."
        )
    if names := placeholders(arguments):
        raise BadInput(
            f"the value of {', '.join(names):.200} is hidden. A service keeps a secret only in its "
            "memory, and forgets it at a restart. Submit the run again with the value itself."
        )


def registered_ids() -> frozenset[str]:
    """Return the ids of all registered Gymnasium envs, including rollbench's synthetic env."""
    import gymnasium

    from rollbench.actors.envs import synthetic

    synthetic.register()
    return frozenset(gymnasium.registry)


def _inside(folder: Path, path: Path, suffix: str = ".py") -> Path | None:
    """Return the resolved `path` if it is a file with this suffix inside `folder`, else None."""
    try:
        file = path.resolve()
        inside = file.is_relative_to(folder.resolve())
        return file if inside and file.suffix == suffix and file.is_file() else None
    # The path is too long, contains a NUL, or is a loop of symlinks.
    except (OSError, ValueError, RuntimeError):
        return None


def _defines_name(file: Path, name: str) -> bool:
    """Return whether a Python file defines `name` at its top level, without running the file.

    Imported names do not count, because a client could otherwise call `os.system` through them.
    """
    try:
        source = file.read_text(encoding="utf-8-sig", errors="replace")
        table = symtable.symtable(source, file.name, "exec")
    except (OSError, SyntaxError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(f"cannot read {file.name}: {reason}") from None
    if name not in table.get_identifiers():
        return False
    symbol = table.lookup(name)
    return symbol.is_assigned() and not symbol.is_imported()


def _holds_text(value: object) -> bool:
    """Return whether a value contains anything but numbers, booleans, None and lists of them."""
    if isinstance(value, list | tuple):
        return any(map(_holds_text, value))
    if isinstance(value, str):
        # An {index} placeholder becomes a number, so it is not text.
        return not re.fullmatch(r"\{index(\+\d+)?\}", value)
    # A dict counts as text, because its keys are strings.
    return not (value is None or isinstance(value, int | float))
